#include "cc/base/integer.h"
#include "cc/conv/cpu/epilogue_simd.h"
#include "cc/conv/cpu/gemm/gemm_kernel.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;

// A tile's sums fill three quarters of the registers (6 x 2 or 4 x 3 of 16, 6 x 4 of 32), which
// leaves the rest for a row of B and an element of A. Each row also costs an integer register.
constexpr int kSums = kRegisters * 3 / 4;
constexpr int kMostRows = 8;
constexpr int kBestPanel = kSums / 6;
constexpr int kWidestPanel = kRegisters == 16 ? 3 : 4;

constexpr int TileRows(int vectors) {
  return kSums / vectors < kMostRows ? kSums / vectors : kMostRows;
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

// Writes out a tile whose vectors are `pitch` apart in C and `bias_pitch` apart in the bias.
// Vectors from kFirstPartial on hold only `lanes` values.
template <int kFirstPartial, typename T, int kRows, int kVectors>
TFOPS_INLINE void StoreTile(const Product<T>& p, Vec<T> (&sums)[kRows][kVectors], int64_t row,
                            int64_t offset, int64_t pitch, int64_t bias_offset, int64_t bias_pitch,
                            int64_t lanes) {
  const auto for_each = [&](auto visit) __attribute__((always_inline)) {
    TFOPS_UNROLL
    for (int m = 0; m < kRows; ++m) {
      T* c = p.c[row + m] + offset;
      TFOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(sums[m][v], c + v * pitch, v);
    }
  };
  if (p.accumulate) {
    for_each([&](Vec<T>& sum, T* c, int v) {
      sum += v < kFirstPartial ? Load(c) : LoadFirst(c, lanes);
    });
  }
  const auto [bias, activation] = p.epilogue;
  if (bias != nullptr) {
    const T* first = bias + bias_offset;
    for_each([&](Vec<T>& sum, T*, int v) { sum += Load(first + v * bias_pitch); });
  }
  ActivateTile(activation, sums);
  for_each([&](Vec<T>& sum, T* c, int v) {
    v < kFirstPartial ? Store(sum, c) : StoreFirst(sum, c, lanes);
  });
}

// In assembly, so that the rest of this file still runs on AVX-512 chips that lack the instruction.
template <bool kPairs, typename V>
TFOPS_INLINE V MultiplyAdd(V a, V b, V sum) {
  if constexpr (!kPairs) return Fma(a, b, sum);
#ifdef TFOPS_ISA_AVX512
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#endif
  return sum;
}

[[maybe_unused]] void Pair(const float* first, const float* second, float* words, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes<float>) {
    Store(Vec<float>(Vec<uint32_t>(Load(first + i)) >> 16 | Vec<uint32_t>(Load(second + i))),
          words + i);
  }
}

// Rows `rows` of one panel. The panel stays in cache while A streams past it.
template <typename T, int kRows, int kVectors, bool kPairs>
[[gnu::noinline]] void MultiplyPanel(const Gemm<T>& g, Range rows, const T* panel, int64_t column) {
  const int64_t c_offset = g.c_offset + column;
  const int64_t last_lanes = g.columns - column - (kVectors - 1) * kLanes<T>;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    const T* a[kRows];
    TFOPS_UNROLL
    for (int m = 0; m < kRows; ++m) {
      a[m] = g.a[row + m] + g.a_offset;
      const T* c = g.c[row + m] + c_offset;
      TFOPS_OPAQUE(c);
      TFOPS_UNROLL
      for (int64_t n = 0; n < kVectors * kLanes<T>; n += kCacheLineBytes / kSizeOf<T>) {
        __builtin_prefetch(c + n);
      }
    }

    Vec<T> sums[kRows][kVectors] = {};
    const T* b = panel;
    const int64_t b_step = g.b_step;
    const int64_t a_step = g.a_step;
    const Stretch* stretch = g.stretches;
    do {
      g.lookahead->Step();
      int64_t k = stretch->first;
      const int64_t end = k + stretch->count * a_step;
      do {
        Vec<T> b_row[kVectors];
        TFOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) b_row[v] = Load(b + v * kLanes<T>);
        TFOPS_UNROLL
        for (int m = 0; m < kRows; ++m) {
          const Vec<T> a_value = Broadcast(a[m][k]);
          TFOPS_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            sums[m][v] = MultiplyAdd<kPairs>(a_value, b_row[v], sums[m][v]);
          }
        }
        b += b_step;
        k += a_step;
      } while (k != end);
    } while (++stretch != g.stretches + g.stretch_count);

    // Or the compiler would keep the addresses that it prefetched, and spill the loop's own.
    TFOPS_OPAQUE(row);
    if (last_lanes >= kLanes<T>) {
      StoreTile<kVectors>(g, sums, row, c_offset, kLanes<T>, column, kLanes<T>, 0);
    } else {
      StoreTile<kVectors - 1>(g, sums, row, c_offset, kLanes<T>, column, kLanes<T>, last_lanes);
    }
  }
}

