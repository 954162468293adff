// The input gradient as a GEMM and then a scatter: each output pixel times the filter gives the
// gradient of its whole window, which is added to the pixels under it.
//
// The product's columns are (tap, input channel), so its vectors are full however few channels the
// input has. And it multiplies no padding, where a correlation with a large filter meets little
// else.
#include <algorithm>
#include <memory>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/driver/block.h"
#include "cc/conv/cpu/gemm/indirection.h"
#include "cc/conv/cpu/gemm/scatter_cut.h"
#include "cc/conv/cpu/gemm/scatter_kernel.h"
#include "cc/conv/cpu/methods.h"

namespace tfops::conv {
namespace {

// How many taps of a filter row cover pixels that follow each other.
int64_t RunTaps(const Problem& problem) {
  return problem.axes[2].dilation == 1 ? problem.axes[2].filter : 1;
}

template <typename T>
class ScatterPlan final : public Plan {
 public:
  ScatterPlan(const Problem& problem, const ScatterCut& cut, const Machine& machine)
      : problem_(problem),
        cut_(cut),
        boxes_(cut.BoxesIn(problem)),
        threads_(machine.threads),
        gemm_(simd::KernelsFor<GemmKernels<T>>(machine.isa)),
        scatter_(simd::KernelsFor<ScatterKernels<T>>(machine.isa)),
        converter_(problem.dtype, machine.isa),
        gradients_(Images<T>::Outputs(problem, machine.isa)),
        results_(Images<T>::Inputs(problem, machine.isa)),
        depth_(problem.group_outputs),
        panel_(ChoosePanelWidth(gemm_, problem.taps() * cut.channels)),
        panels_(CeilDiv(problem.taps() * cut.channels, panel_)),
        pitch_(PaddedPitch<T>(panels_ * panel_)) {
    // A round's sources and products share a quarter of L2, in whole tiles of 6 rows.
    const int64_t row_bytes = (PaddedPitch<T>(depth_) + pitch_) * kSizeOf<T>;
    round_rows_ = std::clamp<int64_t>(machine.caches.level2 / 4 / row_bytes / 6, 4, 32) * 6;

    WorkspaceLayout scratch;
    sums_ = scratch.Reserve<T>(cut.images * Volume(cut.patch) * cut.channels + kStagingSlack);
    sources_ = scratch.Reserve<T>(round_rows_ * PaddedPitch<T>(depth_) + kStagingSlack);
    products_ = scratch.Reserve<T>(round_rows_ * pitch_ + kStagingSlack);
    a_ = scratch.Reserve<const T*>(round_rows_);
    c_ = scratch.Reserve<T*>(round_rows_);
    windows_ = scratch.Reserve<T*>(round_rows_);
    run_offsets_ = scratch.Reserve<int32_t>(runs());
    scratch_bytes_ = scratch.bytes();
    // A huge window's scratch may take the filter's share of the limit, which serves only once.
    const int64_t room = WorkspaceLimit(problem_, threads_) - ScatterPlan::packed_bytes();
    threads_ = static_cast<int>(std::clamp<int64_t>(room / scratch_bytes_, 1, threads_));
  }

  bool FitsLimit() const { return packed_bytes() + scratch_bytes_ <= WorkspaceLimit(problem_, 1); }

  // The packed filter is [group][block of channels][panel][output channel][column].
  int64_t packed_bytes() const override {
    return RoundUp(blocks() * panels_ * depth_ * panel_ * kSizeOf<T>, kCacheLineBytes);
  }
  int64_t workspace_bytes() const override {
    return packed_bytes() + std::min<int64_t>(threads_, tasks()) * scratch_bytes_;
  }

  void Pack(const void* filter, std::byte* packed, Executor& executor) const override {
    executor.ParallelFor(blocks() * panels_,
                         [&](int64_t index, int) { PackPanel(index, filter, packed); });
  }

  void Run(const Operands& operands, std::byte* workspace, Executor& executor) const override {
    const bool packs = operands.packed_filter == nullptr;
    const T* packed = reinterpret_cast<const T*>(packs ? workspace : operands.packed_filter);
    executor.ParallelFor(
        threads_, packs ? blocks() * panels_ : 0,
        [&](int64_t index, int) { PackPanel(index, operands.second, workspace); }, tasks(),
        [&](int64_t index, int worker) {
          RunTask(index, operands, packed, workspace + packed_bytes() + worker * scratch_bytes_);
        });
  }

 private:
  int64_t group_blocks() const { return CeilDiv(problem_.group_inputs, cut_.channels); }
  int64_t blocks() const { return problem_.groups * group_blocks(); }
  int64_t tasks() const { return blocks() * CeilDiv(problem_.batch, cut_.images) * Volume(boxes_); }
  int64_t runs() const { return problem_.taps() / RunTaps(problem_); }
  Range ChannelsOf(int64_t block) const {
    return PartOf(problem_.group_inputs, cut_.channels, block % group_blocks());
  }

