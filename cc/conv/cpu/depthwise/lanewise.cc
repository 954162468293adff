// The depthwise algorithm for any filter, stride and group shape: vectorised across the groups,
// with each lane running its own group's small product.
//
// That needs a pixel's groups side by side. With one channel a group they already are; with more,
// the patch is first dealt into one plane for each channel of a group.
#include <algorithm>
#include <memory>
#include <numeric>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/depthwise/planes.h"
#include "cc/conv/cpu/driver/plan_with.h"
#include "cc/conv/cpu/gemm/indirection.h"
#include "cc/conv/cpu/methods.h"

namespace tfops::conv {
namespace {

// Past this GEMM has full vectors too, and the filter of a block would outgrow L2.
constexpr int64_t kWidestGroup = 32;
constexpr int64_t kLargestMultiplier = 1024;
// The filter gradient sums few pixels at once, so that the taps that read one find it in L1.
constexpr int64_t kSlicePixels = 32;

// Whole cache lines of groups. Blocks are wide, since a tensor is read fastest from end to end.
int64_t GroupsPerBlock(const Channels& channels, int64_t taps) {
  const int64_t most = std::min(256 / std::max(channels.sources, channels.targets),
                                kMostWindowElements / (taps * channels.sources * channels.targets));
  return std::min(EvenPart(channels.groups, most, 16), channels.groups);
}

template <typename T>
int64_t PixelsPerBundle(const Channels& channels, int64_t groups, const Point& stride) {
  constexpr int64_t kBundleBytes = 256 * kKiB;  // Half of a small L2.
  const int64_t spread = std::min<int64_t>(stride[1], 4) * std::min<int64_t>(stride[2], 4);
  const int64_t pixel_bytes = groups * (spread * channels.sources + channels.targets) * kSizeOf<T>;
  return std::clamp<int64_t>(kBundleBytes / pixel_bytes, 32, 2048);
}

// With fewer groups than lanes, a *run* of neighbouring pixels fills whole vectors, and the filter
// is repeated for each of them. That needs their sources to be neighbours too.
int64_t PixelsPerRun(const Problem& problem, Pass pass, simd::Isa isa) {
  const int64_t lanes = VectorLanes(problem, isa);
  const bool neighbours = pass == Pass::kInputGradient || problem.axes[2].stride == 1;
  const bool one_block = GroupsPerBlock(Channels(problem, pass), problem.taps()) == problem.groups;
  return problem.groups < lanes && neighbours && one_block ? lanes / std::gcd(lanes, problem.groups)
                                                           : 1;
}

template <typename T>
class LanewiseCorrelator final : public Correlator<T> {
 public:
  LanewiseCorrelator(const Problem& problem, Pass pass, const Machine& machine)
      : kernels_(simd::KernelsFor<GemmKernels<T>>(machine.isa)),
        planes_(machine.isa),
        channels_(problem, pass),
        stride_(pass == Pass::kForward ? problem.Each(&Axis::stride) : Point{1, 1, 1}),
        groups_(GroupsPerBlock(channels_, problem.taps())),
        run_(PixelsPerRun(problem, pass, machine.isa)),
        lanes_(RoundUp(run_ * groups_, kernels_.vector_lanes)) {}

  CorrelationBlocking blocking() const override {
    CorrelationBlocking blocking;
    blocking.pixels = PixelsPerBundle<T>(channels_, groups_, stride_);
    blocking.least_pixels = 32 * run_;
    blocking.granule = {1, 1, run_};
    blocking.groups = groups_;
    blocking.targets = channels_.targets;
    if (channels_.sources > 1 || channels_.targets > 1 || run_ > 1)
      blocking.staging = Staging::kDense;
    return blocking;
  }

  int64_t Slices(const Phase&) const override { return 1; }
  int64_t PieceElements(const Phase& phase) const override {
    return Depth(phase) * channels_.targets * lanes_;
  }

