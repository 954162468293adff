#include <cstring>

#include "cc/base/integer.h"
#include "cc/conv/cpu/gemm/sparse_kernel.h"
#include "cc/conv/cpu/gemm/strip_simd.h"
#include "cc/conv/cpu/gemm/tile_simd.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;
using V = Vec<float>;

constexpr int64_t kTileColumns = kSparseTileVectors * kWidth;
constexpr int kTilePanels = kSparseTileVectors / kBestPanel;
// Memory answers in less time than so many rows take.
constexpr int64_t kRowsAhead = 3;

TFOPS_INLINE int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }

// The marks of the first 1 to 64 terms.
TFOPS_INLINE uint64_t FirstMarks(int64_t terms) { return ~uint64_t{0} >> (kWordTerms - terms); }

TFOPS_INLINE void FetchFloats(const float* first, int64_t count) {
  TFOPS_OPAQUE(first);
  TFOPS_UNROLL
  for (int64_t i = 0; i < count; i += kLineFloats) __builtin_prefetch(first + i);
}

// Finds infinities and NaNs by what makes them matter: times zero, they are not zero.
template <int kVectors>
class FiniteCheck {
 public:
  TFOPS_INLINE void Add(int vector, V b) { sums_[vector] = Fma(V{}, b, sums_[vector]); }

  // The terms that no row may leave out.
  TFOPS_INLINE uint64_t Marks(int64_t terms) const {
    V total = {};
    TFOPS_UNROLL
    for (const V& sum : sums_) total += sum;
    return NonzeroLanes(total) == 0 ? 0 : FirstMarks(terms);
  }

 private:
  V sums_[kVectors] = {};
};

// The inner loop of both products. B is in panels of kPanel vectors, `pitch` apart.
template <int kPanel, int64_t kAStep, int kVectors>
TFOPS_INLINE void AddMarkedTerms(uint64_t marks, const float* a, const float* b, int64_t pitch,
                                 V (&sums)[kVectors]) {
  TFOPS_OPAQUE(a);
  for (; marks != 0; marks &= marks - 1) {
    const int64_t k = static_cast<uint32_t>(__builtin_ctzll(marks));
    const V a_value = Broadcast(a[k * kAStep]);
    const float* b_row = b + k * kPanel * kWidth;
    TFOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (v > 0 && v % kPanel == 0) b_row += pitch;
      // An address of two registers would cost Intel's cores an instruction for each load.
      if (v % kPanel == 0) TFOPS_OPAQUE(b_row);
      sums[v] = Fma(a_value, Load(b_row + v % kPanel * kWidth), sums[v]);
    }
  }
}

template <int kVectors>
TFOPS_INLINE void LoadRow(const float* from, V (&row)[kVectors]) {
  TFOPS_UNROLL
  for (int v = 0; v < kVectors; ++v) row[v] = Load(from + v * kWidth);
}

template <int kVectors>
TFOPS_INLINE void StoreRow(const V (&row)[kVectors], float* to) {
  TFOPS_UNROLL
  for (int v = 0; v < kVectors; ++v) Store(row[v], to + v * kWidth);
}

// Turns -0 into 0. Which of them a sum holds after an underflow depends on whether a word left
// terms out. That depends on the tile's other columns, which follow the number of threads.
template <int kVectors>
TFOPS_INLINE void DropSignsOfZeros(V (&sums)[kVectors]) {
  TFOPS_UNROLL
  for (V& sum : sums) sum += V{};
}

// Up to kWordTerms neighbouring terms of a stretch.
struct Word {
  int64_t offset;  // In a row of A.
  int64_t terms;
  int64_t k;  // Of the first.
  int64_t index;
  bool last;
};

