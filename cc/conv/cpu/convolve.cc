#include "cc/conv/cpu/convolve.h"

#include "cc/conv/cpu/plan_cache.h"
#include "cc/conv/cpu/winograd/designed_filter.h"
#include "cc/simd/memory.h"

namespace tfops::conv {
namespace {

// Room for all passes of several large networks. It is never destroyed, since a host's threads may
// still be at work when the process exits.
PlanCache& Plans() {
  static PlanCache& plans = *new PlanCache(4096);
  return plans;
}

Machine MachineOf(const Host& host, simd::Isa isa) {
  Machine machine = {isa, host.threads()};
  machine.use.threads_are_awake = host.threads_are_awake();
  return machine;
}

Status RunOn(Host& host, const Plan& plan, const Operands& operands) {
  const Result<std::byte*> workspace = host.Workspace(plan.workspace_bytes());
  if (workspace.ok()) plan.Run(operands, *workspace, host);
  return workspace.status();
}

}  // namespace

Result<Algorithm> Convolve(const Problem& problem, Pass pass, Algorithm requested,
                           const Operands& operands, simd::Isa isa, Host& host) {
  const Machine machine = MachineOf(host, isa);
  auto plan = Plans().Get(problem, pass, requested, machine);
  TFOPS_RETURN_IF_ERROR(plan.status());
  if (requested == Algorithm::kAuto && pass != Pass::kFilterGradient &&
      NeedsDirectSum((*plan)->algorithm(), problem, operands.second)) {
    plan = Plans().Get(problem, pass, Algorithm::kDirect, machine);
  }
  simd::PreferHugePages(operands.result, problem.result_elements(pass) * SizeOf(problem.dtype));
  TFOPS_RETURN_IF_ERROR(RunOn(host, **plan, operands));
  return (*plan)->algorithm();
}

Status AddInputGradient(const Problem& problem, const Operands& operands, simd::Isa isa,
                        Host& host) {
  // An empty problem gets the naive plan, which would clear the result.
  if (problem.input_elements() == 0 || problem.output_elements() == 0) return {};
  Machine machine = MachineOf(host, isa);
  machine.use.accumulates = true;
  const auto plan = Plans().Get(problem, Pass::kInputGradient, Algorithm::kGemm, machine);
  return plan.ok() ? RunOn(host, **plan, operands) : plan.status();
}

}  // namespace tfops::conv
