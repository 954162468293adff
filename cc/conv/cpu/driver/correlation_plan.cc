#include "cc/conv/cpu/driver/correlation_plan.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/driver/correlation_cut.h"
#include "cc/conv/cpu/driver/packed_filter.h"
#include "cc/simd/memory.h"

namespace tfops::conv {
namespace {

template <typename T>
class CorrelationPlan final : public Plan {
 public:
  CorrelationPlan(const Problem& problem, Pass pass, const Machine& machine,
                  std::unique_ptr<Correlator<T>> correlator, Zones zones)
      : problem_(problem),
        pass_(pass),
        threads_(machine.threads),
        use_(machine.use),
        correlator_(std::move(correlator)),
        blocking_(correlator_->blocking()),
        channels_(AsRead(), pass),
        converter_(problem.dtype, machine.isa),
        sources_((pass == Pass::kForward ? Images<T>::Inputs : Images<T>::Outputs)(AsRead(),
                                                                                   machine.isa)),
        targets_((pass == Pass::kForward ? Images<T>::Outputs : Images<T>::Inputs)(problem,
                                                                                   machine.isa)),
        phases_(zones ? std::move(*zones) : MakePhases(problem, pass)),
        filter_(problem, pass, machine.isa, phases_, *correlator_),
        cut_(problem, pass, phases_, !zones, blocking_, channels_, machine.threads) {
    if (machine.use.input_port) sources_ = sources_.Ported();
    if (machine.use.result_port) targets_ = targets_.Ported();
  }

  Status Prepare() {
    for (scratch_ = LayOutScratch(); scratch_.bytes > kMostScratchBytes;
         scratch_ = LayOutScratch()) {
      if (scratch_.target_bytes > kMostScratchBytes / 2 && cut_.HalveTargets()) continue;
      if (!cut_.HalvePixels()) return Error("one pixel's sum is too long for its workspace");
    }
    if (use_.threads_are_awake && use_.filter != FilterUse::kOnce) {
      cut_.CutEvenly();
    } else {
      cut_.CutFinely();
    }
    scratch_ = LayOutScratch();

    // With few bundles, packing twice costs less than a trip through memory and a barrier.
    const int64_t room = WorkspaceLimit(problem_, 1) - scratch_.bytes;
    shares_filter_ = use_.filter == FilterUse::kOnce && cut_.most_bundles() > 2 &&
                     packed_bytes() <= std::min(blocking_.most_shared_bytes, room);
    WorkspaceLayout layout;
    shared_filter_ = layout.Reserve<T>(shares_filter_ ? filter_.elements() : 0);
    workers_ = layout.Reserve<std::byte>(workers() * scratch_.bytes);
    workspace_bytes_ = layout.bytes();
    return {};
  }

  int64_t phases() const override { return static_cast<int64_t>(phases_.size()); }
  int64_t packed_bytes() const override { return filter_.elements() * kSizeOf<T>; }
  std::vector<int64_t> packing() const override {
    std::vector<int64_t> packing = {static_cast<int64_t>(algorithm()),
                                    static_cast<int64_t>(blocking_.staging),
                                    problem_.group_inputs,
                                    blocking_.groups,
                                    blocking_.targets,
                                    blocking_.granule[2],
                                    filter_.elements()};
    for (const Phase& phase : phases_) {
      for (const AxisPhase& axis : phase.axes)
        packing.insert(packing.end(), {axis.taps, axis.first_tap, axis.tap_step});
    }
    return packing;
  }
  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void Pack(const void* filter, std::byte* packed, Executor& executor) const override {
    executor.ParallelFor(filter_.tasks(), [&](int64_t index, int) {
      filter_.RunTask(index, filter, Slot<T>().In(packed));
    });
  }

