#include "cc/conv/cpu/exchange.h"

#include <algorithm>
#include <utility>

#include "cc/base/integer.h"
#include "cc/conv/cpu/gemm/thin.h"
#include "cc/conv/cpu/methods.h"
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
        taps_(exchanged.taps()),
        bytes_(RoundUp(exchanged.result_elements(pass) * SizeOf(exchanged.dtype), kCacheLineBytes)),
        isa_(isa),
        plan_(std::move(plan)) {
    set_algorithm(plan_->algorithm());
  }

  int64_t workspace_bytes() const override { return bytes_ + plan_->workspace_bytes(); }

  void Run(const Operands& operands, std::byte* workspace, Executor& executor) const override {
    plan_->Run({operands.second, operands.first, workspace}, workspace + bytes_, executor);
    const int64_t tap_bytes = transposed_.rows * transposed_.columns * transposed_.element_bytes;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      layout::Convert(transposed_, workspace + (taps_ - 1 - tap) * tap_bytes,
                      static_cast<std::byte*>(operands.result) + tap * tap_bytes, isa_, executor);
    }
  }

 private:
  layout::Problem transposed_;  // For each tap.
  int64_t taps_;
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

// Each input meets the gradients of the outputs whose windows hold it. At a stride of 1 those form
// a window too, with its taps in reverse.
std::optional<Problem> WithGradientAsInput(Problem problem) {
  if (problem.groups != 1) return std::nullopt;
  std::swap(problem.group_inputs, problem.group_outputs);
  for (Axis& axis : problem.axes) {
    // An input that no window reads would meet padding, and must not count if it is a NaN.
    const bool reads_all = axis.Source(axis.output - 1, axis.filter - 1) >= axis.input - 1 &&
                           (axis.filter == 1 || axis.output >= axis.dilation);
    const int64_t pad_before = axis.span() - 1 - axis.pad_before;
    if (axis.stride != 1 || !reads_all || pad_before < 0) return std::nullopt;
    std::swap(axis.input, axis.output);
    axis.pad_before = pad_before;
  }
  return problem;
}

std::optional<Problem> ForFilterGradient(const Problem& problem, const Machine& machine) {
  constexpr Pass kPass = Pass::kFilterGradient;
  constexpr int64_t kLeastPixels = 2 * kKiB;     // To pay for transposing the result.
  constexpr int64_t kMostElements = 128 * kKiB;  // The result is kept beside a full workspace.
  const std::optional<Problem> exchanged = WithGradientAsInput(problem);
  if (!exchanged || problem.batch * problem.output_pixels() < kLeastPixels ||
      problem.filter_elements() > kMostElements)
    return std::nullopt;
  if (RunsThin(problem, kPass, machine))
    return PrefersInputsInLanes(problem, machine.isa) ? exchanged : std::nullopt;

  if (problem.group_inputs < kLeastThinChannels || problem.group_outputs >= kLeastThinChannels)
    return std::nullopt;
  // The sum then runs over the input's pixels, which may be many more. The margin is for Winograd,
  // which saves more on the problem as it was.
  const auto cost = [&](const Problem& either) {
    return *GemmCost(either, kPass, machine.isa, FilterUse::kOnce);
  };
  return 1.5 * cost(*exchanged) < cost(problem) ? exchanged : std::nullopt;
}

}  // namespace

std::optional<Problem> ExchangeOperands(const Problem& problem, Pass pass, Algorithm requested,
                                        const Machine& machine) {
  if (pass == Pass::kForward || machine.use.filter != FilterUse::kOnce || machine.use.accumulates)
    return std::nullopt;
  // Exchanged, every input meets every tap, if only over padding. Like Winograd's tiles, that
  // spreads a NaN further than it need go, which only "auto" may do.
  if (problem.taps() > 1 && requested != Algorithm::kAuto) return std::nullopt;
  return pass == Pass::kInputGradient ? ForInputGradient(problem)
                                      : ForFilterGradient(problem, machine);
}

std::unique_ptr<Plan> WithOriginalOperands(const Problem& exchanged, Pass pass, simd::Isa isa,
                                           std::unique_ptr<Plan> plan) {
  return std::make_unique<ExchangedPlan>(exchanged, pass, isa, std::move(plan));
}

}  // namespace tfops::conv
