#include "cc/conv/cpu/gemm/strip_reducer.h"

#include <algorithm>
#include <array>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/driver/reduction_plan.h"
#include "cc/conv/cpu/gemm/gemm_choice.h"
#include "cc/conv/cpu/gemm/strip_kernel.h"

namespace tfops::conv {
namespace {

// A block packs its own operands, so it should be large. Its sums are read and written for each
// slice, so they should not outgrow L2.
constexpr int64_t kMostRows = 512;
constexpr int64_t kMostColumns = 256;
// A narrow layer's bundle has several slices, so that it pays for its setting up.
constexpr int64_t kBundleBytes = 256 * kKiB;

class StripReducer final : public Reducer<float> {
 public:
  StripReducer(const Problem& problem, simd::Isa isa)
      : kernels_(simd::KernelsFor<StripKernels>(isa)),
        channels_(problem, Pass::kFilterGradient),
        taps_(problem.taps()) {}

  ReductionBlocking blocking() const override {
    ReductionBlocking blocking;
    BlockSize& block = blocking.block;
    block.groups = 1;
    block.targets = Part(channels_.targets, kMostColumns);
    block.sources = Part(channels_.sources, kMostRows / taps_);
    blocking.unit = {1, kStagingSlack, 2 * kStagingSlack};
    blocking.staging = Staging::kClipped;
    blocking.looks_ahead = true;
    const int64_t slice_bytes =
        kernels_.most_depth * (block.sources + block.targets) * kSizeOf<float>;
    blocking.pixels = kernels_.most_depth * std::max<int64_t>(kBundleBytes / slice_bytes, 1);
    return blocking;
  }

  int64_t ScratchBytes(const Bundles&, const BlockSize& most) const override {
    return Buffers(*this, most).layout.bytes();
  }

  void Accumulate(const ReductionTask& task, const BoxPatches<const float>& boxes,
                  bool first) const override {
    const Buffers buffers(*this, task.most);
    float* a = buffers.a.In(task.scratch);
    float* b = buffers.b.In(task.scratch);
    StripProduct product = {Rows(task.block.sources.size()),
                            Strips(task.block.targets.size()),
                            0,
                            a,
                            b,
                            buffers.sums.In(task.scratch),
                            buffers.pitch,
                            !first,
                            task.lookahead};
    const auto multiply = [&] {
      kernels_.multiply(product);
      product.depth = 0;
      product.accumulate = true;
    };

    int64_t terms = 0;
    for (const BoxPatch<const float>& box : boxes) terms += Volume(box.target.size);
    task.lookahead->Spread(kernels_.tiles(product.rows, product.width) * terms);
    const int64_t depth = EvenPart(terms, kernels_.most_depth, 4);
    for (const BoxPatch<const float>& box : boxes) {
      const Patch<const float>& target = box.target;
      ForEachPoint({target.size[0], target.size[1], 1}, [&](Point at) {
        while (at[2] < target.size[2]) {
          const int64_t count = std::min(target.size[2] - at[2], depth - product.depth);
          const int64_t offset = product.depth * kernels_.vector_lanes;
          PackSources(task, box, at, count, a + offset);
          kernels_.pack(target.At(at), target.pitch[2], count, task.block.targets.size(),
                        b + offset);
          at[2] += count;
          product.depth += count;
          if (product.depth == depth) multiply();
        }
      });
    }
    if (product.depth > 0) multiply();
  }

  void WriteSums(const ReductionTask& task, const FilterWriter<float>& filter) const override {
    const Buffers buffers(*this, task.most);
    const auto& [groups, sources, targets] = task.block;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      filter.Write(buffers.sums.In(task.scratch) + tap * TapRows(sources.size()) * buffers.pitch,
                   buffers.pitch, tap, groups.begin, sources, targets);
    }
  }

 private:
  struct Buffers {
    Buffers(const StripReducer& self, const BlockSize& most)
        : pitch(PaddedPitch<float>(RoundUp(most.targets, kStagingSlack))),
          sums(layout.Reserve<float>(self.Rows(most.sources) * pitch)),
          a(layout.Reserve<float>(self.Strips(self.Rows(most.sources)) *
                                  self.kernels_.strip_pitch)),
          b(layout.Reserve<float>(self.Strips(most.targets) * self.kernels_.strip_pitch)) {}

    WorkspaceLayout layout;
    int64_t pitch;
    Slot<float> sums;
    Slot<float> a;
    Slot<float> b;
  };

  static int64_t Part(int64_t channels, int64_t most) {
    return std::min(EvenPart(channels, most, kStagingSlack), channels);
  }
  int64_t Strips(int64_t channels) const { return CeilDiv(channels, kernels_.vector_lanes); }
  // Each tap starts a strip of its own. Rows that stand for no channel are summed and dropped.
  int64_t TapRows(int64_t sources) const { return Strips(sources) * kernels_.vector_lanes; }
  int64_t Rows(int64_t sources) const {
    return RoundUp((taps_ - 1) * TapRows(sources) + sources, kMostStripTileRows);
  }

  // Packs what each tap reads for `count` targets of a row, from `at` on.
  void PackSources(const ReductionTask& task, const BoxPatch<const float>& box, const Point& at,
                   int64_t count, float* to) const {
    static constexpr std::array<float, kMostRows> kZeros = {};
    const Phase& phase = task.bundles.phase();
    const Patch<const float>& source = box.source;
    const int64_t channels = task.block.sources.size();
    const int64_t stride = phase.axes[2].stride;
    ForEachPoint(phase.taps(), [&](const Point& tap) {
      Point first;
      for (int i = 0; i < kAxes; ++i)
        first[i] = at[i] * phase.axes[i].stride + tap[i] - box.margin[i];
      const auto pack = [&](const float* from, int64_t pitch, Range terms) {
        if (terms.size() == 0) return;
        kernels_.pack(from, pitch, terms.size(), channels,
                      to + terms.begin * kernels_.vector_lanes);
      };
      const bool row_exists =
          first[0] >= 0 && first[0] < source.size[0] && first[1] >= 0 && first[1] < source.size[1];
      const Range inside =
          row_exists ? StepsInside(first[2], stride, count, source.size[2]) : Range{};
      pack(kZeros.data(), 0, {0, inside.begin});
      first[2] += inside.begin * stride;
      if (inside.size() > 0) pack(source.At(first), stride * source.pitch[2], inside);
      pack(kZeros.data(), 0, {inside.end, count});
      to += Strips(channels) * kernels_.strip_pitch;
    });
  }

  const StripKernels& kernels_;
  Channels channels_;
  int64_t taps_;
};

}  // namespace

bool PacksStrips(const Problem& problem, simd::Isa isa) {
  // With fewer channels than the widest vector has, a strip would be mostly empty.
  constexpr int64_t kLeastChannels = 16;
  return problem.dtype != DType::kFloat64 && !SumsPairs(problem, Pass::kFilterGradient, isa) &&
         problem.taps() * kStagingSlack <= kMostRows && problem.group_inputs >= kLeastChannels &&
         problem.group_outputs >= kLeastChannels;
}

Result<std::unique_ptr<Plan>> PlanStrips(const Problem& problem, const Machine& machine) {
  return MakeReductionPlan<float>(problem, machine,
                                  std::make_unique<StripReducer>(problem, machine.isa));
}

}  // namespace tfops::conv
