// Winograd's minimal filtering for small filters at stride 1 (see winograd_kernel.h).
#include <memory>

#include "cc/conv/cpu/driver/plan_with.h"
#include "cc/conv/cpu/methods.h"
#include "cc/conv/cpu/winograd/winograd_choice.h"
#include "cc/conv/cpu/winograd/winograd_correlator.h"
#include "cc/conv/cpu/winograd/winograd_reducer.h"

namespace tfops::conv {

Result<std::unique_ptr<Plan>> PlanWinograd(const Problem& problem, Pass pass,
                                           const Machine& machine) {
  return PlanWith<WinogradCorrelator, WinogradReducer>(
      problem, pass, machine,
      ChooseWinogradVariant(problem, pass, machine.isa, machine.use.filter)->variant);
}

}  // namespace tfops::conv
