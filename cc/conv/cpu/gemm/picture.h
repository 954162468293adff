// A network's usual first layer, and the input gradient of a last one that makes a picture, on
// picture_kernel.h.
#ifndef TFOPS_CC_CONV_CPU_GEMM_PICTURE_H_
#define TFOPS_CC_CONV_CPU_GEMM_PICTURE_H_

#include <memory>

#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// Whether the pass reads a picture, in a way that the kernel takes.
bool RunsOnPicture(const Problem& problem, Pass pass, const Machine& machine);

Result<std::unique_ptr<Plan>> PlanPicture(const Problem& problem, Pass pass,
                                          const Machine& machine);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_PICTURE_H_
