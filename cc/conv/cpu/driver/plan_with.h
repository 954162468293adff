// Puts a method's two halves under their drivers, in the problem's type of arithmetic.
#ifndef TFOPS_CC_CONV_CPU_DRIVER_PLAN_WITH_H_
#define TFOPS_CC_CONV_CPU_DRIVER_PLAN_WITH_H_

#include <memory>

#include "cc/conv/cpu/driver/correlation_plan.h"
#include "cc/conv/cpu/driver/reduction_plan.h"

namespace tfops::conv {

template <template <typename> class AnyCorrelator, template <typename> class AnyReducer,
          typename... Extra>
Result<std::unique_ptr<Plan>> PlanWith(const Problem& problem, Pass pass, const Machine& machine,
                                       const Extra&... extra) {
  const auto plan = [&](auto zero) {
    using T = decltype(zero);
    if (pass == Pass::kFilterGradient) {
      return MakeReductionPlan<T>(problem, machine,
                                  std::make_unique<AnyReducer<T>>(problem, machine, extra...));
    }
    return MakeCorrelationPlan<T>(
        problem, pass, machine,
        std::make_unique<AnyCorrelator<T>>(problem, pass, machine, extra...));
  };
  return problem.dtype == DType::kFloat64 ? plan(double{}) : plan(float{});
}

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_PLAN_WITH_H_
