#include "cc/conv/cpu/gemm/strip_simd.h"

#include "cc/base/integer.h"
#include "cc/conv/cpu/gemm/strip_kernel.h"
#include "cc/conv/cpu/gemm/tile_simd.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;
using V = Vec<float>;

// A tile is 8 x 3 vectors with 32 registers, and 4 x 3 with 16.
constexpr int kPanelVectors = 3;
constexpr int StripTileRows(int vectors) {
  return kMostStripTileRows * vectors <= kSums ? kMostStripTileRows : kMostStripTileRows / 2;
}

// The terms of A are often a multiple of 4 KiB apart, and so share the 8 lines of one set of L1.
constexpr int64_t kAheadInA = 7;
static_assert(kAheadInA <= kStripTermsAhead);

// Prefetching these vectors of a row fetches all of its lines.
constexpr bool IsFetched(int vector, int vectors) {
  return vector * kWidth % kLineFloats == 0 || vector == vectors - 1;
}

// Where a tile reads A.
enum class From : uint8_t {
  kStrips,
  kTensor,
  kTensorToStrips,  // It packs as it reads. Such a tile starts a strip.
};

// Rows `rows` of one panel.
template <int kVectors, From kA, bool kPacksB>
[[gnu::noinline]] void MultiplyTiles(const StripProduct& product, int64_t column, Range rows) {
  constexpr int kRows = StripTileRows(kVectors);
  constexpr bool kInTensor = kA != From::kStrips;
  const StripProduct p = product;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    float* b = p.strips;
    float* a = b + (kPanelVectors + row / kWidth) * kStripPitch + row % kWidth;
    const float* const* a_terms = kInTensor ? p.a + row / p.tap_rows * kMostDepth : nullptr;
    const float* const* b_terms = p.b;
    const int64_t channel = kInTensor ? row % p.tap_rows : 0;
    const auto for_each = [&](auto* matrix, int64_t pitch, auto visit)
                              __attribute__((always_inline)) {
                                auto* at = matrix + row * pitch + column;
                                TFOPS_UNROLL
                                for (int m = 0; m < kRows; ++m, at += pitch) {
                                  TFOPS_OPAQUE(at);
                                  TFOPS_UNROLL
                                  for (int v = 0; v < kVectors; ++v) visit(m, v, at + v * kWidth);
                                }
                              };
    const auto fetch = [](int, int v, const float* at) {
      if (IsFetched(v, kVectors)) __builtin_prefetch(at);
    };
    for_each(p.c, p.c_pitch, fetch);
    if (p.added != nullptr && p.added != p.c) for_each(p.added, p.added_pitch, fetch);

    V sums[kRows][kVectors] = {};
    const auto add_terms = [&](int count) __attribute__((always_inline)) {
      TFOPS_UNROLL
      for (int term = 0; term < count; ++term, a += kWidth, b += kWidth) {
        const float* a_from = kInTensor ? *a_terms++ + channel : a;
        const float* b_from = kPacksB ? *b_terms++ + column : b;
        if constexpr (kA == From::kTensorToStrips) {
          // A later term and its place in the strip are wanted in L1, and a later tile's part in
          // L2.
          __builtin_prefetch(a_terms[kAheadInA - 1] + channel);
          __builtin_prefetch(a + kAheadInA * kWidth);
          PrefetchLine(a_from + 2 * kLineFloats);
          TFOPS_UNROLL
          for (int m = 0; m < kRows; m += kWidth)
            Store(Load(a_from + m), a + m / kWidth * kStripPitch);
        }
        if constexpr (kPacksB) {
          // The hardware follows no stride across pages. A later term is wanted in L1, and this
          // term's part of the next panel in L2.
          const float* later = b_terms[kStripTermsAhead - 1] + column;
          TFOPS_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            if (!IsFetched(v, kVectors)) continue;
            __builtin_prefetch(later + v * kWidth);
            PrefetchLine(b_from + (kVectors + v + 1) * kWidth - 1);
          }
        }
        V b_row[kVectors];
        TFOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          b_row[v] = Load(b_from + v * (kPacksB ? kWidth : kStripPitch));
          if constexpr (kPacksB) Store(b_row[v], b + v * kStripPitch);
        }
        TFOPS_UNROLL
        for (int m = 0; m < kRows; ++m) {
          const V a_value =
              Broadcast(a_from[kInTensor ? m : m / kWidth * kStripPitch + m % kWidth]);
          TFOPS_UNROLL
          for (int v = 0; v < kVectors; ++v) MultiplyAdd<false>(a_value, b_row[v], sums[m][v]);
        }
      }
    };
    static_assert(Lookahead::kPeriodUnit % kUnroll == 0, "a step must not pass `end`");
    for (int64_t left = p.depth - p.depth % kUnroll; left > 0;) {
      const int64_t count = left < p.lookahead->period() ? left : p.lookahead->period();
      left -= count;
      Lookahead::Burst burst = p.lookahead->Take(count);
      const float* const end = b + count * kWidth;
      do {
        TFOPS_OPAQUE(a);
        TFOPS_OPAQUE(b);
        burst.Trickle();
        add_terms(kUnroll);
      } while (b != end);
      burst.Fetch();  // The lines that Trickle did not get to.
    }
