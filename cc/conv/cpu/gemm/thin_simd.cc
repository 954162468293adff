#include "cc/base/integer.h"
#include "cc/conv/cpu/gemm/thin_kernel.h"
#include "cc/conv/cpu/gemm/tile_simd.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;
using V = Vec<float>;

constexpr int64_t kWidth = kLanes<float>;

// Prefetches a stretch of memory at an even pace: some lines in each unrolled step of the tiles.
// The address is an integer, since it may run past a tensor's end.
struct Ahead {
  TFOPS_INLINE Ahead(const float* from, int64_t lead, int64_t elements, int64_t steps)
      : address(reinterpret_cast<uintptr_t>(from) + lead * kSizeOf<float>),
        pace(CeilDiv(elements * kSizeOf<float>, steps)) {}

  TFOPS_INLINE void Step() {
    const auto* first =
        reinterpret_cast<const char*>(address);  // NOLINT(performance-no-int-to-ptr)
    __builtin_prefetch(first);
    // A product that is bound by its instructions needs one line at most.
    if (__builtin_expect(pace > kCacheLineBytes, 0)) {
#pragma GCC unroll 1
      for (int64_t done = kCacheLineBytes; done < pace; done += kCacheLineBytes)
        __builtin_prefetch(first + done);
    }
    address += pace;
  }

  uintptr_t address;
  int64_t pace;
};

// Each product goes through two tensors.
struct Aheads {
  Ahead first;
  Ahead second;
};

// Calls add_terms(count) until it has added `depth`.
template <typename AddTerms>
TFOPS_INLINE void Sum(int64_t depth, Aheads& aheads, AddTerms add_terms) {
  for (; depth >= kUnroll; depth -= kUnroll) {
    aheads.first.Step();
    aheads.second.Step();
    add_terms(kUnroll);
  }
#pragma GCC unroll 1
  for (; depth > 0; --depth) add_terms(1);
}

// Adds one term to a tile's sums. a_at(m) gives the term's element in row m of A.
template <int kRows, int kVectors, typename At>
TFOPS_INLINE void AddTerm(At a_at, const float* b, V (&sums)[kRows][kVectors]) {
  V b_row[kVectors];
  TFOPS_UNROLL
  for (int v = 0; v < kVectors; ++v) b_row[v] = Load(b + v * kWidth);
  TFOPS_UNROLL
  for (int m = 0; m < kRows; ++m) {
    const V a_value = Broadcast(a_at(m));
    TFOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) MultiplyAdd<false>(a_value, b_row[v], sums[m][v]);
  }
}

// Rows `rows` of the panel that starts at `column`.
template <int kRows, int kVectors>
[[gnu::noinline]] void MultiplyTiles(const ThinProduct& p, Range rows, int64_t column,
                                     Aheads& progress) {
  Aheads aheads = progress;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    const float* a[kRows];
    TFOPS_UNROLL
    for (int m = 0; m < kRows; ++m) a[m] = p.a + (row + m) * p.a_pitch;
    const float* b = p.b + column * p.depth;
    int64_t k = 0;
    V sums[kRows][kVectors] = {};
    Sum(p.depth, aheads, [&](int count) __attribute__((always_inline)) {
      TFOPS_OPAQUE(k);
      TFOPS_OPAQUE(b);
      TFOPS_UNROLL
      for (int term = 0; term < count; ++term, ++k, b += kVectors * kWidth)
        AddTerm([&](int m) { return a[m][k]; }, b, sums);
    });

    const auto [bias, activation] = p.epilogue;
    if (bias != nullptr) {
      TFOPS_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i)
        sums[i / kVectors][i % kVectors] += Load(bias + column + i % kVectors * kWidth);
    }
    ActivateTile(activation, sums);
    const int64_t rest = p.columns - column - (kVectors - 1) * kWidth;
    const int64_t last_lanes = rest < kWidth ? rest : kWidth;
    const int64_t c_pitch = p.c_pitch;
    float* c = p.c + row * c_pitch + column;
    TFOPS_UNROLL
    for (int m = 0; m < kRows; ++m, c += c_pitch) {
      TFOPS_OPAQUE(c);
      TFOPS_UNROLL
      for (int v = 0; v < kVectors - 1; ++v) Store(sums[m][v], c + v * kWidth);
      StoreFirst(sums[m][kVectors - 1], c + (kVectors - 1) * kWidth, last_lanes);
    }
  }
  progress = aheads;
}

