// Depthwise convolution along one row of pixels, in float. A tile of pixels stays in registers
// while the filter slides over it, so each source vector is loaded once for all the taps of a
// filter row. Padding is skipped, never read, so the source can be the tensor itself.
//
// The same kernels serve groups of 2, 4, 8... channels that map to as many: lane i sums, for each
// `turn` below the group's size, source lane i ^ turn. Depthwise is the case of one turn.
#ifndef TFOPS_CC_CONV_CPU_DEPTHWISE_DEPTHWISE_KERNEL_H_
#define TFOPS_CC_CONV_CPU_DEPTHWISE_DEPTHWISE_KERNEL_H_

#include <cstdint>

#include "cc/conv/cpu/gemm/gemm_kernel.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

// Each size is a kernel of its own, so these stop where most networks do.
inline constexpr int kMostTurnedTaps = 3;
inline constexpr int kMostRowStride = 2;

// A row of the filter, and the row of the source that it meets.
struct RowPair {
  const float* source;
  int64_t filter_row;
};

// Channels are read to the end of their last vector. The filter, and its gradient, is
// [row][turn][tap][channel].
struct Slide {
  int64_t taps;
  int64_t stride;
  int64_t turns;
  int64_t channels;
  int64_t filter_pitch;  // From one tap to the next.
  int64_t filter_taps;   // In a whole row of the filter.

  const RowPair* pairs;
  int64_t pair_count;
  int64_t source_pitch;
  int64_t source_width;
  int64_t margin;  // The pixels of padding before the source; may be negative.
  int64_t target_pitch;
  int64_t target_width;
  bool accumulate = false;   // Starts from what the target holds, in place of the bias.
  bool from_memory = false;  // The tensors are too large to have stayed in a cache.
};

struct DepthwiseKernels {
  int64_t most_taps;  // A longer row of the filter is cut into several slides.
  int64_t most_turns;
  // Writes exactly the target's channels.
  void (*correlate)(const Slide& slide, const float* filter, Epilogue<float> epilogue,
                    float* target);
  // Adds the row's share to the filter gradient.
  void (*reduce)(const Slide& slide, const float* target, float* filter);

  template <simd::Isa>
  static const DepthwiseKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DEPTHWISE_DEPTHWISE_KERNEL_H_
