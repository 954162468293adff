// The size of a strip, which the dense and the sparse products of the filter gradient share.
#ifndef TFOPS_CC_CONV_CPU_GEMM_STRIP_SIMD_H_
#define TFOPS_CC_CONV_CPU_GEMM_STRIP_SIMD_H_

#include <cstdint>

#include "cc/base/integer.h"
#include "cc/simd/vec.h"

namespace tfops::simd {
inline namespace TFOPS_ISA_NAMESPACE {

inline constexpr int64_t kWidth = kLanes<float>;

// A panel of B then takes at most 24 KiB of L1, and the strips of A pass through the rest.
inline constexpr int64_t kMostDepth = kVectorBytes == 64 ? 128 : 208;
// With a line between them, the strips that a term is packed into fall in different cache sets.
inline constexpr int64_t kStripPitch = kMostDepth * kWidth + kLineFloats;

}  // namespace TFOPS_ISA_NAMESPACE
}  // namespace tfops::simd

#endif  // TFOPS_CC_CONV_CPU_GEMM_STRIP_SIMD_H_