  // A piece is [tap][source][target][group].
  void Pack(const FilterReader<T>& filter, const Phase& phase, Range groups, Range targets, int64_t,
            T* piece) const override {
    for (int64_t k = 0; k < Depth(phase); ++k, piece += targets.size() * lanes_) {
      filter.ReadAcrossGroups(k / channels_.sources, groups, k % channels_.sources, targets, piece,
                              lanes_);
      RepeatAlongRun(piece);
    }
  }

  int64_t ScratchBytes(const Bundles& bundles) const override {
    return Buffers(*this, bundles).layout.bytes();
  }

  void Correlate(const CorrelationTask<T>& task) const override {
    const Phase& phase = task.bundles.phase();
    const Buffers buffers(*this, task.bundles);
    const int64_t groups = task.block.groups.size();
    const bool merges = Merges();
    const BoxPatches<T> boxes = task.boxes;
    planes_.SplitSources(boxes, groups, channels_.sources, buffers.sources.In(task.scratch),
                         buffers.source_pitch);
    const T** a = buffers.a.In(task.scratch);
    T** c = buffers.c.In(task.scratch);
    int32_t* offsets = buffers.offsets.In(task.scratch);
    T* targets = buffers.targets.In(task.scratch);

    int64_t rows = 0;
    for (BoxPatch<T> box : boxes) {
      // The last run of a row may pass its end. Those sums are never merged.
      box.source.pitch[2] *= run_;
      box.target.size[2] = CeilDiv(box.target.size[2], run_);
      ForEachTarget(phase, box, [&](const T* source, T* target) {
        a[rows] = source;
        c[rows] = merges ? targets + rows * run_ * groups : target;
        ++rows;
      });
    }
    ForEachTerm(
        phase, boxes[0].source.pitch, channels_.sources, buffers.source_pitch,
        [next = offsets](int64_t offset) mutable { *next++ = static_cast<int32_t>(offset); });

    LanewiseGemm<T> gemm;
    gemm.rows = rows;
    gemm.columns = channels_.targets;
    gemm.depth = Depth(phase);
    gemm.lanes = run_ * groups;
    gemm.a = a;
    gemm.depth_offsets = offsets;
    gemm.b = task.filter(task.block.targets, 0);
    gemm.b_step = channels_.targets * lanes_;
    gemm.b_pitch = lanes_;
    gemm.c = c;
    gemm.c_pitch = buffers.target_pitch;
    gemm.epilogue = task.epilogue;
    if (const auto [bias, activation] = task.epilogue; merges && bias != nullptr) {
      planes_.Split(bias, groups, channels_.targets, buffers.bias.In(task.scratch), lanes_);
      RepeatAlongRun(buffers.bias.In(task.scratch));
      gemm.epilogue.bias = buffers.bias.In(task.scratch);
    }
    kernels_.multiply_lanewise(gemm);
    if (merges) MergeTargets(targets, buffers.target_pitch, groups, boxes);
  }

 private:
  struct Buffers {
    Buffers(const LanewiseCorrelator& self, const Bundles& bundles)
        : source_pitch(PlanePitch<T>(bundles.source_pixels(), self.groups_)),
          target_pitch(PlanePitch<T>(bundles.target_pixels(), self.groups_)),
          sources(layout.Reserve<T>(
              self.channels_.sources > 1 ? self.channels_.sources * source_pitch : 0)),
          targets(layout.Reserve<T>(self.Merges() ? self.channels_.targets * target_pitch : 0)),
          bias(layout.Reserve<T>(self.channels_.targets * self.lanes_)),
          a(layout.Reserve<const T*>(bundles.target_pixels())),
          c(layout.Reserve<T*>(bundles.target_pixels())),
          offsets(layout.Reserve<int32_t>(self.Depth(bundles.phase()))) {}

    WorkspaceLayout layout;
    int64_t source_pitch;
    int64_t target_pitch;
    Slot<T> sources;
    Slot<T> targets;
    Slot<T> bias;
    Slot<const T*> a;
    Slot<T*> c;
    Slot<int32_t> offsets;
  };