template <typename T, bool kPairs = false>
void Multiply(const Gemm<T>& g) {
  const T* panel = g.b;
  for (int64_t column = 0; column < g.columns; column += g.panel_width, panel += g.b_pitch) {
    const int64_t width = g.columns - column < g.panel_width ? g.columns - column : g.panel_width;
    WithConstant<kWidestPanel>(CeilDiv(width, kLanes<T>), [&](auto vectors) {
      ForEachTileRun<TileRows(vectors)>(g.rows, [&](auto height, Range rows) {
        MultiplyPanel<T, height, decltype(vectors)::value, kPairs>(g, rows, panel, column);
      });
    });
  }
}

template <typename T, int kRows, int kColumns>
[[gnu::noinline]] void MultiplyLanes(const LanewiseGemm<T>& g, Range rows, int64_t column) {
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    const T* a[kRows];
    TFOPS_UNROLL
    for (int m = 0; m < kRows; ++m) a[m] = g.a[row + m] + g.a_offset;

    for (int64_t lane = 0; lane < g.lanes; lane += kLanes<T>) {
      Vec<T> sums[kRows][kColumns] = {};
      const int64_t b_offset = column * g.b_pitch + lane;
      const T* b = g.b + b_offset;
      const int32_t* offset = g.depth_offsets;
      const int32_t* const end = offset + g.depth;
      do {
        const int64_t k = *offset + lane;
        Vec<T> b_row[kColumns];
        TFOPS_UNROLL
        for (int n = 0; n < kColumns; ++n) b_row[n] = Load(b + n * g.b_pitch);
        TFOPS_UNROLL
        for (int m = 0; m < kRows; ++m) {
          const Vec<T> a_value = Load(a[m] + k);
          TFOPS_UNROLL
          for (int n = 0; n < kColumns; ++n) sums[m][n] = Fma(a_value, b_row[n], sums[m][n]);
        }
        b += g.b_step;
      } while (++offset != end);

      const int64_t c_offset = g.c_offset + column * g.c_pitch + lane;
      if (g.lanes - lane >= kLanes<T>) {
        StoreTile<kColumns>(g, sums, row, c_offset, g.c_pitch, b_offset, g.b_pitch, 0);
      } else {
        StoreTile<0>(g, sums, row, c_offset, g.c_pitch, b_offset, g.b_pitch, g.lanes - lane);
      }
    }
  }
}

template <typename T>
void MultiplyLanewise(const LanewiseGemm<T>& g) {
  for (int64_t column = 0; column < g.columns; column += kBestPanel) {
    WithConstant<kBestPanel>(g.columns - column, [&](auto columns) {
      ForEachTileRun<TileRows(columns)>(g.rows, [&](auto height, Range rows) {
        MultiplyLanes<T, height, decltype(columns)::value>(g, rows, column);
      });
    });
  }
}

}  // namespace

template <typename T>
template <Isa>
const GemmKernels<T>& GemmKernels<T>::For() {
  static constexpr GemmKernels kKernels = [] {
    GemmKernels kernels = {kLanes<T>, kBestPanel, kWidestPanel, Multiply<T>, MultiplyLanewise<T>};
    if constexpr (kIsa == Isa::kAvx512 && std::is_same_v<T, float>) {
      kernels.multiply_pairs = Multiply<T, true>;
      kernels.pair = Pair;
    }
    return kernels;
  }();
  return kKernels;
}
template const GemmKernels<float>& GemmKernels<float>::For<kIsa>();
template const GemmKernels<double>& GemmKernels<double>::For<kIsa>();

}  // namespace tfops::conv