  void PackPanel(int64_t index, const void* filter, std::byte* packed) const {
    T* to = Slot<T>().In(packed) + index * depth_ * panel_;
    const int64_t block = index / panels_;
    const Range channels = ChannelsOf(block);
    const Range columns = PartOf(problem_.taps() * channels.size(), panel_, index % panels_);
    const int64_t row_pitch = problem_.output_channels();
    // The filter has a row for each (tap, channel), so whole taps run on into each other.
    const int64_t run = group_blocks() == 1 ? columns.end : channels.size();
    for (int64_t column = columns.begin; column < columns.end;) {
      const int64_t count = std::min(run - column % run, columns.end - column);
      const int64_t row = column / channels.size() * problem_.group_inputs + channels.begin +
                          column % channels.size();
      converter_.Load(
          filter, {row * row_pitch + block / group_blocks() * depth_, depth_, 1, count, row_pitch},
          to + (column - columns.begin), panel_);
      column += count;
    }
  }

  // Each pixel's sum runs over the outputs in row-major order.
  void RunTask(int64_t index, const Operands& operands, const T* packed, std::byte* scratch) const {
    Region box = {0, {}, {1, 1, 1}, {}};
    Region outputs = box;
    Point margin;  // In the patch of sums, before the box.
    Point start;   // Of the first window, in the patch.
    for (int i = kAxes - 1; i >= 0; --i) {
      const Axis& axis = problem_.axes[i];
      const Range inputs = PartOf(axis.input, cut_.box[i], TakeDigit(index, boxes_[i]));
      const Range meeting = OutputsMeeting(axis, inputs);
      const int64_t offset = meeting.size() > 0 ? axis.Source(meeting.begin, 0) - inputs.begin : 0;
      box.first[i] = inputs.begin;
      box.size[i] = inputs.size();
      outputs.first[i] = meeting.begin;
      outputs.size[i] = meeting.size();
      margin[i] = std::max<int64_t>(-offset, 0);
      start[i] = std::max<int64_t>(offset, 0);
    }
    const Range images =
        PartOf(problem_.batch, cut_.images, TakeDigit(index, CeilDiv(problem_.batch, cut_.images)));
    const int64_t block = index;
    const int64_t group = block / group_blocks();
    const Range channels = ChannelsOf(block);
    const Point pitch = DensePitch(cut_.patch, channels.size());
    const int64_t image_pitch = Volume(cut_.patch) * channels.size();
    T* sums = sums_.In(scratch);
    std::fill_n(sums, images.size() * image_pitch, T{0});

    Round round(*this, packed + block * panels_ * depth_ * panel_, pitch, scratch);
    for (int64_t n = 0; n < images.size(); ++n) {
      outputs.image = images.begin + n;
      round.Add(operands.first, outputs, group, sums + n * image_pitch + Dot(start, pitch));
    }
    round.Finish();

    const int64_t first = group * problem_.group_inputs + channels.begin;
    for (int64_t n = 0; n < images.size(); ++n) {
      box.image = images.begin + n;
      results_.Write({sums + n * image_pitch + Dot(margin, pitch), box.size, pitch},
                     operands.result, box, {first, first + channels.size()});
    }
  }

  // Collects output pixels, and multiplies and scatters them whenever it is full.
  class Round {
   public:
    Round(const ScatterPlan& plan, const T* filter, const Point& pitch, std::byte* scratch)
        : plan_(plan), filter_(filter), pitch_(pitch), scratch_(scratch) {
      const Problem& p = plan.problem_;
      int32_t* next = plan.run_offsets_.In(scratch);
      ForEachPoint(
          {p.axes[0].filter, p.axes[1].filter, p.axes[2].filter / RunTaps(p)},
          [&](const Point& tap) { *next++ = static_cast<int32_t>(Offset(tap, &Axis::dilation)); });
    }

    // `window` is that of the region's first pixel.
    void Add(const void* gradient, const Region& outputs, int64_t group, T* window) {
      const Range channels = {group * plan_.depth_, (group + 1) * plan_.depth_};
      const int64_t source_pitch = PaddedPitch<T>(plan_.depth_);
      ForEachPoint({outputs.size[0], outputs.size[1], 1}, [&](Point at) {
        while (at[2] < outputs.size[2]) {
          Region run = outputs;
          for (int i = 0; i < kAxes; ++i) run.first[i] += at[i];
          run.size = {1, 1, std::min(outputs.size[2] - at[2], plan_.round_rows_ - rows_)};
          Patch<T> room = {plan_.sources_.In(scratch_) + rows_ * source_pitch,
                           {},
                           DensePitch(run.size, source_pitch)};
          const Patch<const T> sources =
              plan_.gradients_.Fetch(gradient, run, channels, true, room);
          for (int64_t i = 0; i < run.size[2]; ++i, ++at[2], ++rows_) {
            plan_.a_.In(scratch_)[rows_] = sources.At({0, 0, i});
            plan_.c_.In(scratch_)[rows_] = plan_.products_.In(scratch_) + rows_ * plan_.pitch_;
            plan_.windows_.In(scratch_)[rows_] = window + Offset(at, &Axis::stride);
          }
          if (rows_ == plan_.round_rows_) Finish();
        }
      });
    }

