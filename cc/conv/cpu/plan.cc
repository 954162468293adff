#include "cc/conv/cpu/plan.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "cc/base/integer.h"
#include "cc/conv/cpu/cropped_filter.h"
#include "cc/conv/cpu/exchange.h"
#include "cc/conv/cpu/methods.h"
#include "cc/conv/cpu/naive.h"
#include "cc/conv/cpu/reshape.h"
#include "cc/conv/phase.h"

namespace tfops::conv {
namespace {

class NaivePlan final : public Plan {
 public:
  NaivePlan(const Problem& problem, Pass pass) : problem_(problem), pass_(pass) {}

  int64_t workspace_bytes() const override { return 0; }
  void Run(const Operands& operands, std::byte*, Executor& executor) const override {
    RunNaive(problem_, pass_, operands, executor);
  }

 private:
  Problem problem_;
  Pass pass_;
};

constexpr int64_t kMostChannels = int64_t{1} << 24;

// These keep planning quick and its arithmetic in range.
Status CheckLimits(const Method& method, const Problem& problem, Pass pass) {
  constexpr int64_t kMostPhases = int64_t{1} << 14;
  if (method.plan != PlanScatter && CountPhases(problem, pass) > kMostPhases) {
    return Error("the strides multiply to more than ", kMostPhases);
  }
  if (std::max(problem.group_inputs, problem.group_outputs) > kMostChannels) {
    return Error("a group has more than ", kMostChannels, " channels");
  }
  return {};
}

Result<double> CostOf(const Method& method, const Problem& problem, Pass pass,
                      const Machine& machine) {
  TFOPS_RETURN_IF_ERROR(CheckLimits(method, problem, pass));
  if (machine.use.accumulates && method.plan != PlanGemm)
    return Error("it cannot add to its result");
  return method.cost(problem, pass, machine.isa, machine.use.filter);
}

// A sleeping thread takes tens of microseconds to wake, so each must have about that much to do.
// One that is awake starts within a microsecond or two.
Machine SizedFor(double cycles, Machine machine) {
  const double least_cycles = machine.use.threads_are_awake ? 6000 : 60000;
  machine.threads = static_cast<int>(std::clamp<double>(cycles / least_cycles, 1, machine.threads));
  return machine;
}

bool Allows(Algorithm requested, Algorithm algorithm) {
  if (requested == Algorithm::kDirect) return algorithm != Algorithm::kWinograd;
  return requested == Algorithm::kAuto || requested == algorithm;
}

// If every allowed method declines, the reason of the last to do so.
Result<std::unique_ptr<Plan>> PlanCheapest(const Problem& problem, Pass pass, Algorithm requested,
                                           const Machine& machine) {
  Status refusal;
  std::vector<std::pair<double, const Method*>> candidates;
  for (const Method& method : kMethods) {
    if (!Allows(requested, method.algorithm)) continue;
    const Result<double> cost = CostOf(method, problem, pass, machine);
    if (cost.ok()) candidates.emplace_back(*cost, &method);
    refusal = cost.status();
  }
  std::sort(candidates.begin(), candidates.end());
  for (const auto& [cost, method] : candidates) {
    Result<std::unique_ptr<Plan>> plan = method->plan(problem, pass, SizedFor(cost, machine));
    if (plan.ok()) {
      (*plan)->set_algorithm(method->algorithm);
      return plan;
    }
    refusal = plan.status();
  }
  return refusal;
}

Result<std::unique_ptr<Plan>> PlanEitherWay(const Problem& problem, Pass pass, Algorithm requested,
                                            const Machine& machine) {
  if (const auto exchanged = ExchangeOperands(problem, pass, requested, machine)) {
    Result<std::unique_ptr<Plan>> plan = PlanCheapest(*exchanged, pass, requested, machine);
    if (plan.ok()) return WithOriginalOperands(*exchanged, pass, machine.isa, *std::move(plan));
  }
  return PlanCheapest(problem, pass, requested, machine);
}

Result<std::unique_ptr<Plan>> PlanSimplified(const Problem& problem, Pass pass, Algorithm requested,
                                             const Machine& machine) {
  // These two are asked for because of the filter's shape, so it stays as it is.
  if (requested == Algorithm::kWinograd || requested == Algorithm::kDepthwise) {
    return PlanCheapest(FlattenPointwise(problem), pass, requested, machine);
  }
  const std::optional<CroppedFilter> cropped = CropFilter(problem);
  const Problem folded = FoldWindows(cropped ? cropped->problem : problem, kMostChannels);
  Result<std::unique_ptr<Plan>> plan = PlanEitherWay(
      StackImages(FlattenPointwise(StrideOverLoneWindows(folded, pass))), pass, requested, machine);
  if (!plan.ok() || !cropped) return plan;
  return WithWholeFilter(problem, pass, *cropped, *std::move(plan));
}

}  // namespace

int64_t WorkspaceLimit(const Problem& problem, int threads) {
  return threads * 8 * kMiB + 5 * problem.filter_elements() * kSizeOf<float>;
}

Result<std::unique_ptr<Plan>> MakePlan(const Problem& problem, Pass pass, Algorithm requested,
                                       const Machine& machine) {
  // An empty problem has nothing to sum, whatever was requested.
  if (requested != Algorithm::kNaive && problem.input_elements() > 0 &&
      problem.output_elements() > 0) {
    Result<std::unique_ptr<Plan>> plan = PlanSimplified(problem, pass, requested, machine);
    if (plan.ok()) return plan;
    if (requested != Algorithm::kAuto && requested != Algorithm::kDirect) {
      return Error("algorithm '", Name(requested),
                   "' cannot serve this convolution: ", plan.status().message());
    }
  }
  return std::unique_ptr<Plan>(std::make_unique<NaivePlan>(problem, pass));
}

}  // namespace tfops::conv