void Multiply(const ThinProduct& p) {
  // Far enough beyond the rows in hand for memory to answer.
  constexpr int64_t kLeadElements = 2 * kKiB;
  const auto for_each_panel = [&](auto visit) {
    for (int64_t column = 0; column < p.columns; column += p.panel_width) {
      const int64_t width = p.columns - column < p.panel_width ? p.columns - column : p.panel_width;
      WithConstant<kWidestPanel>(CeilDiv(width, kWidth),
                                 [&](auto vectors) { visit(vectors, column); });
    }
  };
  int64_t steps = 0;
  for_each_panel([&](auto vectors, int64_t) {
    steps += kThinRowUnit / TileRows(vectors) * CeilDiv(p.depth, kUnroll);
  });
  const auto after = [&](const float* matrix, int64_t pitch) {
    return Ahead(matrix, kThinRowUnit * pitch + kLeadElements, kThinRowUnit * pitch, steps);
  };
  Aheads start = {after(p.a, p.a_pitch), after(p.c, p.c_pitch)};
  for (int64_t first = 0; first < p.rows; first += kThinRowUnit) {
    Aheads aheads = start;
    start.first.address += kThinRowUnit * p.a_pitch * kSizeOf<float>;
    start.second.address += kThinRowUnit * p.c_pitch * kSizeOf<float>;
    for_each_panel([&](auto vectors, int64_t column) {
      constexpr int kVectors = decltype(vectors)::value;
      const auto multiply = [&](auto height, Range rows) {
        MultiplyTiles<height, kVectors>(p, {first + rows.begin, first + rows.end}, column, aheads);
      };
      // Whole units skip ForEachTileRun, whose division is slow beside so short a sum.
      if (first + kThinRowUnit <= p.rows)
        return multiply(std::integral_constant<int, TileRows(kVectors)>(), {0, kThinRowUnit});
      ForEachTileRun<TileRows(kVectors)>(p.rows - first, multiply);
    });
  }
}

// A panel of B and a line of A for each term then take about 30 KiB of L1, or 12 with narrower
// vectors. Shorter slices would add to C more often.
constexpr int64_t kThinDepth = kThinDepthUnit / (kVectorBytes == 64 ? 2 : 3);

// Rows `rows` of the panel that starts at `column`.
template <int kRows, int kVectors>
[[gnu::noinline]] void ReduceTiles(const ThinReduction& slice, Range rows, int64_t column,
                                   Aheads& progress) {
  const ThinReduction p = slice;
  Aheads aheads = progress;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    const float* a = p.a + row;
    const float* b = p.b + column;
    V sums[kRows][kVectors] = {};
    Sum(p.depth, aheads, [&](int count) __attribute__((always_inline)) {
      TFOPS_UNROLL
      for (int term = 0; term < count; ++term, a += p.a_pitch, b += p.b_pitch) {
        TFOPS_OPAQUE(a);
        TFOPS_OPAQUE(b);
        AddTerm([&](int m) { return a[m]; }, b, sums);
      }
    });

    float* c = p.c + row * p.c_pitch + column;
    TFOPS_UNROLL
    for (int m = 0; m < kRows; ++m, c += p.c_pitch) {
      TFOPS_OPAQUE(c);
      TFOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) Store(Load(c + v * kWidth) + sums[m][v], c + v * kWidth);
    }
  }
  progress = aheads;
}

void Reduce(const ThinReduction& p) {
  int64_t steps = 0;
  ForEachTileRun<kWidestPanel>(p.width, [&](auto vectors, Range run) {
    steps += (run.end - run.begin) / vectors * CeilDiv(p.rows, TileRows(vectors)) *
             (kThinDepth / kUnroll);
  });
  const auto after = [&](const float* slice, int64_t pitch) {
    return Ahead(slice, kThinDepth * pitch, kThinDepth * pitch, steps);
  };
  for (int64_t k = 0; k < p.depth; k += kThinDepth) {
    ThinReduction slice = p;
    slice.depth = p.depth - k < kThinDepth ? p.depth - k : kThinDepth;
    slice.a += k * p.a_pitch;
    slice.b += k * p.b_pitch;
    Aheads aheads = {after(slice.a, p.a_pitch), after(slice.b, p.b_pitch)};
    ForEachTileRun<kWidestPanel>(p.width, [&](auto vectors, Range run) {
      constexpr int kVectors = decltype(vectors)::value;
      for (int64_t first = run.begin; first < run.end; first += kVectors) {
        ForEachTileRun<TileRows(kVectors)>(p.rows, [&](auto height, Range rows) {
          ReduceTiles<height, kVectors>(slice, rows, first * kWidth, aheads);
        });
      }
    });
  }
}

}  // namespace

template <Isa>
const ThinKernels& ThinKernels::For() {
  static constexpr ThinKernels kKernels = {kWidth, Multiply, Reduce};
  return kKernels;
}
template const ThinKernels& ThinKernels::For<kIsa>();

}  // namespace tfops::conv