#pragma GCC unroll 1
    for (int64_t left = p.depth % kUnroll; left > 0; --left) add_terms(1);

    if (p.added != nullptr) {
      for_each(p.added, p.added_pitch,
               [&](int m, int v, const float* at) { sums[m][v] += Load(at); });
    }
    for_each(p.c, p.c_pitch, [&](int m, int v, float* at) { Store(sums[m][v], at); });
  }
}

template <int kVectors, From kA>
void MultiplyPanelFrom(const StripProduct& p, int64_t column) {
  constexpr int kRows = StripTileRows(kVectors);
  MultiplyTiles<kVectors, kA, true>(p, column, {0, kRows});
  MultiplyTiles<kVectors, kA, false>(p, column, {kRows, p.taps * p.tap_rows});
}

template <int kVectors>
void MultiplyPanel(const StripProduct& p, int64_t column) {
  // A lone panel reads A once, so strips of it would serve nothing.
  if (p.width == kVectors) return MultiplyPanelFrom<kVectors, From::kTensor>(p, column);
  if (column > 0) return MultiplyPanelFrom<kVectors, From::kStrips>(p, column);
  constexpr int kRows = StripTileRows(kVectors);
  MultiplyTiles<kVectors, From::kTensorToStrips, true>(p, column, {0, kRows});
  for (int64_t row = kRows; row < p.taps * p.tap_rows; row += kRows) {
    (row % kWidth == 0
         ? MultiplyTiles<kVectors, From::kTensorToStrips, false>
         : MultiplyTiles<kVectors, From::kStrips, false>)(p, column, {row, row + kRows});
  }
}

void Multiply(const StripProduct& product) {
  ForEachTileRun<kPanelVectors>(product.width, [&](auto vectors, Range run) {
    for (int64_t first = run.begin; first < run.end; first += vectors)
      MultiplyPanel<vectors>(product, first * kWidth);
  });
}

int64_t StripElements(int64_t rows) { return (kPanelVectors + rows / kWidth) * kStripPitch; }

int64_t Tiles(int64_t rows, int64_t width) {
  return rows / StripTileRows(kPanelVectors) * CeilDiv(width, kPanelVectors);
}

}  // namespace

template <Isa>
const StripKernels& StripKernels::For() {
  static constexpr StripKernels kKernels = {kWidth, kMostDepth, StripElements, Multiply, Tiles};
  return kKernels;
}
template const StripKernels& StripKernels::For<kIsa>();

}  // namespace tfops::conv
