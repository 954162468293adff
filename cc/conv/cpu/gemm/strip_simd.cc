#include "cc/base/integer.h"
#include "cc/conv/cpu/gemm/strip_kernel.h"
#include "cc/conv/cpu/gemm/tile_simd.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;
using V = Vec<float>;

constexpr int64_t kWidth = kLanes<float>;
constexpr int64_t kLineFloats = kCacheLineBytes / kSizeOf<float>;

// A tile is 8 x 3 vectors with 32 registers, and 4 x 3 with 16.
constexpr int kPanelVectors = 3;
constexpr int StripTileRows(int vectors) {
  return kMostStripTileRows * vectors <= kSums ? kMostStripTileRows : kMostStripTileRows / 2;
}

// A panel of B then takes at most 18 KiB of L1, and the strips of A pass through the rest.
constexpr int64_t kMostDepth = kVectorBytes == 64 ? 96 : 192;
// With a line between them, the strips that a term is packed into fall in different cache sets.
constexpr int64_t kStripPitch = kMostDepth * kWidth + kLineFloats;

void Pack(const float* from, int64_t pitch, int64_t count, int64_t channels, float* to) {
  for (int64_t term = 0; term < count; ++term, from += pitch, to += kWidth) {
#pragma GCC unroll 4
    for (int64_t strip = 0; strip < CeilDiv(channels, kWidth); ++strip)
      Store(Load(from + strip * kWidth), to + strip * kStripPitch);
  }
}

template <int kVectors>
[[gnu::noinline]] void MultiplyPanel(const StripProduct& product, int64_t first_vector) {
  constexpr int kRows = StripTileRows(kVectors);
  const StripProduct p = product;
  for (int64_t row = 0; row < p.rows; row += kRows) {
    const float* a = p.a + row / kWidth * kStripPitch + row % kWidth;
    const float* b = p.b + first_vector * kStripPitch;
    float* c = p.c + row * p.c_pitch + first_vector * kWidth;
    const auto for_each = [&](auto visit) __attribute__((always_inline)) {
      float* at = c;
      TFOPS_UNROLL
      for (int m = 0; m < kRows; ++m, at += p.c_pitch) {
        TFOPS_OPAQUE(at);
        TFOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) visit(m, v, at + v * kWidth);
      }
    };
    for_each([](int, int v, float* at) {
      if (v * kWidth % kLineFloats == 0 || v == kVectors - 1) __builtin_prefetch(at);
    });

    V sums[kRows][kVectors] = {};
    const auto add_terms = [&](int count) __attribute__((always_inline)) {
      TFOPS_UNROLL
      for (int term = 0; term < count; ++term, a += kWidth, b += kWidth) {
        V b_row[kVectors];
        TFOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) b_row[v] = Load(b + v * kStripPitch);
        TFOPS_UNROLL
        for (int m = 0; m < kRows; ++m) {
          const V a_value = Broadcast(a[m / kWidth * kStripPitch + m % kWidth]);
          TFOPS_UNROLL
          for (int v = 0; v < kVectors; ++v) MultiplyAdd<false>(a_value, b_row[v], sums[m][v]);
        }
      }
    };
    for (int64_t left = p.depth; left > 0;) {
      int64_t count = left < Lookahead::kLeastPeriod ? left : Lookahead::kLeastPeriod;
      left -= count;
      Lookahead::Burst burst = p.lookahead->Take(count);
      for (; count >= kUnroll; count -= kUnroll) {
        burst.Trickle();
        add_terms(kUnroll);
      }
#pragma GCC unroll 1
      for (; count > 0; --count) add_terms(1);
    }

    if (p.accumulate) for_each([&](int m, int v, float* at) { sums[m][v] += Load(at); });
    for_each([&](int m, int v, float* at) { Store(sums[m][v], at); });
  }
}

void Multiply(const StripProduct& product) {
  ForEachTileRun<kPanelVectors>(product.width, [&](auto vectors, Range run) {
    for (int64_t first = run.begin; first < run.end; first += vectors)
      MultiplyPanel<vectors>(product, first);
  });
}

int64_t Tiles(int64_t rows, int64_t width) {
  return rows / StripTileRows(kPanelVectors) * CeilDiv(width, kPanelVectors);
}

}  // namespace

template <Isa>
const StripKernels& StripKernels::For() {
  static constexpr StripKernels kKernels = {kWidth, kMostDepth, kStripPitch, Pack, Multiply, Tiles};
  return kKernels;
}
template const StripKernels& StripKernels::For<kIsa>();

}  // namespace tfops::conv