  void Run(const Operands& operands, std::byte* workspace, Executor& executor) const override {
    const bool packs = shares_filter_ && operands.packed_filter == nullptr;
    T* shared = shared_filter_.In(workspace);
    const T* packed = packs ? shared : reinterpret_cast<const T*>(operands.packed_filter);
    const auto scratch = [&](int64_t worker) {
      return workers_.In(workspace) + worker * scratch_.bytes;
    };
    for (int64_t worker = 0; worker < workers(); ++worker) *scratch_.held.In(scratch(worker)) = -1;
    const bool sparse = sources_.IsSparse(operands.first, blocking_.sparse_below);
    executor.ParallelFor(
        threads_, packs ? filter_.tasks() : 0,
        [&](int64_t index, int) { filter_.RunTask(index, operands.second, shared); }, cut_.tasks(),
        cut_.parts(),
        [&](int64_t index, Range parts, int worker) {
          const Task task = cut_.PartsOf(index, parts);
          if (task.block.targets.size() > 0)
            RunTask(task, {operands, packed, scratch(worker), sparse});
        });
  }

 private:
  using Task = CorrelationCut::Task;

  // What a task works with.
  struct Memory {
    const Operands& operands;
    const T* packed;  // Null if the task packs for itself.
    std::byte* scratch;
    bool sparse;
  };

  // A region of the result, and the patch in which it is computed.
  struct Target {
    Region region;
    Patch<T> patch;
  };

  struct Scratch {
    // The sources of the worker's last task, as its index / CorrelationCut::target_blocks(), or
    // else -1.
    Slot<int64_t> held;
    Slot<Target> targets;
    Slot<BoxPatch<T>> boxes;
    Slot<T> staged_sources;
    Slot<T> staged_targets;
    Slot<T> bias;
    Slot<T> piece;
    Slot<std::byte> correlator;
    int64_t target_bytes = 0;
    int64_t bytes = 0;
  };

  Problem AsRead() const {
    return blocking_.paired_sources ? WithPairedSources(problem_, pass_) : problem_;
  }
  int64_t workers() const { return std::min<int64_t>(threads_, cut_.tasks()); }
  int64_t Pitch(int64_t channels) const { return PixelPitch<T>(blocking_.staging, channels); }
  Range SourceChannels(const Block& block) const {
    return block.InTensor(block.sources, channels_.sources);
  }
  Range TargetChannels(const Block& block) const {
    return block.InTensor(block.targets, channels_.targets);
  }

  // Has room for the largest task.
  Scratch LayOutScratch() const {
    int64_t boxes = 0, source_pixels = 0, correlator_bytes = 0;
    for (int64_t phase = 0; phase < phases(); ++phase) {
      const Bundles& bundles = cut_.bundles(phase);
      boxes = std::max(boxes, bundles.boxes());
      if (!phases_[phase].HasTaps()) continue;
      source_pixels = std::max(source_pixels, bundles.source_pixels());
      correlator_bytes = std::max(correlator_bytes, correlator_->ScratchBytes(bundles));
    }

    const int64_t sources = blocking_.groups * std::min(blocking_.sources, channels_.sources);
    const int64_t targets = blocking_.groups * cut_.task_targets();
    const int64_t staged_targets = targets_.native() ? 0 : cut_.task_pixels() * Pitch(targets);
    WorkspaceLayout layout;
    Scratch scratch;
    scratch.held = layout.Reserve<int64_t>(1);
    scratch.targets = layout.Reserve<Target>(boxes);
    scratch.boxes = layout.Reserve<BoxPatch<T>>(boxes);
    scratch.staged_sources = layout.Reserve<T>(source_pixels * Pitch(sources) + kStagingSlack);
    scratch.staged_targets = layout.Reserve<T>(staged_targets);
    scratch.bias = layout.Reserve<T>(targets + kStagingSlack);
    scratch.piece = layout.Reserve<T>(filter_.most_piece_elements());
    scratch.correlator = layout.Reserve<std::byte>(correlator_bytes);
    scratch.target_bytes = (staged_targets + targets) * kSizeOf<T>;
    scratch.bytes = layout.bytes();
    return scratch;
  }