  int64_t Depth(const Phase& phase) const { return Volume(phase.taps()) * channels_.sources; }

  bool Merges() const { return channels_.targets > 1 || run_ > 1; }

  // Takes a row of lanes for each target, which holds one value for each group.
  void RepeatAlongRun(T* rows) const {
    for (int64_t target = 0; run_ > 1 && target < channels_.targets; ++target, rows += lanes_) {
      for (int64_t lane = groups_; lane < lanes_; ++lane) rows[lane] = rows[lane - groups_];
    }
  }

  // A row at a time where the target's pixels have no gap between them.
  void MergeTargets(const T* from, int64_t pitch, int64_t groups,
                    const BoxPatches<T>& boxes) const {
    for (const BoxPatch<T>& box : boxes) {
      const Point& size = box.target.size;
      const int64_t step = box.target.pitch[2] == groups * channels_.targets ? size[2] : 1;
      ForEachPoint({size[0], size[1], 1}, [&](Point at) {
        for (; at[2] < size[2]; at[2] += step) {
          planes_.Merge(from + at[2] * groups, pitch, step * groups, channels_.targets,
                        box.target.At(at));
        }
        from += RoundUp(size[2], run_) * groups;
      });
    }
  }

  const GemmKernels<T>& kernels_;
  Planes<T> planes_;
  Channels channels_;
  Point stride_;
  int64_t groups_;
  int64_t run_;
  int64_t lanes_;  // For the groups of a run, in whole vectors.
};

template <typename T>
class LanewiseReducer final : public Reducer<T> {
 public:
  LanewiseReducer(const Problem& problem, const Machine& machine)
      : kernels_(simd::KernelsFor<GemmKernels<T>>(machine.isa)),
        planes_(machine.isa),
        channels_(problem, Pass::kFilterGradient),
        stride_(problem.Each(&Axis::stride)),
        taps_(problem.taps()),
        run_(PixelsPerRun(problem, Pass::kFilterGradient, machine.isa)) {}

  ReductionBlocking blocking() const override {
    ReductionBlocking blocking;
    const int64_t groups = GroupsPerBlock(channels_, taps_);
    blocking.pixels = PixelsPerBundle<T>(channels_, groups, stride_);
    blocking.least_split_pixels = 256;
    blocking.block = {groups, channels_.sources, channels_.targets};
    blocking.unit = {16, channels_.sources, channels_.targets};
    if (channels_.sources > 1 || channels_.targets > 1 || run_ > 1)
      blocking.staging = Staging::kDense;
    return blocking;
  }

  int64_t ScratchBytes(const Bundles& bundles, const BlockSize& most) const override {
    return Buffers(bundles, most, run_).layout.bytes();
  }

