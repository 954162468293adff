#include "cc/conv/cpu/driver/reduction_plan.h"

#include <algorithm>
#include <utility>

#include "cc/base/workspace.h"

namespace tfops::conv {
namespace {

constexpr int64_t kMostSplits = 64;
// The splits are added in runs that stay in L1.
constexpr int64_t kRunElements = 1024;

// At -O2, GCC vectorises only a loop whose length it knows.
template <typename T>
void Add(const T* __restrict terms, T* __restrict sums, int64_t count) {
  constexpr int64_t kStep = 16;
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) {
    for (int64_t j = 0; j < kStep; ++j) sums[i + j] += terms[i + j];
  }
  for (; i < count; ++i) sums[i] += terms[i];
}

template <typename T>
class ReductionPlan final : public Plan {
 public:
  ReductionPlan(const Problem& problem, const Machine& machine, std::unique_ptr<Reducer<T>> reducer)
      : problem_(problem),
        reducer_(std::move(reducer)),
        blocking_(reducer_->blocking()),
        to_result_(problem.dtype, machine.isa),
        to_partial_(kDTypeOf<T>, machine.isa),
        inputs_(Images<T>::Inputs(problem, machine.isa)),
        gradients_(Images<T>::Outputs(problem, machine.isa)),
        bundles_(MakePhases(problem, Pass::kFilterGradient)[0], problem.batch, blocking_.pixels,
                 blocking_.granule),
        most_(blocking_.block),
        threads_(machine.threads) {}

