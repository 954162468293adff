// The forward pass of a 1 x 1 layer with few pixels and very many inputs, as in a classifier's
// head.
//
// Packing its filter would take longer than the sum. But with the input transposed, it is the
// filter gradient of a thin layer whose pixels are these inputs. That reads the filter where it
// lies, and shares the one long sum out among the threads.
#ifndef TFOPS_CC_CONV_CPU_GEMM_DEEP_H_
#define TFOPS_CC_CONV_CPU_GEMM_DEEP_H_

#include <memory>

#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// Takes a problem as FlattenPointwise leaves it.
bool RunsDeep(const Problem& problem, Pass pass, const Machine& machine);

Result<std::unique_ptr<Plan>> PlanDeep(const Problem& problem, const Machine& machine);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_DEEP_H_