template <typename Visit>
TFOPS_INLINE void ForEachWord(const Gemm<float>& g, Visit visit) {
  Word word = {};
  for (int64_t i = 0; i < g.stretch_count; ++i) {
    const auto [first, count] = g.stretches[i];
    for (int64_t done = 0; done < count; done += word.terms, word.k += word.terms, ++word.index) {
      word.offset = g.a_offset + first + done;
      word.terms = Least(count - done, kWordTerms);
      word.last = i + 1 == g.stretch_count && done + word.terms == count;
      visit(word);
    }
  }
}

TFOPS_INLINE uint64_t MarksOf(const float* a, int64_t terms) {
  uint64_t marks = 0;
  int64_t k = 0;
  for (; k + kWidth <= terms; k += kWidth) marks |= NonzeroLanes(Load(a + k)) << k;
  return k == terms ? marks : marks | NonzeroLanes(LoadFirst(a + k, terms - k)) << k;
}

void Mark(const Gemm<float>& g, const SparseRoom& room) {
  const int64_t rows = g.rows;
  for (int64_t row = 0; row < rows; ++row) {
    const float* a = g.a[row];
    uint64_t* marks = room.marks + row;
    ForEachWord(g, [&](const Word& word) __attribute__((always_inline)) {
      marks[word.index * rows] = word.terms == kWordTerms ? MarksOf(a + word.offset, kWordTerms)
                                                          : MarksOf(a + word.offset, word.terms);
    });
  }
}

// One word of all rows, for the tile's columns from `column` on.
template <int kPanel, int kVectors, bool kLast>
[[gnu::noinline]] void MultiplyWord(const Gemm<float>& g, const SparseRoom& room, const Word word,
                                    const float* b, int64_t column) {
  constexpr int64_t kStep = kPanel * kWidth;
  const int64_t rows = g.rows;
  const int64_t pitch = g.b_pitch;
  FiniteCheck<kVectors> check;
  for (const float* b_row = b; b_row != b + word.terms * kStep; b_row += kStep) {
    TFOPS_UNROLL
    for (int v = 0; v < kVectors; ++v)
      check.Add(v, Load(b_row + v / kPanel * pitch + v % kPanel * kWidth));
  }
  const uint64_t needed = check.Marks(word.terms);

  const Output<float> output(g, column, column);
  const int64_t last_lanes = g.columns - column - (kVectors - 1) * kWidth;
  const uint64_t* marks = room.marks + word.index * rows;
  const float* const* a = g.a;
  float* kept = room.sums;
  // The next word of B follows this one in each panel. After the last comes the next tile's first,
  // unless the panels have gaps between them.
  constexpr int kPanels = CeilDiv(kVectors, kPanel);
  const float* next = b + word.terms * kStep + (kLast ? (kPanels - 1) * pitch : 0);
  const int64_t fetching_rows = g.streams ? kWordTerms : 0;
  for (int64_t row = 0; row < rows; ++row, kept += kVectors * kWidth) {
    g.lookahead->Take(kLookaheadTermsPerWord).Fetch();
    if (row < fetching_rows) {
      TFOPS_UNROLL
      for (int panel = 0; panel < kPanels; ++panel)
        PrefetchColumn(next + panel * pitch + row * kStep, kLineFloats,
                       CeilDiv(kStep, kLineFloats));
    }
    const int64_t later = Least(row + kRowsAhead, rows - 1);
    FetchFloats(a[later] + word.offset, kWordTerms);
    if (kLast) FetchFloats(output.c[later] + output.offset, kVectors * kWidth);

    V tile[1][kVectors] = {};
    if (word.index > 0) LoadRow(kept, tile[0]);
    AddMarkedTerms<kPanel, 1>(marks[row] | needed, a[row] + word.offset, b, pitch, tile[0]);
    if (!kLast) {
      StoreRow(tile[0], kept);
      continue;
    }
    DropSignsOfZeros(tile[0]);
    if (last_lanes >= kWidth) {
      StoreTile<kVectors>(output, tile, row, kWidth, kWidth, 0);
    } else {
      StoreTile<kVectors - 1>(output, tile, row, kWidth, kWidth, last_lanes);
    }
  }
}