  Status Prepare() {
    TFOPS_RETURN_IF_ERROR(FitScratch());
    splits_ = ChooseSplits();
    while (!FillsThreads(tasks(), threads_, blocking_.tasks_per_thread) && ShrinkBlock()) {
      SizeScratch();
    }

    WorkspaceLayout layout;
    partials_ = layout.Reserve<T>(splits_ > 1 ? splits_ * problem_.filter_elements() : 0);
    workers_ = layout.Reserve<std::byte>(std::min<int64_t>(threads_, tasks()) * scratch_.bytes);
    workspace_bytes_ = layout.bytes();
    return {};
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void Run(const Operands& operands, std::byte* workspace, Executor& executor) const override {
    T* partials = partials_.In(workspace);
    const bool sparse = inputs_.IsSparse(operands.first, blocking_.sparse_below);
    const auto sum = [&](int64_t index, int worker) {
      RunTask(index, operands, sparse, partials, workers_.In(workspace) + worker * scratch_.bytes);
    };
    const auto add = [&](int64_t index, int) {
      AddSplits(PartOf(problem_.filter_elements(), kRunElements, index), partials, operands.result);
    };
    executor.ParallelFor(threads_, tasks(), sum,
                         splits_ > 1 ? CeilDiv(problem_.filter_elements(), kRunElements) : 0, add);
  }

 private:
  struct Scratch {
    Slot<T> inputs;
    Slot<T> gradients;
    Slot<BoxPatch<const T>> patches;
    Slot<std::byte> reducer;
    int64_t bytes = 0;
  };

  int64_t blocks() const {
    return CeilDiv(problem_.groups, most_.groups) * CeilDiv(problem_.group_inputs, most_.sources) *
           CeilDiv(problem_.group_outputs, most_.targets);
  }
  int64_t tasks() const { return splits_ * blocks(); }
  int64_t Pitch(int64_t channels) const { return PixelPitch<T>(blocking_.staging, channels); }

  void SizeScratch() {
    WorkspaceLayout layout;
    scratch_.inputs = layout.Reserve<T>(
        bundles_.source_pixels() * Pitch(most_.groups * most_.sources) + kStagingSlack);
    scratch_.gradients = layout.Reserve<T>(
        bundles_.target_pixels() * Pitch(most_.groups * most_.targets) + kStagingSlack);
    scratch_.patches = layout.Reserve<BoxPatch<const T>>(bundles_.boxes());
    scratch_.reducer = layout.Reserve<std::byte>(reducer_->ScratchBytes(bundles_, most_));
    scratch_.bytes = layout.bytes();
  }

  Status FitScratch() {
    const auto bundle = [&](int64_t pixels) {
      bundles_ = Bundles(bundles_.phase(), problem_.batch, pixels, blocking_.granule);
      SizeScratch();
    };
    SizeScratch();
    if (scratch_.bytes <= kMostScratchBytes) return {};
    // Shorter bundles leave the sums as large as they are, so those get no more than half the room.
    bundle(1);
    while (scratch_.bytes > kMostScratchBytes / 2 && ShrinkBlock()) SizeScratch();
    for (int64_t pixels = blocking_.pixels; pixels > 0; pixels /= 2) {
      bundle(pixels);
      if (scratch_.bytes <= kMostScratchBytes) return {};
    }
    return Error("one pixel's window is too large for its workspace");
  }

  // A power of two, so that the usual thread counts divide it.
  int64_t ChooseSplits() const {
    const int64_t room = WorkspaceLimit(problem_, 1) - kMostScratchBytes - kCacheLineBytes;
    const int64_t most =
        std::min({kMostSplits, bundles_.count(), room / (problem_.filter_elements() * kSizeOf<T>),
                  problem_.batch * problem_.output_pixels() / blocking_.least_split_pixels});
    int64_t splits = 1;
    while (2 * splits <= most) splits *= 2;
    return splits;
  }

  // Halves the groups, or else the longer side. False when none can shrink.
  bool ShrinkBlock() {
    const auto halve = [](int64_t& size, int64_t unit) {
      if (size <= unit) return false;
      size = RoundUp(CeilDiv(size, 2), unit);
      return true;
    };
    if (most_.groups > 1) return halve(most_.groups, blocking_.unit.groups);
    return (most_.sources > most_.targets && halve(most_.sources, blocking_.unit.sources)) ||
           halve(most_.targets, blocking_.unit.targets) ||
           halve(most_.sources, blocking_.unit.sources);
  }

  BoxPatches<const T> StageBoxes(Range boxes, const Block& block, const Operands& operands,
                                 std::byte* scratch) const {
    const Range input_channels = block.InTensor(block.sources, problem_.group_inputs);
    const Range output_channels = block.InTensor(block.targets, problem_.group_outputs);
    Patch<T> input = {scratch_.inputs.In(scratch),
                      {},
                      DensePitch(bundles_.source_size(), Pitch(input_channels.size()))};
    Patch<T> gradient = {scratch_.gradients.In(scratch), {}, {}};
    const bool clipped = blocking_.staging == Staging::kClipped;
    const bool may_alias = blocking_.staging == Staging::kPaddedUnlessPointwise;
    // The sources of a bundle must be one array with one pitch, which a lone box always is.
    const bool lone = may_alias && boxes.size() == 1;

    BoxPatch<const T>* patches = scratch_.patches.In(scratch);
    int64_t count = 0;
    for (int64_t i = boxes.begin; i < boxes.end; ++i) {
      Box box = bundles_.BoxAt(i);
      if (box.empty()) continue;
      BoxPatch<const T>& patch = patches[count++] = {};
      if (clipped) {
        patch.margin = inputs_.Clip(box.source);
        input.pitch = DensePitch(box.source.size, input.pitch[2]);
      }
      gradient.pitch = DensePitch(box.target.size, Pitch(output_channels.size()));
      patch.source = inputs_.Fetch(
          operands.first, box.source, input_channels,
          clipped || (lone && problem_.taps() == 1 && inputs_.IsCompactRun(box.source)), input);
      patch.target = gradients_.Fetch(operands.second, box.target, output_channels,
                                      clipped || may_alias, gradient);
    }
    return {patches, count};
  }

  void Anticipate(Range boxes, const Block& block, const Operands& operands,
                  Lookahead& lookahead) const {
    for (int64_t i = boxes.begin; i < boxes.end; ++i) {
      const Box box = bundles_.BoxAt(i);
      if (box.empty()) continue;
      inputs_.Anticipate(operands.first, box.source,
                         block.InTensor(block.sources, problem_.group_inputs), lookahead);
      gradients_.Anticipate(operands.second, box.target,
                            block.InTensor(block.targets, problem_.group_outputs), lookahead);
    }
  }

  void RunTask(int64_t index, const Operands& operands, bool sparse, T* partials,
               std::byte* scratch) const {
    const auto take = [&index](int64_t total, int64_t size) {
      return PartOf(total, size, TakeDigit(index, CeilDiv(total, size)));
    };
    ReductionTask task = {bundles_, most_, {}, scratch_.reducer.In(scratch), sparse};
    task.block.targets = take(problem_.group_outputs, most_.targets);
    task.block.sources = take(problem_.group_inputs, most_.sources);
    task.block.groups = take(problem_.groups, most_.groups);
    const int64_t split = index;
    const FilterWriter<T> writer(
        problem_, splits_ == 1 ? to_result_ : to_partial_,
        splits_ == 1 ? operands.result : partials + split * problem_.filter_elements());
    const bool writes_floats = (splits_ == 1 ? problem_.dtype : kDTypeOf<T>) == DType::kFloat32;

    // Every split takes the same share of bundles, to within one.
    const int64_t begin = split * bundles_.count() / splits_;
    const int64_t end = (split + 1) * bundles_.count() / splits_;
    bool first = true;
    for (int64_t bundle = begin; bundle < end; ++bundle) {
      const BoxPatches<const T> boxes =
          StageBoxes(bundles_.BoxesOf(bundle), task.block, operands, scratch);
      if (boxes.empty()) continue;
      Lookahead lookahead;
      task.lookahead = &lookahead;
      if ((blocking_.looks_ahead || sparse) && bundle + 1 < bundles_.count()) {
        Anticipate(bundles_.BoxesOf(bundle + 1), task.block, operands, lookahead);
      }
      if (bundle + 1 == end && writes_floats) task.result = writer.InPlace(task.block);
      reducer_->Accumulate(task, boxes, first);
      first = false;
    }
    // A split of nothing but empty boxes sums to zero.
    if (first) std::fill(task.scratch, scratch + scratch_.bytes, std::byte{0});

    reducer_->WriteSums(task, writer);
  }

  void AddSplits(Range run, T* partials, void* result) const {
    T* sums = partials + run.begin;
    for (int64_t split = 1; split < splits_; ++split) {
      const T* terms = partials + split * problem_.filter_elements() + run.begin;
      Add(terms, sums, run.size());
    }
    to_result_.Store(sums, 0, result, {run.begin, 1, 0, run.size(), 1});
  }

  Problem problem_;
  std::unique_ptr<Reducer<T>> reducer_;
  ReductionBlocking blocking_;
  Converter<T> to_result_;
  Converter<T> to_partial_;
  Images<T> inputs_;
  Images<T> gradients_;

  Bundles bundles_;
  BlockSize most_;
  int threads_;
  int64_t splits_ = 1;

  Scratch scratch_;
  Slot<T> partials_;
  Slot<std::byte> workers_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace

template <typename T>
Result<std::unique_ptr<Plan>> MakeReductionPlan(const Problem& problem, const Machine& machine,
                                                std::unique_ptr<Reducer<T>> reducer) {
  auto plan = std::make_unique<ReductionPlan<T>>(problem, machine, std::move(reducer));
  TFOPS_RETURN_IF_ERROR(plan->Prepare());
  return std::unique_ptr<Plan>(std::move(plan));
}

template Result<std::unique_ptr<Plan>> MakeReductionPlan(const Problem&, const Machine&,
                                                         std::unique_ptr<Reducer<float>>);
template Result<std::unique_ptr<Plan>> MakeReductionPlan(const Problem&, const Machine&,
                                                         std::unique_ptr<Reducer<double>>);

}  // namespace tfops::conv
