// The forward kernel of depthwise_simd.cc for the usual filter, 3 x 3, which fits the registers
// whole. A pixel then takes little but its multiply-adds. They come in the order that a tile has
// them, so either kernel may compute any row.
#ifndef TFOPS_CC_CONV_CPU_DEPTHWISE_SMALL_FILTER_SIMD_H_
#define TFOPS_CC_CONV_CPU_DEPTHWISE_SMALL_FILTER_SIMD_H_

#include "cc/conv/cpu/depthwise/depthwise_kernel.h"
#include "cc/conv/cpu/epilogue_simd.h"
#include "cc/simd/memory.h"
#include "cc/simd/vec.h"

namespace tfops::simd {
inline namespace TFOPS_ISA_NAMESPACE {

// It is not for 32 registers, where the tiles of the general kernel are nearly twice as wide.
TFOPS_INLINE bool IsSmall(const conv::Slide& slide) {
  return kRegisters == 16 && slide.filter_taps == 3 && slide.turns == 1 &&
         slide.channels % kLanes<float> == 0 && (slide.pair_count == 2 || slide.pair_count == 3);
}

template <int kRows, conv::Activation kActivation>
[[gnu::noinline]] void CorrelateRows(const conv::Slide& slide, const float* filter,
                                     const float* biases, float* target) {
  using V = Vec<float>;
  constexpr int kTaps = 3;
  // So many columns of three rows stay in L1 while the channels take turns.
  constexpr int64_t kSegmentColumns = 16;
  const conv::Slide s = slide;
  const int64_t pitch = s.source_pitch;
  // The pixels whose windows meet no padding.
  const int64_t first_inner = s.margin > 0 ? CeilDiv(s.margin, s.stride) : 0;
  const int64_t end_inner =
      s.source_width + s.margin < kTaps ? 0 : (s.source_width + s.margin - kTaps) / s.stride + 1;
  const int64_t length = EvenPart(s.target_width, kSegmentColumns / s.stride);
  const int64_t vectors = s.channels / kLanes<float>;
  const int64_t source_share = s.stride * pitch / vectors;
  const int64_t target_share = s.target_pitch / vectors;
  for (int64_t first = 0; first < s.target_width; first += length) {
    const int64_t end = first + length < s.target_width ? first + length : s.target_width;
    // Each store prefetches a share of the next segment, so that it arrives in order of address.
    const float* source_ahead = s.pairs[kRows - 1].source + (end * s.stride + 1) * pitch;
    const int64_t other_row =
        s.stride > 1 ? s.pairs[kRows - 2].source - s.pairs[kRows - 1].source : 0;
    const float* target_ahead = target + end * s.target_pitch;
    for (int64_t channel = 0; channel < s.channels; channel += kLanes<float>) {
      V taps[kRows][kTaps];
      const float* rows[kRows];
      TFOPS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        rows[row] = s.pairs[row].source + channel;
        const float* from = filter + s.pairs[row].filter_row * kTaps * s.filter_pitch + channel;
        TFOPS_UNROLL
        for (int tap = 0; tap < kTaps; ++tap) taps[row][tap] = Load(from + tap * s.filter_pitch);
      }
      const V bias = biases != nullptr ? Load(biases + channel) : V{};
      float* to = target + first * s.target_pitch + channel;
      int64_t offset = (first * s.stride - s.margin) * pitch;
      const auto next_pixel = [&](Range inside) __attribute__((always_inline)) {
        V sum = bias;
        TFOPS_UNROLL
        for (int row = 0; row < kRows; ++row) {
          TFOPS_UNROLL
          for (int tap = 0; tap < kTaps; ++tap) {
            if (tap >= inside.begin && tap < inside.end)
              sum = Fma(Load(rows[row] + offset + tap * pitch), taps[row][tap], sum);
          }
        }
        Store(Activate<kActivation>(sum), to);
        offset += s.stride * pitch;
        to += s.target_pitch;
        PrefetchLine(source_ahead);
        if (other_row != 0) PrefetchLine(source_ahead + other_row);
        PrefetchLine(target_ahead);
        source_ahead += source_share;
        target_ahead += target_share;
      };
      int64_t pixel = first;
      for (; pixel < end && pixel < first_inner; ++pixel)
        next_pixel(Overlap(pixel * s.stride - s.margin, kTaps, s.source_width));
      for (const int64_t last = end < end_inner ? end : end_inner; pixel < last; ++pixel)
        next_pixel({0, kTaps});
      for (; pixel < end; ++pixel)
        next_pixel(Overlap(pixel * s.stride - s.margin, kTaps, s.source_width));
    }
  }
}

template <conv::Activation kActivation>
constexpr auto RowsKernel(int64_t rows) {
  return rows == 2 ? CorrelateRows<2, kActivation> : CorrelateRows<3, kActivation>;
}

TFOPS_INLINE void CorrelateSmall(const conv::Slide& slide, const float* filter,
                                 conv::Epilogue<float> epilogue, float* target) {
  using conv::Activation;
  const auto [bias, activation] = epilogue;
  switch (activation) {
    case Activation::kNone:
      return RowsKernel<Activation::kNone>(slide.pair_count)(slide, filter, bias, target);
    case Activation::kRelu:
      return RowsKernel<Activation::kRelu>(slide.pair_count)(slide, filter, bias, target);
    case Activation::kRelu6:
      return RowsKernel<Activation::kRelu6>(slide.pair_count)(slide, filter, bias, target);
  }
}

}  // namespace TFOPS_ISA_NAMESPACE
}  // namespace tfops::simd

#endif  // TFOPS_CC_CONV_CPU_DEPTHWISE_SMALL_FILTER_SIMD_H_