  void RunTask(Task task, const Memory& memory) const {
    const Span<Target> targets = PlaceTargets(task, memory);
    const Range channels = TargetChannels(task.block);
    const Epilogue<T> epilogue = StageEpilogue(channels, memory);
    const int64_t sources = task.index / cut_.target_blocks();
    task.repeats =
        std::exchange(*scratch_.held.In(memory.scratch), sources) == sources && cut_.StagesOnce();
    Lookahead lookahead;
    if (blocking_.looks_ahead) Anticipate(task, targets, memory.operands, lookahead);

    for (int64_t phase = task.phases.begin; phase < task.phases.end; ++phase) {
      const FilterReader<T> reader = filter_.Reader(phase, memory.operands.second);
      const auto piece_of = [&](Range chunk, int64_t slice) -> const T* {
        const typename PackedFilter<T>::Piece piece = {phase, task.group_block,
                                                       chunk.begin / blocking_.targets, slice};
        if (memory.packed != nullptr) return memory.packed + filter_.Offset(piece);
        filter_.Pack(piece, memory.operands.second, scratch_.piece.In(memory.scratch));
        return scratch_.piece.In(memory.scratch);
      };
      for (int64_t i = 0; i < CeilDiv(channels_.sources, blocking_.sources); ++i) {
        task.block.sources = PartOf(channels_.sources, blocking_.sources, i);
        const BoxPatches<T> boxes = StageBoxes(task, cut_.bundles(phase), targets, memory);
        if (boxes.empty() || !phases_[phase].HasTaps()) {
          if (use_.accumulates) break;
          for (const BoxPatch<T>& box : boxes) Clear(box.target, channels.size());
          break;
        }
        correlator_->Correlate({cut_.bundles(phase), task.block, boxes, task.repeats, memory.sparse,
                                epilogue, piece_of, memory.packed == nullptr ? &reader : nullptr,
                                lookahead, scratch_.correlator.In(memory.scratch)});
      }
    }

    if (targets_.native()) return;
    for (const auto& [region, patch] : targets)
      targets_.Write(patch, memory.operands.result, region, channels);
  }

  // One for each of the task's boxes: in the result itself if that can serve, or else in scratch.
  Span<Target> PlaceTargets(const Task& task, const Memory& memory) const {
    const Range channels = TargetChannels(task.block);
    const Span<Target> targets(scratch_.targets.In(memory.scratch), task.boxes.size());
    T* staged = scratch_.staged_targets.In(memory.scratch);
    for (int64_t i = 0; i < targets.size(); ++i) {
      auto& [region, patch] = targets[i];
      region = cut_.bundles(task.phases.begin).BoxAt(task.boxes.begin + i).target;
      for (int axis = 0; cut_.interleaves() && axis < kAxes; ++axis) {
        region.size[axis] = std::min(region.size[axis] * problem_.axes[axis].stride,
                                     problem_.axes[axis].input - region.first[axis]);
        region.step[axis] = 1;
      }
      if (!targets_.native()) {
        patch = {staged, region.size, DensePitch(region.size, Pitch(channels.size()))};
        staged += region.size[0] * patch.pitch[0];
      } else if (Volume(region.size) > 0) {
        patch = targets_.InPlace(static_cast<T*>(memory.operands.result), region, channels);
      }
    }
    return targets;
  }

  // Stages the sources of the boxes that are not empty, and finds each box's place in its target.
  BoxPatches<T> StageBoxes(const Task& task, const Bundles& bundles, Span<Target> targets,
                           const Memory& memory) const {
    const Range channels = SourceChannels(task.block);
    const int64_t taps = Volume(bundles.phase().taps());
    const bool clipped = blocking_.staging == Staging::kClipped;
    const bool may_alias =
        clipped || (blocking_.staging == Staging::kPaddedUnlessPointwise && taps == 1);
    Patch<T> room = {scratch_.staged_sources.In(memory.scratch),
                     {},
                     DensePitch(bundles.source_size(), Pitch(channels.size()))};

    BoxPatch<T>* patches = scratch_.boxes.In(memory.scratch);
    int64_t count = 0;
    for (int64_t i = 0; i < targets.size(); ++i) {
      Box box = bundles.BoxAt(task.boxes.begin + i);
      if (box.empty()) continue;
      BoxPatch<T>& patch = patches[count++];
      if (!task.repeats) patch = {};
      patch.target = targets[i].patch;
      patch.target.size = box.target.size;
      for (int axis = 0; cut_.interleaves() && axis < kAxes; ++axis) {
        patch.target.data +=
            (box.target.first[axis] - targets[i].region.first[axis]) * patch.target.pitch[axis];
        patch.target.pitch[axis] *= problem_.axes[axis].stride;
      }
      if (taps == 0 || task.repeats) continue;
      if (clipped) {
        patch.margin = sources_.Clip(box.source);
        room.pitch = DensePitch(box.source.size, room.pitch[2]);
      }
      patch.source = sources_.Fetch(memory.operands.first, box.source, channels, may_alias, room);
    }
    return {patches, count};
  }

