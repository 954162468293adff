// The commonest depthwise filter, 3 x 3 at a stride of 1, in float. It does so little arithmetic
// that the row kernels of depthwise_kernel.h wait on the level 2 cache, from which they read each
// source row three times. These take a band of two target rows at once, and so read it twice.
//
// Forward sums have the order that the row kernels give them, so either may compute any box.
#ifndef TFOPS_CC_CONV_CPU_DEPTHWISE_BAND_KERNEL_H_
#define TFOPS_CC_CONV_CPU_DEPTHWISE_BAND_KERNEL_H_

#include <cstdint>

#include "cc/conv/epilogue.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

inline constexpr int kBandTaps = 3;
inline constexpr int kBandRows = 2;

// One axis of a plane.
struct BandAxis {
  int64_t source_size, source_pitch;
  int64_t target_size, target_pitch;
  int64_t margin;  // The pixels of padding before the source.
};

// Every target column meets the source. The filter, and its gradient, is [tap][channel].
struct BandedPlane {
  const float* source;
  BandAxis rows, columns;
  int64_t channels;
  int64_t filter_pitch;
  bool from_memory;  // The tensors are too large to have stayed in a cache.
};

struct BandKernels {
  int64_t least_channels;  // For `correlate` alone.
  // Reads and writes exactly the plane's channels.
  void (*correlate)(const BandedPlane& plane, const float* filter, Epilogue<float> epilogue,
                    float* target);
  // Adds the plane's share to the filter gradient. Channels are read to the end of their last
  // vector.
  void (*reduce)(const BandedPlane& plane, const float* target, float* filter);

  template <simd::Isa>
  static const BandKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DEPTHWISE_BAND_KERNEL_H_
