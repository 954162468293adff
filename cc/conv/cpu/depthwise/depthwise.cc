// Depthwise convolution and narrow groups, where GEMM would leave most lanes idle. The usual shapes
// run straight from the tensors on the kernels of band_kernel.h and depthwise_kernel.h, and the
// rest in lanewise.cc.
#include <algorithm>
#include <array>
#include <memory>
#include <type_traits>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/depthwise/band_kernel.h"
#include "cc/conv/cpu/depthwise/depthwise_kernel.h"
#include "cc/conv/cpu/driver/plan_with.h"
#include "cc/conv/cpu/methods.h"

namespace tfops::conv {
namespace {

// A tensor is read fastest from end to end: channels-last that makes blocks wide, and
// channels-first narrow, so that a bundle holds long stretches of each plane.
constexpr int64_t kBlockChannels = 512;
constexpr int64_t kBlockPlanes = 32;
// But every tile reads the block's whole filter, so a large one is cut to stay in L1. A strided
// layer is not, since it waits on memory.
constexpr int64_t kCachedWeights = 9 * kBlockChannels;
constexpr int64_t kLeastBlockChannels = 64;
// What a few cores can expect to keep of a shared level 3 cache. Prefetching from it only costs.
constexpr int64_t kCachedBytes = 4 * kMiB;

int64_t GroupsPerBlock(const Problem& problem) {
  int64_t channels = problem.layout == Layout::kChannelsLast ? kBlockChannels : kBlockPlanes;
  if (problem.axes[2].stride == 1)
    channels = std::min(channels, std::max(kCachedWeights / problem.taps(), kLeastBlockChannels));
  const int64_t turns = problem.group_inputs;
  const int64_t most =
      std::min(channels / turns, kMostWindowElements / (problem.taps() * turns * turns));
  return std::min(EvenPart(problem.groups, most, kStagingSlack / turns), problem.groups);
}

class RowSlider {
 public:
  RowSlider(const Problem& problem, simd::Isa isa)
      : kernels_(simd::KernelsFor<DepthwiseKernels>(isa)),
        bands_(simd::KernelsFor<BandKernels>(isa)),
        turns_(problem.group_inputs),
        groups_(GroupsPerBlock(problem)),
        pitch_(PaddedPitch<float>(RoundUp(groups_ * turns_, kStagingSlack))),
        from_memory_((problem.input_elements() + problem.output_elements()) *
                         SizeOf(problem.dtype) >
                     kCachedBytes) {}

  const DepthwiseKernels& kernels() const { return kernels_; }
  const BandKernels& bands() const { return bands_; }
  int64_t turns() const { return turns_; }
  int64_t pitch() const { return pitch_; }
  int64_t groups() const { return groups_; }
  int64_t FilterElements(const Phase& phase) const {
    return Volume(phase.taps()) * turns_ * pitch_;
  }
  static int64_t FilterRows(const Phase& phase) { return phase.axes[0].taps * phase.axes[1].taps; }

  // Where tensors are staged, a bundle's sources and targets share L2.
  int64_t PixelsPerBundle() const {
    return std::clamp<int64_t>(256 * kKiB / (pitch_ * kSizeOf<float>), 32, 2048);
  }

  // Calls visit(place in the kernels' filter, place in a matrix of targets by groups) for the
  // weights of one tap and source channel.
  template <typename Visit>
  void ForEachWeight(int64_t row_taps, int64_t tap, int64_t source, int64_t groups,
                     Visit visit) const {
    for (int64_t target = 0; target < turns_; ++target) {
      const int64_t line =
          (tap / row_taps * turns_ + (source ^ target)) * row_taps + tap % row_taps;
      for (int64_t group = 0; group < groups; ++group) {
        visit(line * pitch_ + group * turns_ + target, target * groups + group);
      }
    }
  }

  // Calls visit_plane(plane, target) for the planes that suit the band kernels. Of the others, it
  // calls visit_row(slide, target, taps) for each row of targets, and each part of a filter row.
  template <typename Target, typename VisitPlane, typename VisitRow>
  void Walk(const Phase& phase, const Block& block, const BoxPatches<Target>& boxes, RowPair* pairs,
            VisitPlane visit_plane, VisitRow visit_row) const {
    const int64_t channels = block.groups.size() * turns_;
    // The two kinds of kernel sum a filter gradient in different orders. So there the choice must
    // not depend on a block's channels, which follow the number of threads.
    constexpr bool kIsFilterGradient = std::is_const_v<Target>;
    const bool may_band = kIsFilterGradient || channels >= bands_.least_channels;
    for (const auto& box : boxes) {
      if (may_band && SuitsBands(phase, box)) {
        ForEachPlane(phase, channels, box, visit_plane);
      } else {
        ForEachRow(phase, channels, box, pairs, visit_row);
      }
    }
  }