template <int kPanel>
void MultiplyPanels(const Gemm<float>& g, const SparseRoom& room) {
  constexpr int kVectors = kTilePanels * kPanel;
  for (int64_t column = 0; column < g.columns; column += kVectors * kWidth) {
    const float* b = g.b + column / g.panel_width * g.b_pitch;
    WithConstant<kVectors>(CeilDiv(g.columns - column, kWidth), [&](auto vectors) {
      ForEachWord(g, [&](const Word& word) {
        (word.last
             ? MultiplyWord<kPanel, vectors, true>
             : MultiplyWord<kPanel, vectors, false>)(g, room, word, b + word.k * g.b_step, column);
      });
    });
  }
}

void Multiply(const Gemm<float>& g, const SparseRoom& room) {
  static_assert(kWidestPanel <= kBestPanel + 1);
  if (g.panel_width / kWidth == kBestPanel) return MultiplyPanels<kBestPanel>(g, room);
  MultiplyPanels<kWidestPanel>(g, room);
}

// In the filter gradient a row is a channel and a term is a pixel, so one vector of A has a mark
// for each of several rows. Marks are therefore gathered in the lanes, half a word at a time.
constexpr int64_t kHalfWordTerms = kWordTerms / 2;

// Where the filter gradient's product keeps things, in floats from StripProduct::strips on. First
// comes one word of B, for a tile's columns.
struct StripRoom {
  TFOPS_INLINE explicit StripRoom(int64_t rows)
      : rows(rows),
        strips(kSumsAt + rows * kTileColumns),
        marks(strips + rows / kWidth * kStripPitch),
        end(marks + 2 * CeilDiv(kMostDepth, kWordTerms) * rows) {}

  static constexpr int64_t kSumsAt = kWordTerms * kTileColumns;  // As in SparseRoom.
  int64_t rows;
  int64_t strips;  // Of A.
  int64_t marks;   // For each half of a word, an integer for each row.
  int64_t end;
};

int64_t StripElements(int64_t rows) { return StripRoom(rows).end; }

TFOPS_INLINE uint32_t* HalfWord(const StripProduct& p, const StripRoom& room, int64_t k) {
  return reinterpret_cast<uint32_t*>(p.strips + room.marks) + k / kHalfWordTerms * room.rows;
}

// Packs and marks kTerms terms from `k` on, in the rows of one tap. Each is read from end to end,
// which the hardware prefetches.
template <int kTerms>
TFOPS_INLINE void PackTerms(const StripProduct& p, const StripRoom& room, const float* const* terms,
                            int64_t k, int64_t first_row) {
  const float* from[kTerms];
  Vec<uint32_t> bits[kTerms];
  TFOPS_UNROLL
  for (int i = 0; i < kTerms; ++i) {
    from[i] = terms[k + i];
    bits[i] = Broadcast(uint32_t{1} << (k + i) % kHalfWordTerms);
  }
  const int64_t rows = p.tap_rows;
  float* strip = p.strips + room.strips + first_row / kWidth * kStripPitch + k * kWidth;
  uint32_t* half_word = HalfWord(p, room, k) + first_row;
  for (int64_t row = 0; row < rows; row += kWidth, strip += kStripPitch) {
    Vec<uint32_t> marks = Load(half_word + row);
    TFOPS_UNROLL
    for (int i = 0; i < kTerms; ++i) {
      const V values = Load(from[i] + row);
      Store(values, strip + i * kWidth);
      marks = values != 0 ? marks | bits[i] : marks;
    }
    Store(marks, half_word + row);
  }
}

