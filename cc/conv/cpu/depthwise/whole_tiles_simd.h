// The forward kernel of depthwise_simd.cc for the usual row: whole vectors of channels, and padding
// of at most half a filter. Its tiles are all whole, so it has little to do but the multiply-adds.
// They come in the order that the general kernel has them, so either may compute any row.
#ifndef TFOPS_CC_CONV_CPU_DEPTHWISE_WHOLE_TILES_SIMD_H_
#define TFOPS_CC_CONV_CPU_DEPTHWISE_WHOLE_TILES_SIMD_H_

#include "cc/conv/cpu/depthwise/depthwise_kernel.h"
#include "cc/conv/cpu/depthwise/prefetch_simd.h"
#include "cc/conv/cpu/epilogue_simd.h"
#include "cc/simd/vec.h"

namespace tfops::simd {
inline namespace TFOPS_ISA_NAMESPACE {

// 7 divides the widths that a 224-pixel image goes through. The short tile ends other rows.
inline constexpr int kLongTile = 7;
inline constexpr int kShortTile = 4;
inline constexpr int kMostWholeTaps = 7;

TFOPS_INLINE bool HasWholeTiles(const conv::Slide& s) {
  const int64_t reach = (s.target_width - 1) * s.stride + s.taps;
  return s.turns == 1 && !s.accumulate && s.taps <= kMostWholeTaps && s.pair_count > 0 &&
         s.channels % kLanes<float> == 0 && s.target_width >= kShortTile &&
         s.margin <= s.taps / 2 && reach - s.margin - s.source_width <= s.taps / 2;
}

// All the channels of kPixels pixels from `first` on, so that memory is walked nearly in order.
template <int kTaps, int kStride, int kPixels>
[[gnu::noinline]] void CorrelateWholeTile(const conv::Slide& slide, int64_t first,
                                          const float* filter, conv::Epilogue<float> epilogue,
                                          float* target) {
  using V = Vec<float>;
  constexpr int kReach = (kPixels - 1) * kStride + kTaps;
  const conv::Slide s = slide;
  const int64_t first_column = first * kStride - s.margin;
  const Range inside = Overlap(first_column, kReach, s.source_width);
  const conv::RowPair* const end = s.pairs + s.pair_count;
  target += first * s.target_pitch;

  for (int64_t channel = 0; channel < s.channels; channel += kLanes<float>) {
    // Each vector fetches its share of what the next tile will be the first to touch.
    if (s.from_memory && channel * kSizeOf<float> % kCacheLineBytes == 0) {
      const int64_t ahead = (first_column + kReach) * s.source_pitch;
      PrefetchShare(end[-1].source + ahead, kPixels * kStride, s.source_pitch, channel, s.channels);
      if (kStride > 1 && s.pair_count > 1) {
        PrefetchShare(end[-2].source + ahead, kPixels * kStride, s.source_pitch, channel,
                      s.channels);
      }
      PrefetchShare(target + kPixels * s.target_pitch, kPixels, s.target_pitch, channel,
                    s.channels);
    }

    V sums[1][kPixels];
    const auto [biases, activation] = epilogue;
    const V bias = biases != nullptr ? Load(biases + channel) : V{};
    TFOPS_UNROLL
    for (V& sum : sums[0]) sum = bias;
    const conv::RowPair* pair = s.pairs;
    do {
      V taps[kTaps];
      const float* weights = filter + pair->filter_row * (s.filter_taps * s.filter_pitch) + channel;
      TFOPS_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) taps[tap] = Load(weights + tap * s.filter_pitch);
      int64_t offset = first_column * s.source_pitch + channel;
      const float* const row = pair->source;
      TFOPS_UNROLL
      for (int column = 0; column < kReach; ++column, offset += s.source_pitch) {
        TFOPS_OPAQUE(offset);
        if (column < kTaps / 2 && column < inside.begin) continue;
        if (column >= kReach - kTaps / 2 && column >= inside.end) continue;
        const V value = Load(row + offset);
        TFOPS_UNROLL
        for (int tap = column % kStride; tap < kTaps; tap += kStride) {
          const int pixel = (column - tap) / kStride;
          if (pixel >= 0 && pixel < kPixels) sums[0][pixel] = Fma(value, taps[tap], sums[0][pixel]);
        }
      }
    } while (++pair != end);

    ActivateTile(activation, sums);
    int64_t offset = channel;
    TFOPS_UNROLL
    for (const V& sum : sums[0]) {
      TFOPS_OPAQUE(offset);
      Store(sum, target + offset);
      offset += s.target_pitch;
    }
  }
}

// The last tile may overlap the one before it.
template <int kTaps, int kStride>
void CorrelateWholeTiles(const conv::Slide& slide, const float* filter,
                         conv::Epilogue<float> epilogue, float* target) {
  const int64_t width = slide.target_width;
  int64_t done = 0;
  // A long filter is bound by its loads, which twice the pixels share better.
  if constexpr (kRegisters == 32 && kTaps == kMostWholeTaps && kStride == 1) {
    for (; done + 2 * kLongTile <= width; done += 2 * kLongTile)
      CorrelateWholeTile<kTaps, kStride, 2 * kLongTile>(slide, done, filter, epilogue, target);
  }
  while (done < width) {
    const bool is_long = width - done > kShortTile && width >= kLongTile;
    done += is_long ? kLongTile : kShortTile;
    const int64_t end = done < width ? done : width;
    if (is_long) {
      CorrelateWholeTile<kTaps, kStride, kLongTile>(slide, end - kLongTile, filter, epilogue,
                                                    target);
    } else {
      CorrelateWholeTile<kTaps, kStride, kShortTile>(slide, end - kShortTile, filter, epilogue,
                                                     target);
    }
  }
}

}  // namespace TFOPS_ISA_NAMESPACE
}  // namespace tfops::simd

#endif  // TFOPS_CC_CONV_CPU_DEPTHWISE_WHOLE_TILES_SIMD_H_
