#include "cc/conv/cpu/gemm/deep.h"

#include <algorithm>
#include <utility>

#include "cc/base/integer.h"
#include "cc/conv/cpu/gemm/thin.h"
#include "cc/layout/convert.h"

namespace tfops::conv {
namespace {

// The transposed input lies at the start of the workspace.
class DeepPlan final : public Plan {
 public:
  DeepPlan(const Problem& problem, simd::Isa isa, std::unique_ptr<Plan> thin)
      : problem_(problem),
        bytes_(RoundUp(problem.input_elements() * kSizeOf<float>, kCacheLineBytes)),
        isa_(isa),
        thin_(std::move(thin)) {}

  int64_t workspace_bytes() const override { return bytes_ + thin_->workspace_bytes(); }

  void Run(const Operands& operands, std::byte* workspace, Executor& executor) const override {
    const int64_t pixels = problem_.batch * problem_.input_pixels();
    layout::Convert({1, pixels, problem_.group_inputs, kSizeOf<float>}, operands.first, workspace,
                    isa_, executor);
    thin_->Run({workspace, operands.second, operands.result}, workspace + bytes_, executor);

    const auto [bias, activation] = operands.epilogue.As<float>();
    if (bias == nullptr && activation == Activation::kNone) return;
    auto* sum = static_cast<float*>(operands.result);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      for (int64_t channel = 0; channel < problem_.group_outputs; ++channel, ++sum)
        *sum = Activate(activation, bias != nullptr ? *sum + bias[channel] : *sum);
    }
  }

 private:
  Problem problem_;
  int64_t bytes_;
  simd::Isa isa_;
  std::unique_ptr<Plan> thin_;
};

}  // namespace

bool RunsDeep(const Problem& problem, Pass pass, const Machine& machine) {
  // With more pixels, or more results, the filter's packing pays.
  constexpr int64_t kMostPixels = 64;
  constexpr int64_t kMostResults = 16 * kKiB;
  constexpr int64_t kLeastInputs = 2 * kKiB;  // Two splits.
  // A longer row of the filter would leave no room in L2 for the slice that is being prefetched.
  constexpr int64_t kMostOutputs = kKiB;
  const int64_t pixels = problem.batch * problem.input_pixels();
  // The transposed input is no larger than the filter, and so within the workspace limit.
  const int64_t least_outputs = std::max(pixels, kLeastThinChannels);
  return pass == Pass::kForward && IsPlainProduct(problem) && IsLone(machine.use) &&
         pixels <= kMostPixels && problem.output_elements() <= kMostResults &&
         problem.group_inputs >= kLeastInputs && problem.group_outputs >= least_outputs &&
         problem.group_outputs <= kMostOutputs;
}

Result<std::unique_ptr<Plan>> PlanDeep(const Problem& problem, const Machine& machine) {
  Problem thin = problem;
  thin.batch = 1;
  thin.group_inputs = problem.batch * problem.input_pixels();
  thin.axes = {Axis{}, Axis{}, Axis{problem.group_inputs, 1, problem.group_inputs}};
  Result<std::unique_ptr<Plan>> plan = PlanThin(thin, Pass::kFilterGradient, machine);
  TFOPS_RETURN_IF_ERROR(plan.status());
  return std::unique_ptr<Plan>(std::make_unique<DeepPlan>(problem, machine.isa, *std::move(plan)));
}

}  // namespace tfops::conv
