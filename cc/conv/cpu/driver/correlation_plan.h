// The driver of the forward pass and the input gradient.
//
// For each task of a CorrelationCut, it stages the sources, hands them to the method's Correlator,
// and writes the targets back. Tasks share no target.
#ifndef TFOPS_CC_CONV_CPU_DRIVER_CORRELATION_PLAN_H_
#define TFOPS_CC_CONV_CPU_DRIVER_CORRELATION_PLAN_H_

#include <memory>
#include <optional>
#include <vector>

#include "cc/conv/cpu/driver/correlator.h"
#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// If there are any, they take the place of the problem's phases.
using Zones = std::optional<std::vector<Phase>>;

// Fails if even the smallest task would pass the workspace limit.
template <typename T>
Result<std::unique_ptr<Plan>> MakeCorrelationPlan(const Problem& problem, Pass pass,
                                                  const Machine& machine,
                                                  std::unique_ptr<Correlator<T>> correlator,
                                                  Zones zones = {});

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_CORRELATION_PLAN_H_
