#include "cc/base/integer.h"
#include "cc/conv/cpu/gemm/gemm_kernel.h"
#include "cc/conv/cpu/gemm/tile_simd.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;

// For a tile that ends within a vector. Inlined, its masks would take registers from the sums.
template <typename T, int kRows, int kVectors>
[[gnu::noinline]] void StoreLastTile(const Gemm<T>& g, const Vec<T> (&sums)[kRows][kVectors],
                                     int64_t row, int64_t column) {
  Vec<T> tile[kRows][kVectors];
  CopyTile(sums, tile);
  StoreTile<kVectors - 1>(Output<T>(g, column, column), tile, row, kLanes<T>, kLanes<T>,
                          g.columns % kLanes<T>);
}

[[maybe_unused]] void Pair(const float* first, const float* second, float* words, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes<float>) {
    Store(Vec<float>(Vec<uint32_t>(Load(first + i)) >> 16 | Vec<uint32_t>(Load(second + i))),
          words + i);
  }
}

// A small tile is bound by the multiply-add's latency, so unrolling gains it nothing.
template <typename T>
constexpr bool IsUnrolled(int rows, int vectors) {
  return std::is_same_v<T, float> && 3 * rows * vectors >= 2 * kSums;
}

// Fetches a panel's worth of B, a little in each unrolled step of the product with an earlier one.
// With under kUnroll tiles it skips lines. B is then read almost without a pause, which the
// hardware's prefetcher follows well. The address is an integer, since it may run past the filter's
// end.
struct Stream {
  uintptr_t address;
  int64_t step;

  // Fetches as much as one row of a panel.
  template <int kVectors>
  TFOPS_INLINE void Step() {
    const auto* first =
        reinterpret_cast<const char*>(address);  // NOLINT(performance-no-int-to-ptr)
    constexpr int64_t kWholeLines = kVectors * kVectorBytes / kCacheLineBytes;
    PrefetchColumn(first, kCacheLineBytes, kWholeLines > 0 ? kWholeLines : 1);
    address += step;
  }
};

// The first tile of rows reads a whole panel, so the stream is at least that far ahead.
template <typename T>
TFOPS_INLINE Stream StreamFor(const Gemm<T>& g, const T* panel, int64_t tiles) {
  // Standing still on a line that is in the cache costs less than a test in every step would.
  if (!g.streams) return {reinterpret_cast<uintptr_t>(&g), 0};
  constexpr int64_t kLeastLead = 16 * kKiB;
  const int64_t lead = g.b_pitch * kSizeOf<T> > kLeastLead ? g.b_pitch * kSizeOf<T> : kLeastLead;
  return {reinterpret_cast<uintptr_t>(panel) + lead,
          CeilDiv(kUnroll * g.b_step * kSizeOf<T>, tiles)};
}

// What a kernel may take for granted about a sum. Each assumes all that the one before does.
enum class Form : uint8_t {
  kAny,
  kDense,  // Neither A nor B has gaps between the terms of a stretch.
  kPlain,  // One stretch of whole unrolled steps, which has no need to pause for the lookahead.
};

template <typename T>
TFOPS_INLINE Form FormOf(const Gemm<T>& g, int64_t vectors) {
  if (g.a_step != 1 || g.b_step != vectors * kLanes<T>) return Form::kAny;
  const int64_t terms = g.stretches->count;
  const bool pauses = terms > g.lookahead->period();
  return g.stretch_count == 1 && terms % kUnroll == 0 && !pauses ? Form::kPlain : Form::kDense;
}

