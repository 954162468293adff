#include "cc/conv/cpu/gemm/strip_reducer.h"

#include <algorithm>
#include <array>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/driver/reduction_plan.h"
#include "cc/conv/cpu/gemm/gemm_choice.h"
#include "cc/conv/cpu/gemm/sparse_kernel.h"
#include "cc/conv/cpu/gemm/strip_kernel.h"

namespace tfops::conv {
namespace {

// A block packs its own operands, so it should be large. But every panel reads all strips of A,
// which must stay in L2 beside the tensor that they are packed from. Several taps pack the same
// pixels, so that their tensor is small. With one tap it is as large as the strips.
constexpr int64_t kMostRows = 512;
constexpr int64_t kMostPointwiseRows = 384;
constexpr int64_t kMostColumns = 1024;
// A narrow layer's bundle has several slices, so that it pays for its setting up.
constexpr int64_t kBundleBytes = 128 * kKiB;
// From this many pixels on, the tensors seldom fit in the caches, and it pays to prefetch the next
// bundle. A slice then has at most kShortDepth terms, which leaves room for that bundle in L2.
constexpr int64_t kLookaheadPixels = 2 * kKiB;
constexpr int64_t kShortDepth = 128;
// A 1 x 1 layer with fewer pixels than this tends to have many channels. Each split then has many
// sums to write and add, so its splits are made longer.
constexpr int64_t kManyPixels = 8 * kKiB;

class StripReducer final : public Reducer<float> {
 public:
  StripReducer(const Problem& problem, simd::Isa isa)
      : kernels_(simd::KernelsFor<StripKernels>(isa)),
        sparse_(simd::KernelsFor<SparseKernels>(isa)),
        channels_(problem, Pass::kFilterGradient),
        taps_(problem.taps()),
        pixels_(problem.batch * problem.output_pixels()),
        result_pitch_(problem.output_channels()),
        sparse_below_(
            SparseBelow(problem, isa, taps_ * channels_.sources, pixels_, channels_.targets)) {}

  ReductionBlocking blocking() const override {
    ReductionBlocking blocking;
    BlockSize& block = blocking.block;
    block.groups = 1;
    block.targets = Part(channels_.targets, kMostColumns);
    block.sources = Part(channels_.sources, kMostRows / taps_);
    if (taps_ == 1 && channels_.sources > kMostPointwiseRows) {
      // With an even number of blocks, two threads get equal work without shrinking them.
      const int64_t blocks = RoundUp(CeilDiv(channels_.sources, kMostPointwiseRows), 2);
      block.sources = RoundUp(CeilDiv(channels_.sources, blocks), kStagingSlack);
    }
    // A smaller block packs its operands once more, and a split has sums of its own to add.
    blocking.tasks_per_thread = 1;
    if (taps_ == 1 && pixels_ < kManyPixels) blocking.least_split_pixels = 2 * kKiB;
    blocking.unit = {1, kStagingSlack, 2 * kStagingSlack};
    if (sparse_below_ > 0) blocking.unit.targets = kLeastSparseColumns;
    blocking.staging = Staging::kClipped;
    blocking.looks_ahead = pixels_ >= kLookaheadPixels;
    const int64_t depth =
        blocking.looks_ahead ? std::min(kernels_.most_depth, kShortDepth) : kernels_.most_depth;
    const int64_t slice_bytes = depth * (block.sources + block.targets) * kSizeOf<float>;
    blocking.pixels = depth * std::max<int64_t>(kBundleBytes / slice_bytes, 1);
    blocking.sparse_below = sparse_below_;
    return blocking;
  }

  int64_t ScratchBytes(const Bundles&, const BlockSize& most) const override {
    return Buffers(*this, most).layout.bytes();
  }

