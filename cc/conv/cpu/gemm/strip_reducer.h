// The filter gradient of wide layers: gemm_reducer.h's product, on the operands of strip_kernel.h.
#ifndef TFOPS_CC_CONV_CPU_GEMM_STRIP_REDUCER_H_
#define TFOPS_CC_CONV_CPU_GEMM_STRIP_REDUCER_H_

#include <memory>

#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// Whether the layer has the channels to fill strips, and to pay for packing them.
bool PacksStrips(const Problem& problem, simd::Isa isa);

Result<std::unique_ptr<Plan>> PlanStrips(const Problem& problem, const Machine& machine);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_STRIP_REDUCER_H_
