#include "cc/conv/correlation_plan.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "cc/base/workspace.h"

namespace tfops::conv {
namespace {

template <typename T>
class CorrelationPlan final : public Plan {
 public:
  CorrelationPlan(const Problem& problem, Pass pass, const Machine& machine,
                  std::unique_ptr<Correlator<T>> correlator)
      : problem_(problem),
        pass_(pass),
        correlator_(std::move(correlator)),
        blocking_(correlator_->blocking()),
        channels_(AsRead(), pass),
        converter_(problem.dtype, machine.isa),
        sources_((pass == Pass::kForward ? Images<T>::Inputs : Images<T>::Outputs)(AsRead(),
                                                                                   machine.isa)),
        targets_((pass == Pass::kForward ? Images<T>::Outputs : Images<T>::Inputs)(problem,
                                                                                   machine.isa)),
        group_blocks_(CeilDiv(channels_.groups, blocking_.groups)),
        chunks_(CeilDiv(channels_.targets, blocking_.targets)),
        task_chunks_(chunks_) {}

  Status Prepare(int threads) {
    const std::vector<Phase> phases = MakePhases(problem_, pass_);
    int64_t pixels = blocking_.pixels;
    for (Cut(phases, pixels); scratch_.bytes > kMostScratchBytes; Cut(phases, pixels)) {
      if (scratch_.target_bytes > kMostScratchBytes / 2 && task_chunks_ > 1) {
        task_chunks_ = CeilDiv(task_chunks_, 2);
      } else if (pixels > 1) {
        pixels /= 2;
      } else {
        return Error("one pixel's sum is too long for its workspace");
      }
    }
    // Cutting pixels costs little, but each cut of the channels stages the sources once more.
    while (!FillsThreads(tasks(), threads, 12) && pixels > blocking_.least_pixels) {
      pixels = std::max(pixels * 3 / 4, blocking_.least_pixels);
      Cut(phases, pixels);
    }
    while (!FillsThreads(tasks(), threads, 2) && task_chunks_ > 1) {
      task_chunks_ = EvenPart(chunks_, task_chunks_ - 1);
      Cut(phases, pixels);
    }
    LayOutWorkspace(threads);
    return {};
  }

  Algorithm algorithm() const override { return correlator_->algorithm(); }
  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void Run(const Operands& operands, std::byte* workspace, Executor& executor) const override {
    const int64_t pieces =
        static_cast<int64_t>(stages_.size()) * group_blocks_ * chunks_ * most_slices_;
    executor.ParallelFor(
        shares_filter_ ? pieces : 0,
        [&](int64_t index, int) { PackShared(index, operands, workspace); }, tasks(),
        [&](int64_t index, int worker) {
          RunTask(index, operands, workspace, workers_.In(workspace) + worker * scratch_.bytes);
        });
  }

 private:
  // A phase, ready to run.
  struct Stage {
    Tiling tiling;
    int64_t slices;  // None if the phase has no taps.
    int64_t piece_elements;
    Slot<T> pieces;
  };

  struct Task {
    const Stage& stage;
    int64_t group_block;
    Block block;
    std::vector<Box> boxes;
  };

  struct Scratch {
    Slot<T> sources;
    Slot<T> targets;
    Slot<T> bias;
    Slot<T> piece;
    Slot<std::byte> correlator;
    int64_t target_bytes = 0;
    int64_t bytes = 0;
  };

  Problem AsRead() const {
    return blocking_.paired_sources ? WithPairedSources(problem_, pass_) : problem_;
  }
  int64_t target_blocks() const { return CeilDiv(chunks_, task_chunks_); }
  int64_t tasks() const {
    return most_batches_ * static_cast<int64_t>(stages_.size()) * group_blocks_ * target_blocks();
  }
  int64_t Pitch(int64_t channels) const { return PixelPitch<T>(blocking_.staging, channels); }

  // Tiles every phase, and sizes the scratch memory for the largest task.
  void Cut(const std::vector<Phase>& phases, int64_t pixels) {
    stages_.clear();
    most_batches_ = most_slices_ = 0;
    int64_t source_pixels = 0, target_pixels = 0, piece_elements = 0, correlator_bytes = 0;
    for (const Phase& phase : phases) {
      Stage stage{Tiling(phase, problem_.batch, pixels, blocking_.granule), 0, 0, {}};
      if (Volume(phase.taps()) > 0) {
        stage.slices = correlator_->Slices(phase);
        stage.piece_elements = RoundUp(correlator_->PieceElements(phase), kStagingSlack);
        source_pixels = std::max(source_pixels, stage.tiling.source_pixels());
        correlator_bytes = std::max(correlator_bytes, correlator_->ScratchBytes(stage.tiling));
      }
      target_pixels = std::max(target_pixels, stage.tiling.batch_pixels());
      piece_elements = std::max(piece_elements, stage.piece_elements);
      most_batches_ = std::max(most_batches_, stage.tiling.batches());
      most_slices_ = std::max(most_slices_, stage.slices);
      stages_.push_back(stage);
    }

    const int64_t targets =
        blocking_.groups * std::min(task_chunks_ * blocking_.targets, channels_.targets);
    const int64_t staged_targets = targets_.native() ? 0 : target_pixels * Pitch(targets);
    WorkspaceLayout layout;
    scratch_.sources = layout.Reserve<T>(
        source_pixels * Pitch(blocking_.groups * channels_.sources) + kStagingSlack);
    scratch_.targets = layout.Reserve<T>(staged_targets);
    scratch_.bias = layout.Reserve<T>(targets + kStagingSlack);
    scratch_.piece = layout.Reserve<T>(piece_elements);
    scratch_.correlator = layout.Reserve<std::byte>(correlator_bytes);
    scratch_.target_bytes = (staged_targets + targets) * kSizeOf<T>;
    scratch_.bytes = layout.bytes();
  }