  // The epilogue for these channels, in the type of arithmetic.
  Epilogue<T> StageEpilogue(Range channels, const Memory& memory) const {
    const auto& [bias, activation] = memory.operands.epilogue;
    if (bias == nullptr) return {nullptr, activation};
    T* staged = scratch_.bias.In(memory.scratch);
    converter_.Load(bias, {channels.begin, 1, 0, channels.size(), 1}, staged, 0);
    return {staged, activation};
  }

  // Queues the result's memory if the task will write it all at once, and then the sources of the
  // next busy task, which is most often this worker's next.
  void Anticipate(const Task& task, Span<Target> targets, const Operands& operands,
                  Lookahead& lookahead) const {
    for (int64_t i = 0; !targets_.native() && i < targets.size(); ++i) {
      targets_.Anticipate(operands.result, targets[i].region, TargetChannels(task.block),
                          lookahead);
    }
    const std::optional<Task> next = cut_.NextToStage(task);
    if (!next) return;
    for (int64_t i = next->boxes.begin; i < next->boxes.end; ++i) {
      const Box box = cut_.bundles(next->phases.begin).BoxAt(i);
      if (!box.empty())
        sources_.Anticipate(operands.first, box.source, SourceChannels(next->block), lookahead);
    }
  }

  // No arithmetic hides these stores, so in a large result they go past the caches.
  void Clear(const Patch<T>& patch, int64_t channels) const {
    const int64_t pixel_bytes = channels_.groups * channels_.targets * kSizeOf<T>;
    const bool streams =
        targets_.native() && channels * kSizeOf<T> % kCacheLineBytes == 0 &&
        simd::ShouldStream(patch.data, problem_.result_elements(pass_) * kSizeOf<T>, pixel_bytes);
    if (!streams) {
      return ForEachPoint(patch.size,
                          [&](const Point& at) { std::fill_n(patch.At(at), channels, T{0}); });
    }
    static constexpr std::byte kZeros[kCacheLineBytes] = {};
    ForEachPoint(patch.size, [&](const Point& at) {
      for (int64_t i = 0; i < channels; i += kCacheLineBytes / kSizeOf<T>)
        simd::Stream(kZeros, patch.At(at) + i, kCacheLineBytes);
    });
    simd::FinishStreaming();
  }

  Problem problem_;
  Pass pass_;
  int threads_;
  Use use_;
  std::unique_ptr<Correlator<T>> correlator_;
  CorrelationBlocking blocking_;
  Channels channels_;
  Converter<T> converter_;
  Images<T> sources_;
  Images<T> targets_;
  std::vector<Phase> phases_;
  PackedFilter<T> filter_;
  CorrelationCut cut_;

  bool shares_filter_ = false;
  Scratch scratch_;
  Slot<T> shared_filter_;
  Slot<std::byte> workers_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace

template <typename T>
Result<std::unique_ptr<Plan>> MakeCorrelationPlan(const Problem& problem, Pass pass,
                                                  const Machine& machine,
                                                  std::unique_ptr<Correlator<T>> correlator,
                                                  Zones zones) {
  auto plan = std::make_unique<CorrelationPlan<T>>(problem, pass, machine, std::move(correlator),
                                                   std::move(zones));
  TFOPS_RETURN_IF_ERROR(plan->Prepare());
  return std::unique_ptr<Plan>(std::move(plan));
}

template Result<std::unique_ptr<Plan>> MakeCorrelationPlan(const Problem&, Pass, const Machine&,
                                                           std::unique_ptr<Correlator<float>>,
                                                           Zones);
template Result<std::unique_ptr<Plan>> MakeCorrelationPlan(const Problem&, Pass, const Machine&,
                                                           std::unique_ptr<Correlator<double>>,
                                                           Zones);

}  // namespace tfops::conv
