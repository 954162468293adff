#include "cc/conv/cpu/gemm/thin.h"

#include <algorithm>
#include <utility>

#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/driver/correlation_plan.h"
#include "cc/conv/cpu/driver/reduction_plan.h"
#include "cc/conv/cpu/gemm/gemm_choice.h"
#include "cc/conv/cpu/gemm/thin_kernel.h"

namespace tfops::conv {
namespace {

class ThinCorrelator final : public Correlator<float> {
 public:
  ThinCorrelator(const Problem& problem, Pass pass, simd::Isa isa)
      : kernels_(simd::KernelsFor<ThinKernels>(isa)),
        channels_(problem, pass),
        panel_(Panel(simd::KernelsFor<GemmKernels<float>>(isa), channels_.targets)) {}

  CorrelationBlocking blocking() const override {
    CorrelationBlocking blocking;
    blocking.granule = {1, 1, kThinRowUnit};
    // Nothing has to stay in a cache, so a bundle need only pay for setting it up.
    blocking.pixels = 32 * kThinRowUnit;
    blocking.least_pixels = 2 * kThinRowUnit;
    blocking.groups = 1;
    blocking.targets = RoundUp(channels_.targets, kernels_.vector_lanes);
    blocking.staging = Staging::kClipped;
    return blocking;
  }

  // The one piece is the whole filter, as [panel][source][column].
  int64_t Slices(const Phase&) const override { return 1; }
  int64_t PieceElements(const Phase&) const override {
    return channels_.sources * RoundUp(channels_.targets, kernels_.vector_lanes);
  }
  void Pack(const FilterReader<float>& filter, const Phase&, Range, Range targets, int64_t,
            float* piece) const override {
    for (int64_t column = 0; column < targets.end; column += panel_) {
      const Range panel = {column, std::min(column + panel_, targets.end)};
      filter.Read(0, 0, {0, channels_.sources}, panel, piece + column * channels_.sources,
                  RoundUp(panel.size(), kernels_.vector_lanes));
    }
  }

  int64_t ScratchBytes(const Bundles&) const override { return 0; }

  void Correlate(const CorrelationTask<float>& task) const override {
    const float* filter = task.filter(task.block.targets, 0);
    for (const BoxPatch<float>& box : task.boxes) {
      kernels_.multiply({box.target.size[2], channels_.targets, channels_.sources, box.source.data,
                         box.source.pitch[2], filter, panel_, box.target.data, box.target.pitch[2],
                         task.epilogue});
    }
  }

 private:
  // With 16 registers the widest panel has tiles of 4 rows and not 6, which leaves enough integer
  // registers for the prefetching. But four vectors are better as 2 + 2 than as 3 + 1.
  static int64_t Panel(const GemmKernels<float>& kernels, int64_t columns) {
    return ChoosePanelWidth(kernels, columns, columns > 4 * kernels.vector_lanes);
  }

  const ThinKernels& kernels_;
  Channels channels_;
  int64_t panel_;
};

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
    // The product prefetches whole pixels, so a block has all channels unless there are fewer
    // splits than threads.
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
      kernels_.reduce({rows, pitch_ / kernels_.vector_lanes, box.target.size[2], box.source.data,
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

bool IsPlainProduct(const Problem& problem) {
  return problem.dtype == DType::kFloat32 && problem.layout == Layout::kChannelsLast &&
         problem.groups == 1 && problem.IsPointwise() &&
         problem.batch * problem.input_pixels() == problem.axes[2].output;
}

bool IsLone(const Use& use) {
  return use.filter == FilterUse::kOnce && !use.input_port && !use.result_port && !use.accumulates;
}

bool RunsThin(const Problem& problem, Pass pass, const Machine& machine) {
  const int64_t pixels = problem.axes[2].output;
  // The filter, or the sums of its gradient, must stay in L2.
  constexpr int64_t kMostWeights = 64 * kKiB;
  const int64_t few = std::min(problem.group_inputs, problem.group_outputs);
  if (!IsPlainProduct(problem) || problem.filter_elements() > kMostWeights) return false;

  constexpr int64_t kMostUnpackedChannels = 96;  // With more, strips pay for their packing.
  if (pass == Pass::kFilterGradient)
    return few >= kLeastThinChannels && few <= kMostUnpackedChannels && pixels >= kThinDepthUnit;

  // One thread packs the whole filter while the others wait, which takes many pixels to pay for.
  constexpr int64_t kLeastPixels = 2 * kKiB;
  // A kept filter may be shared with problems that are not thin.
  if (!IsLone(machine.use) || pixels < kLeastPixels) return false;

  const int64_t lanes = VectorLanes(problem, machine.isa);
  const Channels channels(problem, pass);
  // Packed, each source takes a whole vector.
  if (channels.sources * lanes > kMostWeights) return false;
  // If one side has so few vectors, the product waits for memory unless prefetches are paced.
  if (few <= 4 * lanes) return true;
  // Up to 12 vectors of targets, that pacing still gains about 5%. But the sparse product,
  // which a forward pass behind a relu may take, gains more.
  return channels.targets <= 12 * lanes &&
         (pass == Pass::kInputGradient ||
          SparseBelow(problem, machine.isa, pixels, channels.sources, channels.targets) == 0);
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

Result<std::unique_ptr<Plan>> PlanThin(const Problem& problem, Pass pass, const Machine& machine) {
  if (pass == Pass::kFilterGradient) {
    return MakeReductionPlan<float>(problem, machine,
                                    std::make_unique<ThinReducer>(problem, machine.isa));
  }
  return MakeCorrelationPlan<float>(problem, pass, machine,
                                    std::make_unique<ThinCorrelator>(problem, pass, machine.isa));
}

}  // namespace tfops::conv