// Rows `rows` of one panel. The panel stays in cache while the rows of A pass. Check the assembly
// after a change: with a second exit or more state in the loop, GCC 12 spills the sums.
template <typename T, int kRows, int kVectors, bool kPairs, Form kForm>
[[gnu::noinline]] void MultiplyPanel(const Gemm<T>& g, Range rows, const T* panel, int64_t column,
                                     Stream& ahead) {
  // With vectors of a whole cache line, a tile of C is more lines than a core can have in flight.
  // Fetched at once they would stall a short sum, so each of its first steps fetches one row.
  constexpr bool kFetchesSlowly = kForm == Form::kPlain && kVectorBytes == kCacheLineBytes;
  const int64_t a_step = kForm == Form::kAny ? g.a_step : 1;
  const int64_t b_step = kForm == Form::kAny ? g.b_step : kVectors * kLanes<T>;
  const int64_t plain_first = g.a_offset + g.stretches->first;
  const int64_t plain_terms = g.stretches->count;
  const T* const plain_end = kForm == Form::kPlain ? panel + plain_terms * b_step : nullptr;
  const bool whole = g.columns - column >= kVectors * kLanes<T>;
  const Output<T> output(g, column, column);
  Stream stream = ahead;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    const auto fetch_row = [&](int64_t m) __attribute__((always_inline)) {
      const T* c = output.c[row + m] + output.offset;
      TFOPS_OPAQUE(c);
      TFOPS_UNROLL
      for (int64_t n = 0; n < kVectors * kLanes<T>; n += kCacheLineBytes / kSizeOf<T>) {
        __builtin_prefetch(c + n);
      }
    };
    const T* a[kRows];
    TFOPS_UNROLL
    for (int m = 0; m < kRows; ++m) {
      a[m] = g.a[row + m];
      if constexpr (!kFetchesSlowly) fetch_row(m);
    }

    Vec<T> sums[kRows][kVectors] = {};
    const T* b = panel;
    int64_t k = plain_first;
    const auto add_terms = [&](int64_t count) __attribute__((always_inline)) {
      TFOPS_UNROLL
      for (int64_t term = 0; term < count; ++term, k += a_step, b += b_step) {
        // Constant steps go into the addresses.
        if (kForm == Form::kAny || term == 0) {
          TFOPS_OPAQUE(k);
          TFOPS_OPAQUE(b);
        }
        Vec<T> b_row[kVectors];
        TFOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) b_row[v] = Load(b + v * kLanes<T>);
        TFOPS_UNROLL
        for (int m = 0; m < kRows; ++m) {
          const Vec<T> a_value = Broadcast(a[m][k]);
          TFOPS_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            MultiplyAdd<kPairs>(a_value, b_row[v], sums[m][v]);
          }
        }
      }
    };
    const auto add_stretch = [&](int64_t left) __attribute__((always_inline)) {
      do {
        int64_t count = left < g.lookahead->period() ? left : g.lookahead->period();
        g.lookahead->Take(count).Fetch();
        left -= count;
        for (; IsUnrolled<T>(kRows, kVectors) && count >= kUnroll; count -= kUnroll) {
          stream.Step<kVectors>();
          add_terms(kUnroll);
        }
#pragma GCC unroll 1
        for (; count > 0; --count) add_terms(1);
      } while (left > 0);
    };
    if constexpr (kForm == Form::kPlain) {
      g.lookahead->Take(plain_terms).Fetch();
      int64_t fetched = 0;
      do {
        if (kFetchesSlowly && fetched < kRows) fetch_row(fetched++);
        stream.Step<kVectors>();
        add_terms(kUnroll);
      } while (b != plain_end);
    } else {
      const Stretch* stretch = g.stretches;
      do {
        k = g.a_offset + stretch->first;
        add_stretch(stretch->count);
      } while (++stretch != g.stretches + g.stretch_count);
    }

    // Without this, the compiler keeps the addresses that it prefetched, and spills the loop's own.
    TFOPS_OPAQUE(row);
    if (whole) {
      StoreTile<kVectors>(output, sums, row, kLanes<T>, kLanes<T>, 0);
    } else {
      Vec<T> copy[kRows][kVectors];
      CopyTile(sums, copy);
      StoreLastTile(g, copy, row, column);
    }
  }
  ahead = stream;
}

template <typename T, bool kPairs = false>
void Multiply(const Gemm<T>& g) {
  const T* panel = g.b;
  for (int64_t column = 0; column < g.columns; column += g.panel_width, panel += g.b_pitch) {
    const int64_t width = g.columns - column < g.panel_width ? g.columns - column : g.panel_width;
    WithConstant<kWidestPanel>(CeilDiv(width, kLanes<T>), [&](auto vectors) {
      constexpr int kVectors = decltype(vectors)::value;
      Stream stream = StreamFor(g, panel, CeilDiv(g.rows, TileRows(kVectors)));
      ForEachTileRun<TileRows(kVectors)>(g.rows, [&](auto height, Range rows) {
        constexpr int kRows = decltype(height)::value;
        if constexpr (IsUnrolled<T>(kRows, kVectors)) {
          const Form form = FormOf(g, kVectors);
          if (form == Form::kPlain)
            return MultiplyPanel<T, kRows, kVectors, kPairs, Form::kPlain>(g, rows, panel, column,
                                                                           stream);
          if (form == Form::kDense)
            return MultiplyPanel<T, kRows, kVectors, kPairs, Form::kDense>(g, rows, panel, column,
                                                                           stream);
        }
        MultiplyPanel<T, kRows, kVectors, kPairs, Form::kAny>(g, rows, panel, column, stream);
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

      const Output<T> output(g, column * g.c_pitch + lane, b_offset);
      if (g.lanes - lane >= kLanes<T>) {
        StoreTile<kColumns>(output, sums, row, g.c_pitch, g.b_pitch, 0);
      } else {
        StoreTile<0>(output, sums, row, g.c_pitch, g.b_pitch, g.lanes - lane);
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