 private:
  template <typename Box>
  bool SuitsBands(const Phase& phase, const Box& box) const {
    const auto& [source, target, margin] = box;
    const bool columns_meet_source =
        source.size[2] > 0 && margin[2] < kBandTaps && target.size[2] - margin[2] <= source.size[2];
    const bool planes_meet_source =
        margin[0] == 0 && (target.size[0] - 1) * phase.axes[0].stride < source.size[0];
    return turns_ == 1 && phase.taps() == Point{1, kBandTaps, kBandTaps} &&
           phase.axes[1].stride == 1 && phase.axes[2].stride == 1 && columns_meet_source &&
           planes_meet_source;
  }

  template <typename Box, typename Visit>
  void ForEachPlane(const Phase& phase, int64_t channels, const Box& box, Visit visit) const {
    const auto axis = [&](int i) {
      return BandAxis{box.source.size[i], box.source.pitch[i], box.target.size[i],
                      box.target.pitch[i], box.margin[i]};
    };
    for (int64_t d = 0; d < box.target.size[0]; ++d) {
      const float* source = box.source.At({d * phase.axes[0].stride, 0, 0});
      visit(BandedPlane{source, axis(1), axis(2), channels, pitch_, from_memory_},
            box.target.At({d, 0, 0}));
    }
  }

  template <typename Box, typename Visit>
  void ForEachRow(const Phase& phase, int64_t channels, const Box& box, RowPair* pairs,
                  Visit visit) const {
    const auto& [source, target, margin] = box;
    const int64_t part = EvenPart(phase.axes[2].taps, kernels_.most_taps);
    Slide slide = {phase.axes[2].taps,
                   phase.axes[2].stride,
                   turns_,
                   channels,
                   pitch_,
                   phase.axes[2].taps,
                   pairs,
                   0,
                   source.pitch[2],
                   source.size[2],
                   margin[2],
                   target.pitch[2],
                   target.size[2]};
    slide.from_memory = from_memory_;
    for (int64_t d = 0; d < target.size[0]; ++d) {
      for (int64_t h = 0; h < target.size[1]; ++h) {
        const Point first = {d * phase.axes[0].stride - margin[0],
                             h * phase.axes[1].stride - margin[1], 0};
        const Range planes = Overlap(first[0], phase.axes[0].taps, source.size[0]);
        const Range rows = Overlap(first[1], phase.axes[1].taps, source.size[1]);
        slide.pair_count = 0;
        for (int64_t i = planes.begin; i < planes.end; ++i) {
          for (int64_t j = rows.begin; j < rows.end; ++j) {
            pairs[slide.pair_count++] = {source.At({first[0] + i, first[1] + j, 0}),
                                         i * phase.axes[1].taps + j};
          }
        }
        for (int64_t tap = 0; tap < slide.filter_taps; tap += part) {
          slide.taps = std::min(part, slide.filter_taps - tap);
          slide.margin = margin[2] - tap;
          slide.accumulate = tap > 0;
          visit(slide, target.At({d, h, 0}), Range{tap, tap + slide.taps});
        }
      }
    }
  }

  const DepthwiseKernels& kernels_;
  const BandKernels& bands_;
  int64_t turns_;
  int64_t groups_;  // In a block.
  int64_t pitch_;
  bool from_memory_;
};

class DepthwiseCorrelator final : public Correlator<float> {
 public:
  DepthwiseCorrelator(const Problem& problem, simd::Isa isa) : slider_(problem, isa) {}

  CorrelationBlocking blocking() const override {
    CorrelationBlocking blocking;
    blocking.pixels = slider_.PixelsPerBundle();
    blocking.least_pixels = 64;
    blocking.groups = slider_.groups();
    blocking.targets = slider_.turns();
    blocking.staging = Staging::kClipped;
    return blocking;
  }

  int64_t Slices(const Phase&) const override { return 1; }
  int64_t PieceElements(const Phase& phase) const override { return slider_.FilterElements(phase); }

  void Pack(const FilterReader<float>& filter, const Phase& phase, Range groups, Range targets,
            int64_t, float* piece) const override {
    std::array<float, kBlockChannels> weights;
    for (int64_t tap = 0; tap < Volume(phase.taps()); ++tap) {
      if (slider_.turns() == 1) {
        filter.ReadAcrossGroups(tap, groups, 0, targets, piece + tap * slider_.pitch(), 0);
        continue;
      }
      for (int64_t source = 0; source < slider_.turns(); ++source) {
        filter.ReadAcrossGroups(tap, groups, source, targets, weights.data(), groups.size());
        slider_.ForEachWeight(phase.axes[2].taps, tap, source, groups.size(),
                              [&](int64_t to, int64_t from) { piece[to] = weights[from]; });
      }
    }
  }

  int64_t ScratchBytes(const Bundles& bundles) const override {
    return slider_.FilterRows(bundles.phase()) * kSizeOf<RowPair>;
  }

