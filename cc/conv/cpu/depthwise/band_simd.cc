#include "cc/base/integer.h"
#include "cc/conv/cpu/depthwise/band_kernel.h"
#include "cc/conv/cpu/depthwise/prefetch_simd.h"
#include "cc/conv/cpu/epilogue_simd.h"
#include "cc/simd/memory.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;
using V = Vec<float>;

// A tile's two rows share the registers with two rows of the filter and a source vector. 7 divides
// the widths that a 224-pixel image goes through.
constexpr int kMostPixels = kRegisters == 32 ? 7 : 4;
// A tile reads this many more rows and columns than it has.
constexpr int kHalo = kBandTaps - 1;

struct Corner {
  int64_t top, left;
};

// All the channels of kRows x kPixels targets, so that memory is walked nearly in order. While
// it works on the tile at `corner`, it prefetches for the one at `later`.
template <int kRows, int kPixels>
class Tile {
 public:
  [[gnu::noinline]] static void Correlate(const BandedPlane& plane, Corner corner, Corner later,
                                          const float* filter, Epilogue<float> epilogue,
                                          float* target) {
    const Tile tile(plane, corner, later);
    const auto [biases, activation] = epilogue;
    const int64_t channels = plane.channels, last = channels - kLanes<float>;
    for (int64_t next = 0; next < channels; next += kLanes<float>) {
      const int64_t channel = next < last ? next : last;  // The last vector may overlap another.
      const V bias = biases != nullptr ? Load(biases + channel) : V{};
      V sums[kRows][kPixels];
      TFOPS_UNROLL
      for (int i = 0; i < kRows * kPixels; ++i) sums[i / kPixels][i % kPixels] = bias;

      V taps[kBandTaps][kBandTaps];
      int64_t weight = channel;
      TFOPS_UNROLL
      for (int source_row = 0; source_row < kRows + kHalo; ++source_row) {
        TFOPS_UNROLL
        for (int j = 0; j < kBandTaps; ++j) {  // The row of the filter that is first needed now.
          if (source_row < kBandTaps) taps[source_row][j] = Load(filter + tile.NextTap(weight));
        }
        tile.Prefetch(target, source_row, next);
        tile.ForEachTerm(source_row, channel,
                         [&](V value, int row, int pixel, int i, int j)
                             __attribute__((always_inline)) {
                               sums[row][pixel] = Fma(value, taps[i][j], sums[row][pixel]);
                             });
      }
      ActivateTile(activation, sums);
      tile.ForEachTarget(channel,
                         [&](int row, int pixel, int64_t offset) __attribute__((always_inline)) {
                           Store(sums[row][pixel], target + offset);
                         });
    }
  }

  [[gnu::noinline]] static void Reduce(const BandedPlane& plane, Corner corner, Corner later,
                                       const float* target, float* filter) {
    const Tile tile(plane, corner, later);
    const int64_t channels = plane.channels;
    for (int64_t channel = 0; channel < channels; channel += kLanes<float>) {
      V gradients[kRows][kPixels];
      tile.ForEachTarget(channel,
                         [&](int row, int pixel, int64_t offset) __attribute__((always_inline)) {
                           gradients[row][pixel] = Load(target + offset);
                         });

      V sums[kBandTaps][kBandTaps] = {};
      int64_t weight = channel;
      TFOPS_UNROLL
      for (int source_row = 0; source_row < kRows + kHalo; ++source_row) {
        tile.Prefetch(target, source_row, channel);
        tile.ForEachTerm(source_row, channel,
                         [&](V value, int row, int pixel, int i, int j)
                             __attribute__((always_inline)) {
                               sums[i][j] = Fma(value, gradients[row][pixel], sums[i][j]);
                             });
        const int finished = source_row - (kRows - 1);  // A row of the filter.
        if (finished < 0) continue;
        TFOPS_UNROLL
        for (const V& sum : sums[finished]) {
          float* total = filter + tile.NextTap(weight);
          Store(Load(total) + sum, total);
        }
      }
    }
  }

 private:
  TFOPS_INLINE Tile(const BandedPlane& plane, Corner corner, Corner later)
      : p_(plane),
        rows_(Overlap(corner.top - p_.rows.margin, kRows + kHalo, p_.rows.source_size)),
        columns_(Overlap(corner.left - p_.columns.margin, kPixels + kHalo, p_.columns.source_size)),
        source_(SourceOffset(corner)),
        target_(TargetOffset(corner)),
        later_source_(SourceOffset({later.top, later.left + kHalo})),
        later_target_(TargetOffset(later)) {}

  TFOPS_INLINE int64_t SourceOffset(Corner corner) const {
    return (corner.top - p_.rows.margin) * p_.rows.source_pitch +
           (corner.left - p_.columns.margin) * p_.columns.source_pitch;
  }
  TFOPS_INLINE int64_t TargetOffset(Corner corner) const {
    return corner.top * p_.rows.target_pitch + corner.left * p_.columns.target_pitch;
  }