    void Finish() {
      if (rows_ == 0) return;
      Lookahead lookahead;
      Gemm<T> gemm;
      gemm.rows = rows_;
      gemm.columns = plan_.problem_.taps() * pitch_[2];
      gemm.a = plan_.a_.In(scratch_);
      gemm.c = plan_.c_.In(scratch_);
      Stretch terms;
      gemm.stretches = &terms;
      gemm.stretch_count = 1;
      gemm.b_step = gemm.panel_width = plan_.panel_;
      gemm.b_pitch = plan_.depth_ * plan_.panel_;
      gemm.lookahead = &lookahead;
      const int64_t slice = EvenPart(plan_.depth_, kSliceDepth);
      for (int64_t k = 0; k < plan_.depth_; k += slice) {
        terms = {static_cast<int32_t>(k), static_cast<int32_t>(std::min(slice, plan_.depth_ - k))};
        gemm.b = filter_ + k * plan_.panel_;
        gemm.accumulate = k > 0;
        plan_.gemm_.multiply(gemm);
      }
      plan_.scatter_.add({rows_, plan_.products_.In(scratch_), plan_.pitch_,
                          plan_.windows_.In(scratch_), plan_.runs(),
                          plan_.run_offsets_.In(scratch_), gemm.columns / plan_.runs()});
      rows_ = 0;
    }

   private:
    // In the patch of sums, of so many strides or dilations.
    int64_t Offset(const Point& steps, int64_t Axis::* step) const {
      int64_t offset = 0;
      for (int i = 0; i < kAxes; ++i)
        offset += steps[i] * (plan_.problem_.axes[i].*step) * pitch_[i];
      return offset;
    }

    const ScatterPlan& plan_;
    const T* filter_;
    Point pitch_;
    std::byte* scratch_;
    int64_t rows_ = 0;
  };

  Problem problem_;
  ScatterCut cut_;
  Point boxes_;  // Along each axis of an image.
  int threads_;
  const GemmKernels<T>& gemm_;
  const ScatterKernels<T>& scatter_;
  Converter<T> converter_;
  Images<T> gradients_;
  Images<T> results_;
  int64_t depth_;
  int64_t panel_;
  int64_t panels_;  // In a block.
  int64_t pitch_;   // Of the products.
  int64_t round_rows_;

  Slot<T> sums_;
  Slot<T> sources_;
  Slot<T> products_;
  Slot<const T*> a_;
  Slot<T*> c_;
  Slot<T*> windows_;
  Slot<int32_t> run_offsets_;
  int64_t scratch_bytes_;
};

template <typename T>
Result<std::unique_ptr<Plan>> PlanIn(const Problem& problem, const Machine& machine) {
  auto plan = std::make_unique<ScatterPlan<T>>(problem, *CutForScatter(problem), machine);
  if (!plan->FitsLimit()) return Error("its filter is too large for its workspace");
  return std::unique_ptr<Plan>(std::move(plan));
}

}  // namespace

Result<double> ScatterCost(const Problem& problem, Pass pass, simd::Isa isa, FilterUse use) {
  if (pass != Pass::kInputGradient) return Error("it scatters input gradients only");
  const Result<ScatterCut> cut = CutForScatter(problem);
  if (!cut.ok()) return cut.status();
  const int64_t lanes = VectorLanes(problem, isa);
  const int64_t vectors = CeilDiv(problem.taps() * cut->channels, lanes);
  const int64_t run_vectors = CeilDiv(RunTaps(problem) * cut->channels, lanes);
  // An addition loads twice and stores, often across cache lines. The patch is cleared and copied.
  const double window = Times(vectors, ProductCycles(Times(problem.group_outputs), vectors)) +
                        Times(problem.taps() / RunTaps(problem), 2 + 2 * run_vectors);
  const double box = Times(Volume(cut->outputs), window) +
                     Times(2, Volume(cut->patch), cut->channels) / Times(lanes);
  const double block = WithFilter(Times(problem.batch, Volume(cut->BoxesIn(problem)), box),
                                  Times(vectors, problem.group_outputs), kPackingCycles, use, isa);
  return Times(problem.groups, CeilDiv(problem.group_inputs, cut->channels), block);
}

Result<std::unique_ptr<Plan>> PlanScatter(const Problem& problem, Pass, const Machine& machine) {
  return problem.dtype == DType::kFloat64 ? PlanIn<double>(problem, machine)
                                          : PlanIn<float>(problem, machine);
}

}  // namespace tfops::conv
