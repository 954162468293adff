// The three passes of a 1 x 1 layer with few inputs or few outputs, on thin_kernel.h.
#ifndef TFOPS_CC_CONV_CPU_GEMM_THIN_H_
#define TFOPS_CC_CONV_CPU_GEMM_THIN_H_

#include <memory>

#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// With fewer channels than the widest vector has, a thin filter gradient would leave lanes idle.
inline constexpr int64_t kLeastThinChannels = 16;

// Whether the tensors are float32 matrices as they lie, with a row for each pixel.
bool IsPlainProduct(const Problem& problem);

// Whether a plan will run by itself, on a filter that nobody keeps packed.
bool IsLone(const Use& use);

// Whether the layer is such a one, and these kernels are the faster for the pass. They take a
// problem as FlattenPointwise leaves it, in float32 and channels last.
bool RunsThin(const Problem& problem, Pass pass, const Machine& machine);

// For a thin layer: whether the filter gradient is faster with the inputs in the lanes of its
// vectors.
bool PrefersInputsInLanes(const Problem& problem, simd::Isa isa);

Result<std::unique_ptr<Plan>> PlanThin(const Problem& problem, Pass pass, const Machine& machine);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_THIN_H_
