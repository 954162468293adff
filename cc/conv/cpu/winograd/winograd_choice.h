// Larger Winograd tiles save more work and amplify rounding more. This picks the cheapest tile that
// keeps the promised error bound.
#ifndef TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_CHOICE_H_
#define TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_CHOICE_H_

#include <cstdint>

#include "cc/base/status.h"
#include "cc/conv/cpu/plan.h"
#include "cc/conv/problem.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

// The tiles in a bundle of the filter gradient.
inline constexpr int64_t kReductionTiles = 64;
// The source channels that one product sums, where the filter is a single row or column.
inline constexpr int64_t kStraightSliceSources = 128;

struct WinogradChoice {
  int variant;  // Of WinogradKernels.
  double cost;
};

// Fails, and says why, if no tile serves the problem.
Result<WinogradChoice> ChooseWinogradVariant(const Problem& problem, Pass pass, simd::Isa isa,
                                             FilterUse use);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_CHOICE_H_
