// Winograd's rounding is harmless under a learned filter. A designed one, such as a mask, a counter
// or a blur, is often relied on for exact zeros, counts or signs, which only a direct sum gives.
#ifndef TFOPS_CC_CONV_CPU_WINOGRAD_DESIGNED_FILTER_H_
#define TFOPS_CC_CONV_CPU_WINOGRAD_DESIGNED_FILTER_H_

#include "cc/conv/algorithm.h"
#include "cc/conv/problem.h"

namespace tfops::conv {

// Whether a tap is zero throughout, or the weights all have one sign, or all are small integers.
// A learned filter fails each test within its first few weights.
bool LooksDesigned(const Problem& problem, const void* filter);

// Whether a direct sum should replace the algorithm that "auto" has `chosen`.
inline bool NeedsDirectSum(Algorithm chosen, const Problem& problem, const void* filter) {
  return chosen == Algorithm::kWinograd && LooksDesigned(problem, filter);
}

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_WINOGRAD_DESIGNED_FILTER_H_
