#include "cc/base/integer.h"
#include "cc/conv/cpu/gemm/thin_kernel.h"
#include "cc/conv/cpu/gemm/tile_simd.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;
using V = Vec<float>;

constexpr int64_t kWidth = kLanes<float>;

// A panel of B and a line of A for each term then take about 30 KiB of L1, or 12 with narrower
// vectors. Shorter slices would add to C more often.
constexpr int64_t kThinDepth = kThinDepthUnit / (kVectorBytes == 64 ? 2 : 3);

// Prefetches a slice of a matrix at an even pace, over all the unrolled steps of the slice before.
// The address is an integer, since it may run past the tensor's end.
struct Ahead {
  uintptr_t address;
  int64_t step;

  TFOPS_INLINE void Step() {
    int64_t done = 0;
#pragma GCC unroll 1
    do {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(address + done));
    } while ((done += kCacheLineBytes) < step);
    address += step;
  }
};

// Rows `rows` of one panel.
template <int kRows, int kVectors>
[[gnu::noinline]] void MultiplyTiles(const ThinProduct& slice, Range rows, int64_t column,
                                     Ahead (&aheads)[2]) {
  const ThinProduct p = slice;
  auto [next_a, next_b] = aheads;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    V sums[kRows][kVectors] = {};
    const float* a = p.a + row;
    const float* b = p.b + column;
    const auto add_terms = [&](int count) __attribute__((always_inline)) {
      TFOPS_UNROLL
      for (int term = 0; term < count; ++term, a += p.a_pitch, b += p.b_pitch) {
        TFOPS_OPAQUE(a);
        TFOPS_OPAQUE(b);
        V b_row[kVectors];
        TFOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) b_row[v] = Load(b + v * kWidth);
        TFOPS_UNROLL
        for (int m = 0; m < kRows; ++m) {
          const V a_value = Broadcast(a[m]);
          TFOPS_UNROLL
          for (int v = 0; v < kVectors; ++v) MultiplyAdd<false>(a_value, b_row[v], sums[m][v]);
        }
      }
    };
    int64_t left = p.depth;
    for (; left >= kUnroll; left -= kUnroll) {
      next_a.Step();
      next_b.Step();
      add_terms(kUnroll);
    }
#pragma GCC unroll 1
    for (; left > 0; --left) add_terms(1);

    float* c = p.c + row * p.c_pitch + column;
    TFOPS_UNROLL
    for (int m = 0; m < kRows; ++m, c += p.c_pitch) {
      TFOPS_OPAQUE(c);
      TFOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) Store(Load(c + v * kWidth) + sums[m][v], c + v * kWidth);
    }
  }
  aheads[0] = next_a;
  aheads[1] = next_b;
}

void Multiply(const ThinProduct& p) {
  int64_t tiles = 0;
  ForEachTileRun<kWidestPanel>(p.width, [&](auto vectors, Range run) {
    tiles += (run.end - run.begin) / vectors * CeilDiv(p.rows, TileRows(vectors));
  });
  for (int64_t k = 0; k < p.depth; k += kThinDepth) {
    ThinProduct slice = p;
    slice.depth = p.depth - k < kThinDepth ? p.depth - k : kThinDepth;
    slice.a += k * p.a_pitch;
    slice.b += k * p.b_pitch;
    const auto after = [&](const float* matrix, int64_t pitch) -> Ahead {
      const int64_t bytes = pitch * kSizeOf<float>;
      return {reinterpret_cast<uintptr_t>(matrix) + kThinDepth * bytes,
              CeilDiv(kUnroll * bytes, tiles)};
    };
    Ahead aheads[] = {after(slice.a, p.a_pitch), after(slice.b, p.b_pitch)};
    ForEachTileRun<kWidestPanel>(p.width, [&](auto vectors, Range run) {
      constexpr int kVectors = decltype(vectors)::value;
      for (int64_t first = run.begin; first < run.end; first += kVectors) {
        ForEachTileRun<TileRows(kVectors)>(p.rows, [&](auto height, Range rows) {
          MultiplyTiles<height, kVectors>(slice, rows, first * kWidth, aheads);
        });
      }
    });
  }
}

}  // namespace

template <Isa>
const ThinKernels& ThinKernels::For() {
  static constexpr ThinKernels kKernels = {kWidth, Multiply};
  return kKernels;
}
template const ThinKernels& ThinKernels::For<kIsa>();

}  // namespace tfops::conv