// One word of all rows, from term `first` on, for the tile's columns from `column` on.
template <int kVectors, bool kLast>
[[gnu::noinline]] void MultiplyStripWord(const StripProduct& product, const StripRoom room,
                                         int64_t first, int64_t column) {
  constexpr int64_t kColumns = kVectors * kWidth;
  const StripProduct p = product;
  const int64_t terms = Least(p.depth - first, kWordTerms);
  FiniteCheck<kVectors> check;
  for (int64_t k = 0; k < terms; ++k) {
    V b_row[kVectors];
    LoadRow(p.b[first + k] + column, b_row);
    StoreRow(b_row, p.strips + k * kColumns);
    TFOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) check.Add(v, b_row[v]);
  }
  const uint64_t needed = check.Marks(terms);

  // The first rows each fetch a term of B's next word. After the last comes the next tile's first.
  const int64_t next = kLast ? 0 : first + terms;
  const int64_t next_column = kLast ? column + kColumns : column;
  const int64_t fetching_rows = Least(p.depth - next, kWordTerms);
  const uint32_t* marks = HalfWord(p, room, first);
  float* kept = p.strips + StripRoom::kSumsAt;
  for (int64_t row = 0; row < room.rows; ++row, kept += kColumns) {
    p.lookahead->Take(kLookaheadTermsPerWord).Fetch();
    if (row < fetching_rows)
      PrefetchColumn(p.b[next + row] + next_column, kLineFloats, CeilDiv(kColumns, kLineFloats));
    const float* strip = p.strips + room.strips + row / kWidth * kStripPitch + first * kWidth;
    // The rows of a strip share the fetching of the next.
    FetchFloats(strip + kStripPitch + row % kWidth * kWordTerms, kWordTerms);
    if constexpr (kLast) {
      FetchFloats(p.c + (row + kRowsAhead) * p.c_pitch + column, kColumns);
      if (p.added != nullptr && p.added != p.c)
        FetchFloats(p.added + (row + kRowsAhead) * p.added_pitch + column, kColumns);
    }

    V sums[kVectors] = {};
    if (first > 0) LoadRow(kept, sums);
    const uint64_t marked = marks[row] | uint64_t{marks[room.rows + row]} << kHalfWordTerms;
    AddMarkedTerms<kVectors, kWidth>(marked | needed, strip + row % kWidth, p.strips, 0, sums);
    if constexpr (kLast) {
      DropSignsOfZeros(sums);
      if (p.added != nullptr) {
        TFOPS_UNROLL
        for (int v = 0; v < kVectors; ++v)
          sums[v] += Load(p.added + row * p.added_pitch + column + v * kWidth);
      }
    }
    StoreRow(sums, kLast ? p.c + row * p.c_pitch + column : kept);
  }
}

void MultiplyStrips(const StripProduct& p) {
  const StripRoom room(p.taps * p.tap_rows);
  std::memset(p.strips + room.marks, 0, (room.end - room.marks) * sizeof(uint32_t));
  for (int64_t tap = 0; tap < p.taps; ++tap) {
    const float* const* terms = p.a + tap * kMostDepth;
    int64_t k = 0;
    for (; k + kUnroll <= p.depth; k += kUnroll)
      PackTerms<kUnroll>(p, room, terms, k, tap * p.tap_rows);
    for (; k < p.depth; ++k) PackTerms<1>(p, room, terms, k, tap * p.tap_rows);
  }
  ForEachTileRun<kSparseTileVectors>(p.width, [&](auto vectors, Range run) {
    for (int64_t column = run.begin * kWidth; column < run.end * kWidth;
         column += vectors * kWidth) {
      int64_t first = 0;
      for (; first + kWordTerms < p.depth; first += kWordTerms)
        MultiplyStripWord<vectors, false>(p, room, first, column);
      MultiplyStripWord<vectors, true>(p, room, first, column);
    }
  });
}

}  // namespace

template <Isa>
const SparseKernels& SparseKernels::For() {
  static constexpr SparseKernels kKernels = {kTilePanels, Mark, Multiply, StripElements,
                                             MultiplyStrips};
  return kKernels;
}
template const SparseKernels& SparseKernels::For<kIsa>();

}  // namespace tfops::conv