  void LayOutWorkspace(int threads) {
    WorkspaceLayout layout;
    for (Stage& stage : stages_) {
      stage.pieces =
          layout.Reserve<T>(group_blocks_ * chunks_ * stage.slices * stage.piece_elements);
    }
    // With few batches, packing twice costs less than a trip through memory and a barrier.
    const int64_t room = WorkspaceLimit(problem_, 1) - scratch_.bytes;
    shares_filter_ =
        most_batches_ > 2 && layout.bytes() <= std::min(blocking_.most_shared_bytes, room);
    if (!shares_filter_) layout = {};
    workers_ = layout.Reserve<std::byte>(std::min<int64_t>(threads, tasks()) * scratch_.bytes);
    workspace_bytes_ = layout.bytes();
  }

  T* SharedPiece(const Stage& stage, int64_t group_block, int64_t chunk, int64_t slice,
                 std::byte* workspace) const {
    const int64_t index = (group_block * chunks_ + chunk) * stage.slices + slice;
    return stage.pieces.In(workspace) + index * stage.piece_elements;
  }

  void Pack(const Stage& stage, int64_t group_block, int64_t chunk, int64_t slice,
            const void* filter, T* piece) const {
    const Phase& phase = stage.tiling.phase();
    correlator_->Pack({problem_, pass_, phase, converter_, filter}, phase,
                      PartOf(channels_.groups, blocking_.groups, group_block),
                      PartOf(channels_.targets, blocking_.targets, chunk), slice, piece);
  }

  void PackShared(int64_t index, const Operands& operands, std::byte* workspace) const {
    const int64_t chunk = TakeDigit(index, chunks_);
    const int64_t slice = TakeDigit(index, most_slices_);
    const int64_t group_block = TakeDigit(index, group_blocks_);
    const Stage& stage = stages_[index];
    if (slice >= stage.slices) return;
    Pack(stage, group_block, chunk, slice, operands.second,
         SharedPiece(stage, group_block, chunk, slice, workspace));
  }

  // Stages the batch's sources, and finds a place for its targets.
  BoxPatches<T> StageBoxes(const Tiling& tiling, const std::vector<Box>& boxes, const Block& block,
                           const Operands& operands, std::byte* scratch) const {
    const Range source_channels = block.InTensor(block.sources, channels_.sources);
    const Range target_channels = block.InTensor(block.targets, channels_.targets);
    const int64_t taps = Volume(tiling.phase().taps());
    const bool clipped = blocking_.staging == Staging::kClipped;
    const bool may_alias =
        clipped || (blocking_.staging == Staging::kPaddedUnlessPointwise && taps == 1);
    Patch<T> source = {scratch_.sources.In(scratch),
                       {},
                       DensePitch(tiling.source_size(), Pitch(source_channels.size()))};
    T* target = scratch_.targets.In(scratch);

    BoxPatches<T> patches(boxes.size());
    for (size_t i = 0; i < boxes.size(); ++i) {
      Box box = boxes[i];
      if (clipped) {
        patches[i].margin = sources_.Clip(box.source);
        source.pitch = DensePitch(box.source.size, source.pitch[2]);
      }
      if (taps > 0) {
        patches[i].source =
            sources_.Fetch(operands.first, box.source, source_channels, may_alias, source);
      }
      if (targets_.native()) {
        patches[i].target =
            targets_.InPlace(static_cast<T*>(operands.result), box.target, target_channels);
      } else {
        patches[i].target = {target, box.target.size,
                             DensePitch(box.target.size, Pitch(target_channels.size()))};
        target += box.target.size[0] * patches[i].target.pitch[0];
      }
    }
    return patches;
  }

