// What the products share: the shapes of their tiles, and how one is written out.
#ifndef TFOPS_CC_CONV_CPU_GEMM_TILE_SIMD_H_
#define TFOPS_CC_CONV_CPU_GEMM_TILE_SIMD_H_

#include <type_traits>

#include "cc/base/integer.h"
#include "cc/conv/cpu/epilogue_simd.h"
#include "cc/conv/cpu/gemm/gemm_kernel.h"
#include "cc/simd/vec.h"

namespace tfops::simd {
inline namespace TFOPS_ISA_NAMESPACE {

// A tile's sums fill three quarters of the registers (6 x 2 or 4 x 3 of 16, 6 x 4 of 32), which
// leaves the rest for a row of B and an element of A. Each row also costs an integer register.
inline constexpr int kSums = kRegisters * 3 / 4;
inline constexpr int kMostRows = 8;
inline constexpr int kBestPanel = kSums / 6;
inline constexpr int kWidestPanel = kRegisters == 16 ? 3 : 4;

constexpr int TileRows(int vectors) {
  return kSums / vectors < kMostRows ? kSums / vectors : kMostRows;
}

// Two threads on one core share its decoders, and then a product's time follows the count of its
// instructions. So the loop of a large tile is unrolled.
inline constexpr int64_t kUnroll = 4;

// In assembly, for two reasons. x86 has three forms of multiply-add, and among them GCC moves the
// sums of an unrolled loop from register to register until some spill. And vdpbf16ps would need
// -mavx512bf16, after which this file might not run on the AVX-512 chips that lack it.
template <bool kPairs, typename V>
TFOPS_INLINE void MultiplyAdd(V a, V b, V& sum) {
#if defined(TFOPS_ISA_AVX512) || defined(TFOPS_ISA_AVX2)
  if constexpr (std::is_same_v<V, Vec<float>>) {
    V result = sum;
    if constexpr (kPairs) {
      asm("vdpbf16ps %2, %1, %0" : "+v"(result) : "v"(a), "v"(b));
    } else {
      asm("vfmadd231ps %2, %1, %0" : "+v"(result) : "v"(a), "v"(b));
    }
    sum = result;
    return;
  }
#endif
  sum = Fma(a, b, sum);
}

// Covers the rows with tiles of two adjacent heights. A full tile and a sliver would leave the
// sliver with too few sums to hide the multiply-add's latency.
template <int kMost, typename Visit>
TFOPS_INLINE void ForEachTileRun(int64_t rows, Visit visit) {
  const int64_t tiles = CeilDiv(rows, kMost);
  const int64_t height = rows / tiles;
  const int64_t split = rows % tiles * (height + 1);
  if (split > 0) WithConstant<kMost>(height + 1, [&](auto tall) { visit(tall, Range{0, split}); });
  WithConstant<kMost>(height, [&](auto low) { visit(low, Range{split, rows}); });
}

// Where a product's tiles go. It is a copy, since the compiler would read the product again after
// every store.
template <typename T>
struct Output {
  TFOPS_INLINE Output(const conv::Product<T>& p, int64_t c_offset, int64_t bias_offset)
      : c(p.c), offset(p.c_offset + c_offset), accumulate(p.accumulate) {
    const auto [first_bias, its_activation] = p.epilogue;
    bias = first_bias != nullptr ? first_bias + bias_offset : nullptr;
    activation = its_activation;
  }

  T* const* c;
  int64_t offset;
  const T* bias;
  conv::Activation activation;
  bool accumulate;
};

// Writes out a tile whose vectors are `pitch` apart in C and `bias_pitch` apart in the bias.
// Vectors from kFirstPartial on hold only `lanes` values.
template <int kFirstPartial, typename T, int kRows, int kVectors>
TFOPS_INLINE void StoreTile(const Output<T>& output, Vec<T> (&sums)[kRows][kVectors], int64_t row,
                            int64_t pitch, int64_t bias_pitch, int64_t lanes) {
  const auto for_each = [&](auto visit) __attribute__((always_inline)) {
    TFOPS_UNROLL
    for (int m = 0; m < kRows; ++m) {
      T* c = output.c[row + m] + output.offset;
      TFOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(sums[m][v], c + v * pitch, v);
    }
  };
  if (output.accumulate) {
    for_each([&](Vec<T>& sum, T* c, int v) {
      sum += v < kFirstPartial ? Load(c) : LoadFirst(c, lanes);
    });
  }
  if (output.bias != nullptr) {
    for_each([&](Vec<T>& sum, T*, int v) { sum += Load(output.bias + v * bias_pitch); });
  }
  ActivateTile(output.activation, sums);
  for_each([&](Vec<T>& sum, T* c, int v) {
    v < kFirstPartial ? Store(sum, c) : StoreFirst(sum, c, lanes);
  });
}

// Vector by vector, so that a tile in registers can stay there.
template <typename V, int kRows, int kVectors>
TFOPS_INLINE void CopyTile(const V (&from)[kRows][kVectors], V (&to)[kRows][kVectors]) {
  TFOPS_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i)
    to[i / kVectors][i % kVectors] = from[i / kVectors][i % kVectors];
}

}  // namespace TFOPS_ISA_NAMESPACE
}  // namespace tfops::simd

#endif  // TFOPS_CC_CONV_CPU_GEMM_TILE_SIMD_H_
