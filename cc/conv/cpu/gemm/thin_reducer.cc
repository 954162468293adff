#include "cc/conv/cpu/gemm/thin_reducer.h"

#include <algorithm>
#include <utility>

#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/driver/reduction_plan.h"
#include "cc/conv/cpu/gemm/thin_kernel.h"

namespace tfops::conv {
namespace {

class ThinReducer final : public Reducer<float> {
 public:
  ThinReducer(const Problem& problem, simd::Isa isa)
      : kernels_(simd::KernelsFor<ThinKernels>(isa)),
        whole_{1, problem.group_inputs, problem.group_outputs},
        pitch_(RoundUp(whole_.targets, kernels_.vector_lanes)) {}

  ReductionBlocking blocking() const override {
    ReductionBlocking blocking;
    blocking.granule = {1, 1, kThinDepthUnit};
    blocking.pixels = 2 * kThinDepthUnit;  // Enough to pay for setting a bundle up.
    // The product prefetches whole pixels, so blocks shrink only for threads that have no split.
    blocking.block = whole_;
    blocking.unit = {1, kStagingSlack, whole_.targets};
    blocking.tasks_per_thread = 1;
    blocking.staging = Staging::kClipped;
    return blocking;
  }

  int64_t ScratchBytes(const Bundles&, const BlockSize& most) const override {
    return most.sources * pitch_ * kSizeOf<float>;
  }

  void Accumulate(const ReductionTask& task, const BoxPatches<const float>& boxes,
                  bool first) const override {
    const int64_t rows = task.block.sources.size();
    if (first) std::fill_n(Sums(task), rows * pitch_, 0.0f);
    for (const BoxPatch<const float>& box : boxes) {
      kernels_.multiply({rows, pitch_ / kernels_.vector_lanes, box.target.size[2], box.source.data,
                         box.source.pitch[2], box.target.data, box.target.pitch[2], Sums(task),
                         pitch_});
    }
  }

  void WriteSums(const ReductionTask& task, const FilterWriter<float>& filter) const override {
    filter.Write(Sums(task), pitch_, 0, 0, task.block.sources, task.block.targets);
  }

 private:
  static float* Sums(const ReductionTask& task) { return reinterpret_cast<float*>(task.scratch); }

  const ThinKernels& kernels_;
  BlockSize whole_;
  int64_t pitch_;  // Of the sums.
};

}  // namespace

bool IsThin(const Problem& problem) {
  // With fewer channels than the widest vector has, other methods fill their lanes better. With
  // more than these, strips pay.
  constexpr int64_t kLeastChannels = 16;
  constexpr int64_t kMostChannels = 96;
  // Every slice reads and writes all the sums, which must stay in L2 beside it.
  constexpr int64_t kMostSums = 64 * kKiB;
  const int64_t few = std::min(problem.group_inputs, problem.group_outputs);
  const int64_t pixels = problem.axes[2].output;
  return problem.dtype == DType::kFloat32 && problem.layout == Layout::kChannelsLast &&
         problem.groups == 1 && problem.IsPointwise() &&
         problem.batch * problem.input_pixels() == pixels && pixels >= kThinDepthUnit &&
         few >= kLeastChannels && few <= kMostChannels && problem.filter_elements() <= kMostSums;
}

bool PrefersInputsInLanes(const Problem& problem, simd::Isa isa) {
  // In a tie, the narrower operand should be the one that every tile reads again.
  const auto cost = [lanes = VectorLanes(problem, isa)](int64_t rows, int64_t columns) {
    const int64_t vectors = CeilDiv(columns, lanes);
    return std::pair(Times(rows, vectors) * ProductCycles(kThinDepthUnit, vectors), columns);
  };
  return cost(problem.group_outputs, problem.group_inputs) <
         cost(problem.group_inputs, problem.group_outputs);
}

Result<std::unique_ptr<Plan>> PlanThin(const Problem& problem, const Machine& machine) {
  return MakeReductionPlan<float>(problem, machine,
                                  std::make_unique<ThinReducer>(problem, machine.isa));
}

}  // namespace tfops::conv