  // Phases vary fastest after channels: they read the same sources, and interleave their targets.
  Task TaskAt(int64_t index) const {
    const int64_t target_block = TakeDigit(index, target_blocks());
    const int64_t group_block = TakeDigit(index, group_blocks_);
    const Stage& stage = stages_[TakeDigit(index, static_cast<int64_t>(stages_.size()))];
    const Block block = {PartOf(channels_.groups, blocking_.groups, group_block),
                         {0, channels_.sources},
                         PartOf(channels_.targets, task_chunks_ * blocking_.targets, target_block)};
    return {stage, group_block, block,
            index < stage.tiling.batches() ? stage.tiling.Batch(index) : std::vector<Box>()};
  }

  // A worker's next task is most often the next in order.
  void AnticipateSources(int64_t index, const Operands& operands, Lookahead& lookahead) const {
    if (index == tasks() || index % target_blocks() != 0) return;
    const Task task = TaskAt(index);
    for (const Box& box : task.boxes) {
      sources_.Anticipate(operands.first, box.source,
                          task.block.InTensor(task.block.sources, channels_.sources), lookahead);
    }
  }

  void RunTask(int64_t index, const Operands& operands, std::byte* workspace,
               std::byte* scratch) const {
    const Task task = TaskAt(index);
    if (task.boxes.empty()) return;
    const Range channels = task.block.InTensor(task.block.targets, channels_.targets);
    const BoxPatches<T> patches =
        StageBoxes(task.stage.tiling, task.boxes, task.block, operands, scratch);

    if (task.stage.slices == 0) {
      for (const BoxPatch<T>& box : patches) {
        ForEachPoint(box.target.size, [&](const Point& at) {
          std::fill_n(box.target.At(at), channels.size(), T{0});
        });
      }
    } else {
      Lookahead lookahead;
      if (blocking_.looks_ahead) {
        // Staged targets are written all at once, when the products are over.
        for (size_t i = 0; !targets_.native() && i < task.boxes.size(); ++i) {
          targets_.Anticipate(operands.result, task.boxes[i].target, channels, lookahead);
        }
        AnticipateSources(index + 1, operands, lookahead);
      }
      const std::function<const T*(Range, int64_t)> filter = [&](Range targets, int64_t slice) {
        const int64_t chunk = targets.begin / blocking_.targets;
        if (shares_filter_) {
          return SharedPiece(task.stage, task.group_block, chunk, slice, workspace);
        }
        Pack(task.stage, task.group_block, chunk, slice, operands.second,
             scratch_.piece.In(scratch));
        return scratch_.piece.In(scratch);
      };
      const FilterReader<T> reader(problem_, pass_, task.stage.tiling.phase(), converter_,
                                   operands.second);
      correlator_->Correlate(
          {task.stage.tiling, task.block, patches, LoadFinish(operands, channels, scratch), filter,
           shares_filter_ ? nullptr : &reader, lookahead, scratch_.correlator.In(scratch)});
    }

    if (targets_.native()) return;
    for (size_t i = 0; i < patches.size(); ++i) {
      targets_.Write(patches[i].target, operands.result, task.boxes[i].target, channels);
    }
  }

  Finish<T> LoadFinish(const Operands& operands, Range channels, std::byte* scratch) const {
    if (pass_ != Pass::kForward) return {};
    if (operands.bias == nullptr) return {nullptr, problem_.activation};
    converter_.Load(operands.bias, {channels.begin, 1, 0, channels.size(), 1},
                    scratch_.bias.In(scratch), 0);
    return {scratch_.bias.In(scratch), problem_.activation};
  }

  Problem problem_;
  Pass pass_;
  std::unique_ptr<Correlator<T>> correlator_;
  typename Correlator<T>::Blocking blocking_;
  Channels channels_;
  Converter<T> converter_;
  Images<T> sources_;
  Images<T> targets_;

  int64_t group_blocks_;
  int64_t chunks_;       // Of target channels, in a group.
  int64_t task_chunks_;  // In a task.
  std::vector<Stage> stages_;
  int64_t most_batches_ = 0;
  int64_t most_slices_ = 0;

  bool shares_filter_ = false;
  Scratch scratch_;
  Slot<std::byte> workers_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace

template <typename T>
Result<std::unique_ptr<Plan>> MakeCorrelationPlan(const Problem& problem, Pass pass,
                                                  const Machine& machine,
                                                  std::unique_ptr<Correlator<T>> correlator) {
  auto plan = std::make_unique<CorrelationPlan<T>>(problem, pass, machine, std::move(correlator));
  TFOPS_RETURN_IF_ERROR(plan->Prepare(machine.threads));
  return std::unique_ptr<Plan>(std::move(plan));
}

template Result<std::unique_ptr<Plan>> MakeCorrelationPlan(const Problem&, Pass, const Machine&,
                                                           std::unique_ptr<Correlator<float>>);
template Result<std::unique_ptr<Plan>> MakeCorrelationPlan(const Problem&, Pass, const Machine&,
                                                           std::unique_ptr<Correlator<double>>);

}  // namespace tfops::conv
