// How the depthwise kernels fetch their next tile while they walk the channels of this one.
#ifndef TFOPS_CC_CONV_CPU_DEPTHWISE_PREFETCH_SIMD_H_
#define TFOPS_CC_CONV_CPU_DEPTHWISE_PREFETCH_SIMD_H_

#include "cc/simd/memory.h"
#include "cc/simd/vec.h"

namespace tfops::simd {
inline namespace TFOPS_ISA_NAMESPACE {

// Fetches a line for each of `count` pixels; the calls for all channels together cover them. Pixels
// that lie end to end go in order of address, which memory serves faster than a channel at a time.
TFOPS_INLINE void PrefetchShare(const float* first, int64_t count, int64_t pitch, int64_t channel,
                                int64_t channels) {
  if (pitch == channels) {
    PrefetchColumn(first + channel * count, kLineFloats, count);
  } else {
    PrefetchColumn(first + channel, pitch, count);
  }
}

}  // namespace TFOPS_ISA_NAMESPACE
}  // namespace tfops::simd

#endif  // TFOPS_CC_CONV_CPU_DEPTHWISE_PREFETCH_SIMD_H_
