// The fast ways to compute a pass, as the planner sees them. A caller asks for an algorithm, which
// has one or more *methods*. Each takes a problem that is not empty.
#ifndef TFOPS_CC_CONV_CPU_METHODS_H_
#define TFOPS_CC_CONV_CPU_METHODS_H_

#include <array>
#include <memory>

#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// An estimate of one core's cycles, at two vector multiply-adds a cycle; or why the method
// declines.
using CostFunction = Result<double>(const Problem& problem, Pass pass, simd::Isa isa,
                                    FilterUse use);
// Takes only a problem that has a cost, and fails if no cut of it fits the workspace limit.
using PlanFunction = Result<std::unique_ptr<Plan>>(const Problem& problem, Pass pass,
                                                   const Machine& machine);

CostFunction GemmCost, ZonedCost, ScatterCost, DotCost, NarrowCost, DepthwiseCost, LanewiseCost,
    WinogradCost;
PlanFunction PlanGemm, PlanZoned, PlanScatter, PlanDot, PlanDepthwise, PlanLanewise, PlanWinograd;

struct Method {
  const char* name;
  Algorithm algorithm;
  CostFunction* cost;
  PlanFunction* plan;
};

// The earlier one wins a tie.
inline constexpr std::array kMethods = {
    Method{"gemm", Algorithm::kGemm, GemmCost, PlanGemm},
    Method{"zoned", Algorithm::kGemm, ZonedCost, PlanZoned},
    Method{"scatter", Algorithm::kGemm, ScatterCost, PlanScatter},
    Method{"dot", Algorithm::kGemm, DotCost, PlanDot},
    Method{"narrow", Algorithm::kGemm, NarrowCost, PlanLanewise},
    Method{"depthwise", Algorithm::kDepthwise, DepthwiseCost, PlanDepthwise},
    Method{"lanewise", Algorithm::kDepthwise, LanewiseCost, PlanLanewise},
    Method{"winograd", Algorithm::kWinograd, WinogradCost, PlanWinograd},
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_METHODS_H_