  void Accumulate(const ReductionTask& task, const BoxPatches<const T>& boxes,
                  bool first) const override {
    const Phase& phase = task.bundles.phase();
    const Buffers buffers(task.bundles, task.most, run_);
    const int64_t groups = task.block.groups.size();
    planes_.SplitSources(boxes, groups, channels_.sources, buffers.sources.In(task.scratch),
                         buffers.source_pitch);
    const T** a = buffers.a.In(task.scratch);
    T** c = buffers.c.In(task.scratch);
    int32_t* offsets = buffers.offsets.In(task.scratch);
    const Patch<const T>& source = boxes[0].source;

    int64_t rows = 0;
    ForEachTerm(phase, source.pitch, channels_.sources, buffers.source_pitch, [&](int64_t offset) {
      a[rows] = source.data + offset;
      c[rows] = buffers.sums.In(task.scratch) + rows * channels_.targets * buffers.sum_pitch;
      ++rows;
    });
    int64_t pixels = 0;
    for (const BoxPatch<const T>& box : boxes) pixels += Volume(box.target.size);

    LanewiseGemm<T> gemm;
    const T* gradients = boxes[0].target.data;
    gemm.b_step = boxes[0].target.pitch[2];
    gemm.b_pitch = buffers.target_pitch;
    if (channels_.targets > 1) {
      planes_.Split(gradients, pixels * groups, channels_.targets, buffers.targets.In(task.scratch),
                    gemm.b_pitch);
      gradients = buffers.targets.In(task.scratch);
      gemm.b_step = groups;
    }
    gemm.rows = rows;
    gemm.columns = channels_.targets;
    gemm.lanes = groups;
    gemm.a = a;
    gemm.c = c;
    gemm.c_pitch = buffers.sum_pitch;
    if (run_ > 1) {
      if (first) std::fill_n(c[0], rows * channels_.targets * buffers.sum_pitch, T{0});
      return SumRuns(phase, boxes, gradients, offsets, gemm);
    }

    int32_t* next = offsets;
    for (const BoxPatch<const T>& box : boxes) {
      ForEachTarget(phase, box, [&](const T* pixel, const T*) {
        *next++ = static_cast<int32_t>(pixel - source.data);
      });
    }
    const int64_t slice = EvenPart(pixels, kSlicePixels);
    for (int64_t pixel = 0; pixel < pixels; pixel += slice) {
      gemm.depth = std::min(slice, pixels - pixel);
      gemm.depth_offsets = offsets + pixel;
      gemm.b = gradients + pixel * gemm.b_step;
      gemm.accumulate = !first || pixel > 0;
      kernels_.multiply_lanewise(gemm);
    }
  }

  void WriteSums(const ReductionTask& task, const FilterWriter<T>& filter) const override {
    const Buffers buffers(task.bundles, task.most, run_);
    T* sums = buffers.sums.In(task.scratch);
    const int64_t groups = task.block.groups.size();
    for (int64_t row = 0; run_ > 1 && row < buffers.rows * channels_.targets; ++row) {
      T* lanes = sums + row * buffers.sum_pitch;
      for (int64_t lane = run_ * groups - 1; lane >= groups; --lane)
        lanes[lane - groups] += lanes[lane];
    }
    for (int64_t row = 0; row < taps_ * channels_.sources;
         ++row, sums += channels_.targets * buffers.sum_pitch) {
      filter.WriteAcrossGroups(sums, buffers.sum_pitch, row / channels_.sources, task.block.groups,
                               row % channels_.sources, task.block.targets);
    }
  }

 private:
  struct Buffers {
    Buffers(const Bundles& bundles, const BlockSize& most, int64_t run)
        : rows(Volume(bundles.phase().taps()) * most.sources),
          sum_pitch(RoundUp(run * most.groups, 16)),
          source_pitch(PlanePitch<T>(bundles.source_pixels(), most.groups)),
          target_pitch(PlanePitch<T>(bundles.target_pixels(), most.groups)),
          sums(layout.Reserve<T>(rows * most.targets * sum_pitch)),
          sources(layout.Reserve<T>(most.sources > 1 ? most.sources * source_pitch : 0)),
          targets(layout.Reserve<T>(most.targets > 1 ? most.targets * target_pitch : 0)),
          a(layout.Reserve<const T*>(rows)),
          c(layout.Reserve<T*>(rows)),
          offsets(layout.Reserve<int32_t>(bundles.target_pixels())) {}

    WorkspaceLayout layout;
    int64_t rows;
    int64_t sum_pitch;
    int64_t source_pitch;
    int64_t target_pitch;
    Slot<T> sums;
    Slot<T> sources;
    Slot<T> targets;
    Slot<const T*> a;
    Slot<T*> c;
    Slot<int32_t> offsets;
  };