  // Returns an offset in the filter, and moves it on by a tap.
  TFOPS_INLINE int64_t NextTap(int64_t& offset) const {
    TFOPS_OPAQUE(offset);
    offset += p_.filter_pitch;
    return offset - p_.filter_pitch;
  }

  // Calls visit(row, pixel, offset in the target).
  template <typename Visit>
  TFOPS_INLINE void ForEachTarget(int64_t channel, Visit visit) const {
    TFOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      int64_t offset = target_ + row * p_.rows.target_pitch + channel;
      TFOPS_UNROLL
      for (int pixel = 0; pixel < kPixels; ++pixel, offset += p_.columns.target_pitch) {
        TFOPS_OPAQUE(offset);
        visit(row, pixel, offset);
      }
    }
  }

  // Calls visit(source value, target's row and pixel, filter's row and column) for each term that a
  // source row has. Padding has none.
  template <typename Visit>
  TFOPS_INLINE void ForEachTerm(int source_row, int64_t channel, Visit visit) const {
    if (__builtin_expect(source_row < rows_.begin || source_row >= rows_.end, 0)) return;
    int64_t offset = source_ + source_row * p_.rows.source_pitch + channel;
    TFOPS_UNROLL
    for (int column = 0; column < kPixels + kHalo; ++column, offset += p_.columns.source_pitch) {
      TFOPS_OPAQUE(offset);
      if (column < kHalo && __builtin_expect(column < columns_.begin, 0)) continue;
      if (column >= kPixels && __builtin_expect(column >= columns_.end, 0)) continue;
      const V value = LoadOnce(p_.source + offset);
      TFOPS_UNROLL
      for (int tap = 0; tap < kBandTaps * kBandTaps; ++tap) {
        const int i = tap / kBandTaps, j = tap % kBandTaps;
        const int row = source_row - i, pixel = column - j;
        if (row >= 0 && row < kRows && pixel >= 0 && pixel < kPixels)
          visit(value, row, pixel, i, j);
      }
    }
  }

  // The later tile is the first to touch its targets, and its last kRows of source. Each source row
  // of this tile fetches a share of one of those, since all at once would fill the queue of misses.
  TFOPS_INLINE void Prefetch(const float* target, int row, int64_t channel) const {
    if (!p_.from_memory || channel * kSizeOf<float> % kCacheLineBytes != 0) return;
    if (row < kRows) {
      PrefetchShare(target + later_target_ + row * p_.rows.target_pitch, kPixels,
                    p_.columns.target_pitch, channel, p_.channels);
    } else if (row >= kHalo) {
      PrefetchShare(p_.source + later_source_ + row * p_.rows.source_pitch, kPixels,
                    p_.columns.source_pitch, channel, p_.channels);
    }
  }

  BandedPlane p_;         // A copy, which no store can alias.
  Range rows_, columns_;  // Those of the tile's source that are not padding.
  int64_t source_, target_;
  int64_t later_source_, later_target_;
};

// Calls visit(rows, pixels, corner, the corner that it prefetches for) for each tile. The first two
// are compile-time constants.
template <typename Visit>
TFOPS_INLINE void ForEachTile(const BandedPlane& plane, Visit visit) {
  const int64_t height = plane.rows.target_size, width = plane.columns.target_size;
  const int64_t step = EvenPart(width, kMostPixels);
  // A tile of few channels is over too soon for the next one to arrive. A band's rows share the
  // lines in flight.
  const int64_t pixels_in_flight = kAheadBytes / kBandRows / (plane.channels * kSizeOf<float>);
  const int64_t lead =
      pixels_in_flight > step && pixels_in_flight <= width ? pixels_in_flight : step;
  for (int64_t top = 0; top < height; top += kBandRows) {
    for (int64_t left = 0; left < width; left += step) {
      const Corner later = left + lead < width ? Corner{top, left + lead}
                                               : Corner{top + kBandRows, left + lead - width};
      WithConstant<kBandRows>(height - top, [&](auto rows) {
        WithConstant<kMostPixels>(width - left < step ? width - left : step, [&](auto pixels) {
          visit(rows, pixels, Corner{top, left}, later);
        });
      });
    }
  }
}

void Correlate(const BandedPlane& plane, const float* filter, Epilogue<float> epilogue,
               float* target) {
  ForEachTile(plane, [&](auto rows, auto pixels, Corner corner, Corner later) {
    Tile<rows, pixels>::Correlate(plane, corner, later, filter, epilogue, target);
  });
}

void Reduce(const BandedPlane& plane, const float* target, float* filter) {
  ForEachTile(plane, [&](auto rows, auto pixels, Corner corner, Corner later) {
    Tile<rows, pixels>::Reduce(plane, corner, later, target, filter);
  });
}

}  // namespace

template <Isa>
const BandKernels& BandKernels::For() {
  static constexpr BandKernels kKernels = {kLanes<float>, Correlate, Reduce};
  return kKernels;
}
template const BandKernels& BandKernels::For<kIsa>();

}  // namespace tfops::conv