  void Accumulate(const ReductionTask& task, const BoxPatches<const float>& boxes,
                  bool first) const override {
    const Buffers buffers(*this, task.most);
    const float** a = buffers.a.In(task.scratch);
    const float** b = buffers.b.In(task.scratch);
    float* sums = buffers.sums.In(task.scratch);
    StripProduct product = {taps_,
                            TapRows(task.block.sources.size()),
                            CeilDiv(task.block.targets.size(), kernels_.vector_lanes),
                            0,
                            a,
                            b,
                            buffers.strips.In(task.scratch),
                            first ? nullptr : sums,
                            buffers.pitch,
                            sums,
                            buffers.pitch,
                            task.lookahead};

    if (first) {  // Entries past the last term must be harmless to prefetch.
      std::fill_n(a, taps_ * kernels_.most_depth + kStripTermsAhead, sums);
      std::fill_n(b, kernels_.most_depth + kStripTermsAhead, sums);
    }

    int64_t terms = 0;
    for (const BoxPatch<const float>& box : boxes) terms += Volume(box.target.size);
    const int64_t rows = taps_ * product.tap_rows;
    task.lookahead->Spread(
        task.sparse ? SparseLookaheadTerms(rows, CeilDiv(product.width, kSparseTileVectors), terms)
                    : kernels_.tiles(rows, product.width) * terms);
    const int64_t depth = EvenPart(terms, kernels_.most_depth, 4);
    for (const BoxPatch<const float>& box : boxes) {
      const Patch<const float>& target = box.target;
      ForEachPoint({target.size[0], target.size[1], 1}, [&](Point at) {
        while (at[2] < target.size[2]) {
          const int64_t count = std::min(target.size[2] - at[2], depth - product.depth);
          ListSources(task, box, at, count, a + product.depth);
          List(target.At(at), target.pitch[2], {0, count}, b + product.depth);
          at[2] += count;
          product.depth += count;
          terms -= count;
          if (product.depth < depth && terms > 0) continue;
          if (terms == 0 && WritesResult(task)) {
            product.c = task.result;
            product.c_pitch = result_pitch_;
          }
          task.sparse ? sparse_.multiply_strips(product) : kernels_.multiply(product);
          product.depth = 0;
          product.added = sums;
        }
      });
    }
  }

  void WriteSums(const ReductionTask& task, const FilterWriter<float>& filter) const override {
    if (WritesResult(task)) return;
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
          strips(layout.Reserve<float>(self.StripElements(self.Rows(most.sources)))),
          a(layout.Reserve<const float*>(self.taps_ * self.kernels_.most_depth + kStripTermsAhead)),
          b(layout.Reserve<const float*>(self.kernels_.most_depth + kStripTermsAhead)) {}

    WorkspaceLayout layout;
    int64_t pitch;
    Slot<float> sums;
    Slot<float> strips;
    Slot<const float*> a;
    Slot<const float*> b;
  };

  static int64_t Part(int64_t channels, int64_t most) {
    return std::min(EvenPart(channels, most, kStagingSlack), channels);
  }
  // Each tap starts a strip of its own. Rows that stand for no channel are summed and dropped.
  int64_t TapRows(int64_t sources) const {
    return RoundUp(sources, std::max(kernels_.vector_lanes, kMostStripTileRows));
  }
  int64_t Rows(int64_t sources) const { return taps_ * TapRows(sources); }
  int64_t StripElements(int64_t rows) const {
    return std::max(kernels_.strip_elements(rows),
                    sparse_below_ > 0 ? sparse_.strip_elements(rows) : 0);
  }

  // Whether the last product stores its sums in the filter gradient itself, which saves a copy.
  bool WritesResult(const ReductionTask& task) const {
    const auto& [groups, sources, targets] = task.block;
    return task.result != nullptr && taps_ == 1 && TapRows(sources.size()) == sources.size() &&
           targets.size() % kernels_.vector_lanes == 0;
  }

  static void List(const float* from, int64_t pitch, Range terms, const float** to) {
    for (int64_t term = terms.begin; term < terms.end; ++term, from += pitch) to[term] = from;
  }

  // Lists what each tap reads for `count` targets of a row, from `at` on.
  void ListSources(const ReductionTask& task, const BoxPatch<const float>& box, const Point& at,
                   int64_t count, const float** to) const {
    static constexpr std::array<float, kMostRows> kZeros = {};
    const Phase& phase = task.bundles.phase();
    const Patch<const float>& source = box.source;
    const int64_t stride = phase.axes[2].stride;
    ForEachPoint(phase.taps(), [&](const Point& tap) {
      Point first;
      for (int i = 0; i < kAxes; ++i)
        first[i] = at[i] * phase.axes[i].stride + tap[i] - box.margin[i];
      const bool row_exists =
          first[0] >= 0 && first[0] < source.size[0] && first[1] >= 0 && first[1] < source.size[1];
      const Range inside =
          row_exists ? StepsInside(first[2], stride, count, source.size[2]) : Range{};
      List(kZeros.data(), 0, {0, inside.begin}, to);
      first[2] += inside.begin * stride;
      if (inside.size() > 0) List(source.At(first), stride * source.pitch[2], inside, to);
      List(kZeros.data(), 0, {inside.end, count}, to);
      to += kernels_.most_depth;
    });
  }

  const StripKernels& kernels_;
  const SparseKernels& sparse_;
  Channels channels_;
  int64_t taps_;
  int64_t pixels_;
  int64_t result_pitch_;
  double sparse_below_;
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
