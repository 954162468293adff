#include "cc/conv/cpu/convolve.h"

#include "cc/conv/cpu/plan_cache.h"
#include "cc/conv/cpu/winograd/designed_filter.h"
#include "cc/simd/memory.h"

namespace tfops::conv {

Result<Algorithm> Convolve(const Problem& problem, Pass pass, Algorithm requested,
                           const Operands& operands, simd::Isa isa, Host& host) {
  // Room for all passes of several large networks. It is never destroyed, since a host's threads
  // may still be at work when the process exits.
  static PlanCache& plans = *new PlanCache(4096);
  const Machine machine = {isa, host.threads()};
  auto plan = plans.Get(problem, pass, requested, machine);
  TFOPS_RETURN_IF_ERROR(plan.status());
  if (requested == Algorithm::kAuto && pass != Pass::kFilterGradient &&
      NeedsDirectSum((*plan)->algorithm(), problem, operands.second)) {
    plan = plans.Get(problem, pass, Algorithm::kDirect, machine);
  }
  const Result<std::byte*> workspace = host.Workspace((*plan)->workspace_bytes());
  TFOPS_RETURN_IF_ERROR(workspace.status());
  simd::PreferHugePages(operands.result, problem.result_elements(pass) * SizeOf(problem.dtype));
  (*plan)->Run(operands, *workspace, host);
  return (*plan)->algorithm();
}

}  // namespace tfops::conv
