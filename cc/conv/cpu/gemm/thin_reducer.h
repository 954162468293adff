// The filter gradient of a 1 x 1 layer with few inputs or few outputs, on thin_kernel.h.
#ifndef TFOPS_CC_CONV_CPU_GEMM_THIN_REDUCER_H_
#define TFOPS_CC_CONV_CPU_GEMM_THIN_REDUCER_H_

#include <memory>

#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// Whether it is such a layer, as FlattenPointwise leaves it, with tensors that need no staging.
bool IsThin(const Problem& problem);

// For a thin layer: whether the product is faster with the inputs in the lanes of its vectors.
bool PrefersInputsInLanes(const Problem& problem, simd::Isa isa);

Result<std::unique_ptr<Plan>> PlanThin(const Problem& problem, const Machine& machine);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_THIN_REDUCER_H_