  // Each pixel of a run has sums of its own, which WriteSums adds up. A row's last pixels are a
  // shorter run, and a product of their own.
  void SumRuns(const Phase& phase, const BoxPatches<const T>& boxes, const T* gradients,
               int32_t* offsets, LanewiseGemm<T> gemm) const {
    const int64_t groups = gemm.lanes;
    gemm.b_step = run_ * groups;
    gemm.accumulate = true;
    gemm.depth_offsets = offsets;
    for (const BoxPatch<const T>& box : boxes) {
      const int64_t width = box.target.size[2];
      for (int64_t run = 0; run * run_ < width; ++run)
        offsets[run] = static_cast<int32_t>(run * gemm.b_step);
      ForEachRow(phase, box, [&](const T* row, const T*) {
        for (int64_t done = 0; done < width; done += gemm.depth * gemm.lanes / groups) {
          gemm.depth = std::max<int64_t>((width - done) / run_, 1);
          gemm.lanes = std::min(width - done, run_) * groups;
          gemm.a_offset = row - boxes[0].source.data + done * groups;
          gemm.b = gradients + done * groups;
          kernels_.multiply_lanewise(gemm);
        }
        gradients += width * groups;
      });
    }
  }

  const GemmKernels<T>& kernels_;
  Planes<T> planes_;
  Channels channels_;
  Point stride_;
  int64_t taps_;
  int64_t run_;
};

Result<double> Cost(const Problem& problem, Pass pass, simd::Isa isa) {
  if (problem.group_inputs > kWidestGroup ||
      problem.group_inputs * problem.group_outputs > kLargestMultiplier) {
    return Error("it takes groups of up to ", kWidestGroup, " input channels and ",
                 kLargestMultiplier, " weights a tap, and these have ", problem.group_inputs,
                 " and ", problem.group_inputs * problem.group_outputs);
  }
  const Channels channels(problem, pass);
  const double terms = TapsPerTarget(problem, pass) * Times(channels.sources);
  if (pass != Pass::kFilterGradient && terms > kMostChainTerms)
    return Error("its sums are too long to keep the error bound");

  // The runs in a row of targets. A stride or a dilation cuts that row into shorter ones.
  const Axis& row = problem.axes[2];
  const int64_t width = std::max<int64_t>(
      (pass == Pass::kInputGradient ? row.input / row.stride : row.output) / row.dilation, 1);
  const int64_t run = PixelsPerRun(problem, pass, isa);
  const int64_t runs = CeilDiv(width, run);
  const double vectors = Targets(problem, pass) / Times(width) *
                         Times(runs, CeilDiv(run * channels.groups, VectorLanes(problem, isa)));

  const double slice = run > 1 ? Times(runs) / 2 : kSlicePixels;
  const double product = pass == Pass::kFilterGradient
                             ? terms / slice * ProductCycles(slice, channels.targets)
                             : ProductCycles(terms, channels.targets);
  const int64_t dealt =
      (channels.sources > 1 ? channels.sources : 0) + (channels.targets > 1 ? channels.targets : 0);
  // The loads of a run straddle cache lines, and its few groups are dealt a lane at a time.
  if (run > 1) return vectors * (Times(2, product, channels.targets) + Times(16, dealt));
  // Dealing a vector into planes takes about 4 cycles, and so does staging one.
  return vectors * (Times(product, channels.targets) + Times(4, dealt + 1));
}

bool IsUngrouped(const Problem& problem) { return problem.groups == 1 && problem.group_inputs > 1; }

}  // namespace

Result<double> LanewiseCost(const Problem& problem, Pass pass, simd::Isa isa, FilterUse) {
  if (!IsUngrouped(problem)) return Cost(problem, pass, isa);
  return Error("it needs groups, and all ", problem.group_inputs, " input channels are in one");
}

// One group of a few channels is a GEMM too narrow for its vectors, which runs of pixels fill.
Result<double> NarrowCost(const Problem& problem, Pass pass, simd::Isa isa, FilterUse) {
  if (IsUngrouped(problem) && PixelsPerRun(problem, pass, isa) > 1) return Cost(problem, pass, isa);
  return Error("it takes one group, with runs of pixels");
}

Result<std::unique_ptr<Plan>> PlanLanewise(const Problem& problem, Pass pass,
                                           const Machine& machine) {
  return PlanWith<LanewiseCorrelator, LanewiseReducer>(problem, pass, machine);
}

}  // namespace tfops::conv
