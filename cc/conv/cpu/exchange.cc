#include "cc/conv/cpu/exchange.h"

#include <algorithm>
#include <utility>

#include "cc/base/integer.h"
#include "cc/conv/cpu/gemm/thin.h"
#include "cc/layout/convert.h"

namespace tfops::conv {
namespace {

// The transposed result lies at the start of the workspace.
class ExchangedPlan final : public Plan {
 public:
  ExchangedPlan(const Problem& exchanged, Pass pass, simd::Isa isa, std::unique_ptr<Plan> plan)
      : transposed_(pass == Pass::kInputGradient
                        ? layout::Problem{1, exchanged.input_pixels(), exchanged.group_inputs,
                                          SizeOf(exchanged.dtype)}
                        : layout::Problem{1, exchanged.group_inputs, exchanged.group_outputs,
                                          SizeOf(exchanged.dtype)}),
        bytes_(RoundUp(exchanged.result_elements(pass) * SizeOf(exchanged.dtype), kCacheLineBytes)),
        isa_(isa),
        plan_(std::move(plan)) {
    set_algorithm(plan_->algorithm());
  }

  int64_t workspace_bytes() const override { return bytes_ + plan_->workspace_bytes(); }

  void Run(const Operands& operands, std::byte* workspace, Executor& executor) const override {
    plan_->Run({operands.second, operands.first, workspace}, workspace + bytes_, executor);
    layout::Convert(transposed_, workspace, operands.result, isa_, executor);
  }

 private:
  layout::Problem transposed_;
  int64_t bytes_;
  simd::Isa isa_;
  std::unique_ptr<Plan> plan_;
};

std::optional<Problem> ForInputGradient(const Problem& problem) {
  // With more pixels the sum takes much longer than the packing, and a smaller filter is transposed
  // within the caches.
  constexpr int64_t kMostPixels = 256;
  constexpr int64_t kLeastElements = 128 * kKiB;
  const int64_t pixels = problem.batch * problem.input_pixels();
  // Pixels become the product's columns, and past a point its part-filled panel costs more than the
  // packing.
  if (2 * pixels > kMostPixels && pixels % 32 != 0) return std::nullopt;
  // Each tensor that is transposed instead is at most half as large as the filter. So both fit
  // within the workspace limit, which grows with the filter.
  const bool is_smaller = 2 * pixels <= std::min(problem.group_inputs, problem.group_outputs);
  if (!problem.IsPointwise() || problem.input_pixels() != problem.output_pixels() ||
      problem.groups != 1 || problem.layout != Layout::kChannelsLast || pixels > kMostPixels ||
      problem.filter_elements() < kLeastElements || !is_smaller) {
    return std::nullopt;
  }
  Problem exchanged = problem;
  exchanged.batch = 1;
  exchanged.group_inputs = pixels;
  exchanged.axes = {Axis{}, Axis{}, Axis{problem.group_inputs, 1, problem.group_inputs}};
  return exchanged;
}

std::optional<Problem> ForFilterGradient(Problem problem, const Machine& machine) {
  constexpr int64_t kLeastPixels = 2 * kKiB;  // To pay for transposing the result.
  if (!RunsThin(problem, Pass::kFilterGradient, machine) || problem.input_pixels() < kLeastPixels ||
      !PrefersInputsInLanes(problem, machine.isa)) {
    return std::nullopt;
  }
  std::swap(problem.group_inputs, problem.group_outputs);
  return problem;
}

}  // namespace

std::optional<Problem> ExchangeOperands(const Problem& problem, Pass pass, const Machine& machine) {
  if (pass == Pass::kForward || machine.use.filter != FilterUse::kOnce || machine.use.accumulates)
    return std::nullopt;
  return pass == Pass::kInputGradient ? ForInputGradient(problem)
                                      : ForFilterGradient(problem, machine);
}

std::unique_ptr<Plan> WithOriginalOperands(const Problem& exchanged, Pass pass, simd::Isa isa,
                                           std::unique_ptr<Plan> plan) {
  return std::make_unique<ExchangedPlan>(exchanged, pass, isa, std::move(plan));
}

}  // namespace tfops::conv