  void Correlate(const CorrelationTask<float>& task) const override {
    const float* filter = task.filter(task.block.targets, 0);
    slider_.Walk(
        task.bundles.phase(), task.block, task.boxes, Slot<RowPair>().In(task.scratch),
        [&](const BandedPlane& plane, float* target) {
          slider_.bands().correlate(plane, filter, task.epilogue, target);
        },
        [&](const Slide& slide, float* target, Range taps) {
          const bool last = taps.end == slide.filter_taps;
          const auto [bias, activation] = task.epilogue;
          slider_.kernels().correlate(slide, filter + taps.begin * slide.filter_pitch,
                                      {bias, last ? activation : Activation::kNone}, target);
        });
  }

 private:
  RowSlider slider_;
};

class DepthwiseReducer final : public Reducer<float> {
 public:
  DepthwiseReducer(const Problem& problem, simd::Isa isa) : slider_(problem, isa) {}

  ReductionBlocking blocking() const override {
    ReductionBlocking blocking;
    blocking.pixels = slider_.PixelsPerBundle();
    blocking.least_split_pixels = 256;
    blocking.block = {slider_.groups(), slider_.turns(), slider_.turns()};
    blocking.unit = {kStagingSlack / slider_.turns(), slider_.turns(), slider_.turns()};
    blocking.staging = Staging::kClipped;
    return blocking;
  }

  int64_t ScratchBytes(const Bundles& bundles, const BlockSize&) const override {
    return Buffers(slider_, bundles.phase()).layout.bytes();
  }

  void Accumulate(const ReductionTask& task, const BoxPatches<const float>& boxes,
                  bool first) const override {
    const Phase& phase = task.bundles.phase();
    const Buffers buffers(slider_, phase);
    float* sums = buffers.sums.In(task.scratch);
    if (first) std::fill_n(sums, slider_.FilterElements(phase), 0.0f);
    slider_.Walk(
        phase, task.block, boxes, buffers.pairs.In(task.scratch),
        [&](const BandedPlane& plane, const float* target) {
          slider_.bands().reduce(plane, target, sums);
        },
        [&](const Slide& slide, const float* target, Range taps) {
          slider_.kernels().reduce(slide, target, sums + taps.begin * slide.filter_pitch);
        });
  }

  void WriteSums(const ReductionTask& task, const FilterWriter<float>& filter) const override {
    const Phase& phase = task.bundles.phase();
    const float* sums = Buffers(slider_, phase).sums.In(task.scratch);
    const Range groups = task.block.groups;
    std::array<float, kBlockChannels> weights;
    for (int64_t tap = 0; tap < Volume(phase.taps()); ++tap) {
      if (slider_.turns() == 1) {
        filter.WriteAcrossGroups(sums + tap * slider_.pitch(), 0, tap, groups, 0,
                                 task.block.targets);
        continue;
      }
      for (int64_t source = 0; source < slider_.turns(); ++source) {
        slider_.ForEachWeight(phase.axes[2].taps, tap, source, groups.size(),
                              [&](int64_t from, int64_t to) { weights[to] = sums[from]; });
        filter.WriteAcrossGroups(weights.data(), groups.size(), tap, groups, source,
                                 task.block.targets);
      }
    }
  }

 private:
  struct Buffers {
    Buffers(const RowSlider& slider, const Phase& phase)
        : sums(layout.Reserve<float>(slider.FilterElements(phase))),
          pairs(layout.Reserve<RowPair>(slider.FilterRows(phase))) {}

    WorkspaceLayout layout;
    Slot<float> sums;
    Slot<RowPair> pairs;
  };

  RowSlider slider_;
};

bool FitsRowKernels(const Problem& problem, simd::Isa isa) {
  const int64_t turns = problem.group_inputs;
  const int64_t most_turns = simd::KernelsFor<DepthwiseKernels>(isa).most_turns;
  const Axis& row = problem.axes[2];
  return problem.dtype != DType::kFloat64 && (problem.groups > 1 || turns == 1) &&
         turns == problem.group_outputs && most_turns % turns == 0 &&
         row.stride <= kMostRowStride && (turns == 1 || row.filter <= kMostTurnedTaps) &&
         problem.taps() <= kMostChainTerms;
}

}  // namespace

Result<double> DepthwiseCost(const Problem& problem, Pass, simd::Isa isa, FilterUse) {
  if (!FitsRowKernels(problem, isa)) return Error("its row kernels do not take this shape");
  const int64_t vectors = CeilDiv(problem.output_channels(), VectorLanes(problem, isa));
  const double slides =
      Times(CeilDiv(problem.axes[2].filter, simd::KernelsFor<DepthwiseKernels>(isa).most_taps));
  return Times(problem.batch, problem.output_pixels(), vectors, slides,
               ProductCycles(Times(problem.taps(), problem.group_inputs) / slides, 2));
}

Result<std::unique_ptr<Plan>> PlanDepthwise(const Problem& problem, Pass pass,
                                            const Machine& machine) {
  if (pass == Pass::kFilterGradient) {
    return MakeReductionPlan<float>(problem, machine,
                                    std::make_unique<DepthwiseReducer>(problem, machine.isa));
  }
  return MakeCorrelationPlan<float>(problem, pass, machine,
                                    std::make_unique<DepthwiseCorrelator>(problem, machine.isa));
}

}  // namespace tfops::conv
