// Implicit GEMM, which serves every geometry without an im2col matrix: pixels by (tap, channel)
// times the filter, and for the filter gradient (tap, channel) by pixels times the output gradient.
#include <algorithm>
#include <memory>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/driver/plan_with.h"
#include "cc/conv/cpu/gemm/indirection.h"
#include "cc/conv/cpu/methods.h"

namespace tfops::conv {
namespace {

// KC. A panel of 64-byte rows then takes half of a 32 KiB L1. AVX-512's wider panels stream from
// L2, which keeps up: halving their depth costs more in passes over C.
constexpr int64_t kSliceDepth = 256;
// In the filter gradient each k takes a cache line of A as well as of B.
constexpr int64_t kReductionDepth = kSliceDepth / 2;
// NC. A piece of the filter, KC x NC, takes a quarter of a 512 KiB L2.
constexpr int64_t kChunkTargets = 128;
// So does a bundle of pixels, and the next one while it is prefetched.
constexpr int64_t kBundleBytes = 128 * kKiB;
// Its tables of pointers stay in L1.
constexpr int64_t kMostBundlePixels = 1024;
// Narrow groups share a block of this many channels, so that staging copies whole cache lines.
constexpr int64_t kBlockChannels = 128;

// Whether the sum runs two bfloat16 terms a step. The two are neighbouring channels, or in the
// filter gradient neighbouring pixels of a row.
bool SumsPairs(const Problem& problem, Pass pass, simd::Isa isa) {
  if (problem.dtype != DType::kBFloat16 || !simd::MultipliesPairs(isa)) return false;
  if (pass == Pass::kFilterGradient) {
    return problem.axes[2].output % 2 == 0 && problem.axes[2].dilation == 1;
  }
  return problem.layout == Layout::kChannelsLast && Channels(problem, pass).sources % 2 == 0;
}

template <typename T>
class GemmCorrelator final : public Correlator<T> {
 public:
  GemmCorrelator(const Problem& problem, Pass pass, const Machine& machine)
      : kernels_(simd::KernelsFor<GemmKernels<T>>(machine.isa)),
        paired_(SumsPairs(problem, pass, machine.isa)),
        channels_(paired_ ? WithPairedSources(problem, pass) : problem, pass),
        groups_(channels_.GroupsWithin(kBlockChannels)),
        panel_(ChoosePanelWidth(kernels_, channels_.targets)),
        chunk_(groups_ > 1 ? RoundUp(channels_.targets, panel_)
                           : EvenPart(channels_.targets, kChunkTargets, panel_)) {}

  // MC. It takes 144 rows to hide the fetching of a panel, and 72 to pay for it.
  CorrelationBlocking blocking() const override {
    CorrelationBlocking blocking;
    const int64_t pixel_bytes = groups_ * (channels_.sources + channels_.targets) * kSizeOf<T>;
    blocking.pixels = std::clamp<int64_t>(kBundleBytes / pixel_bytes, 144, kMostBundlePixels);
    blocking.least_pixels = 72;
    blocking.paired_sources = paired_;
    blocking.looks_ahead = true;
    blocking.groups = groups_;
    blocking.targets = chunk_;
    blocking.staging = Staging::kPaddedUnlessPointwise;
    return blocking;
  }

  int64_t Slices(const Phase& phase) const override {
    return CeilDiv(Depth(phase), SliceDepth(phase));
  }
  int64_t PieceElements(const Phase& phase) const override {
    return groups_ * chunk_ * SliceDepth(phase);
  }

  // A piece is [group][panel][k][column].
  void Pack(const FilterReader<T>& filter, const Phase& phase, Range groups, Range targets,
            int64_t slice, T* piece) const override {
    const Range depth = PartOf(Depth(phase), SliceDepth(phase), slice);
    for (int64_t group = groups.begin; group < groups.end;
         ++group, piece += chunk_ * depth.size()) {
      for (int64_t k = depth.begin; k < depth.end;) {
        const int64_t source = k % channels_.sources;
        const Range sources = {source, std::min(channels_.sources, source + depth.end - k)};
        for (int64_t column = 0; column < targets.size(); column += panel_) {
          const Range panel = {targets.begin + column,
                               std::min(targets.begin + column + panel_, targets.end)};
          PackRows(filter, k / channels_.sources, group, sources, panel,
                   piece + column * depth.size() + (k - depth.begin) * panel_);
        }
        k += sources.size();
      }
    }
  }

  int64_t ScratchBytes(const Bundles& bundles) const override {
    return Tables(bundles, Depth(bundles.phase())).layout.bytes();
  }

  void Correlate(const CorrelationTask<T>& task) const override {
    const Phase& phase = task.bundles.phase();
    const Block& block = task.block;
    const Tables tables(task.bundles, Depth(phase));
    const T** a = tables.a.In(task.scratch);
    T** c = tables.c.In(task.scratch);
    int32_t* offsets = tables.offsets.In(task.scratch);

    int64_t rows = 0;
    for (const BoxPatch<T>& box : task.boxes) {
      ForEachTarget(phase, box, [&](const T* source, T* target) {
        a[rows] = source;
        c[rows++] = target;
      });
    }
    ForEachTerm(
        phase, task.boxes[0].source.pitch, channels_.sources, 1,
        [next = offsets](int64_t offset) mutable { *next++ = static_cast<int32_t>(offset); });

    Gemm<T> gemm;
    gemm.rows = rows;
    gemm.a = a;
    gemm.c = c;
    gemm.lookahead = &task.lookahead;
    gemm.b_step = gemm.panel_width = panel_;
    const int64_t slices = Slices(phase);
    for (int64_t slice = 0; slice < slices; ++slice) {
      const Range depth = PartOf(Depth(phase), SliceDepth(phase), slice);
      gemm.depth = depth.size();
      gemm.depth_offsets = offsets + depth.begin;
      gemm.b_pitch = depth.size() * panel_;
      gemm.accumulate = slice > 0;
      for (int64_t first = block.targets.begin; first < block.targets.end; first += chunk_) {
        const Range targets = {first, std::min(first + chunk_, block.targets.end)};
        gemm.columns = targets.size();
        gemm.b = task.filter(targets, slice);
        for (int64_t group = 0; group < block.groups.size();
             ++group, gemm.b += chunk_ * depth.size()) {
          gemm.a_offset = group * channels_.sources;
          gemm.c_offset = group * channels_.targets + first - block.targets.begin;
          if (slice == slices - 1) gemm.epilogue = task.epilogue.From(gemm.c_offset);
          (paired_ ? kernels_.multiply_pairs : kernels_.multiply)(gemm);
        }
      }
    }
  }

 private:
  struct Tables {
    Tables(const Bundles& bundles, int64_t depth)
        : a(layout.Reserve<const T*>(bundles.target_pixels())),
          c(layout.Reserve<T*>(bundles.target_pixels())),
          offsets(layout.Reserve<int32_t>(depth)) {}

    WorkspaceLayout layout;
    Slot<const T*> a;
    Slot<T*> c;
    Slot<int32_t> offsets;
  };

  void PackRows(const FilterReader<T>& filter, int64_t tap, int64_t group, Range sources,
                Range targets, T* to) const {
    if (!paired_) return filter.Read(tap, group, sources, targets, to, panel_);
    constexpr int64_t kWords = 16;
    alignas(kCacheLineBytes) T rows[2 * kWords * kWidestPanelColumns];
    for (int64_t first = sources.begin; first < sources.end; first += kWords) {
      const int64_t words = std::min(kWords, sources.end - first);
      filter.Read(tap, group, {2 * first, 2 * (first + words)}, targets, rows, panel_);
      for (int64_t k = 0; k < words; ++k, to += panel_) {
        kernels_.pair(rows + 2 * k * panel_, rows + (2 * k + 1) * panel_, to, panel_);
      }
    }
  }

  int64_t Depth(const Phase& phase) const { return Volume(phase.taps()) * channels_.sources; }
  int64_t SliceDepth(const Phase& phase) const {
    return EvenPart(Depth(phase), kSliceDepth, Depth(phase) > kSliceDepth ? 16 : 1);
  }

  const GemmKernels<T>& kernels_;
  bool paired_;
  Channels channels_;
  int64_t groups_;
  int64_t panel_;
  int64_t chunk_;
};

template <typename T>
class GemmReducer final : public Reducer<T> {
 public:
  GemmReducer(const Problem& problem, const Machine& machine)
      : kernels_(simd::KernelsFor<GemmKernels<T>>(machine.isa)),
        paired_(SumsPairs(problem, Pass::kFilterGradient, machine.isa)),
        channels_(problem, Pass::kFilterGradient),
        taps_(problem.taps()) {}

  // A block stages its own sources and targets, so it should be large and near square; its sums
  // are read and written once for each slice, so they should stay near L2's size.
  ReductionBlocking blocking() const override {
    constexpr int64_t kMostSide = 256;
    const int64_t sums = 512 * kKiB / kSizeOf<T>;
    const int64_t panel = ChoosePanelWidth(kernels_, channels_.targets);
    ReductionBlocking blocking;
    BlockSize& block = blocking.block;
    block.targets =
        std::min(EvenPart(channels_.targets, std::min<int64_t>(sums / taps_, kMostSide), panel),
                 channels_.targets);
    block.sources = std::min(
        EvenPart(channels_.sources, std::min<int64_t>(sums / (taps_ * block.targets), kMostSide),
                 taps_ > 64 ? 1 : 16),
        channels_.sources);
    const bool whole = block.sources == channels_.sources && block.targets == channels_.targets;
    block.groups = whole ? channels_.GroupsWithin(kBlockChannels) : 1;
    blocking.unit = {1, 16, panel};
    blocking.tasks_per_thread = 4;
    blocking.granule = {1, 1, paired_ ? 2 : 1};
    blocking.staging = Staging::kPaddedUnlessPointwise;
    blocking.looks_ahead = true;
    const int64_t pixel_bytes = block.groups * (block.sources + block.targets) * kSizeOf<T>;
    blocking.pixels =
        std::clamp<int64_t>(kBundleBytes / pixel_bytes, kReductionDepth, kMostBundlePixels) *
        blocking.granule[2];
    return blocking;
  }

  int64_t ScratchBytes(const Bundles& bundles, const BlockSize& most) const override {
    return Buffers(bundles, most, paired_).layout.bytes();
  }

  void Accumulate(const ReductionTask& task, const BoxPatches<const T>& boxes,
                  bool first) const override {
    const Phase& phase = task.bundles.phase();
    const Buffers buffers(task.bundles, task.most, paired_);
    const T** a = buffers.a.In(task.scratch);
    T** c = buffers.c.In(task.scratch);
    int32_t* offsets = buffers.offsets.In(task.scratch);
    const Patch<const T>& source = boxes[0].source;
    const Patch<const T>& target = boxes[0].target;

    int64_t rows = 0;
    ForEachTerm(phase, source.pitch, task.block.sources.size(), 1, [&](int64_t offset) {
      a[rows] = (paired_ ? buffers.source_words.In(task.scratch) : source.data) + offset;
      c[rows] = buffers.sums.In(task.scratch) + rows * buffers.pitch;
      ++rows;
    });
    int64_t pixels = 0;
    for (const BoxPatch<const T>& box : boxes) {
      ForEachTarget(phase, box, [&](const T* pixel, const T*) {
        offsets[pixels++] = static_cast<int32_t>(pixel - source.data);
      });
    }

    Gemm<T> gemm;
    gemm.rows = rows;
    gemm.columns = task.block.targets.size();
    gemm.a = a;
    gemm.c = c;
    gemm.b = target.data;
    gemm.b_step = target.pitch[2];
    if (paired_) {
      PairPixels(task, buffers, source, pixels, gemm);
      pixels /= 2;
    }
    const T* const gradients = gemm.b;
    gemm.lookahead = task.lookahead;
    gemm.b_pitch = gemm.panel_width = ChoosePanelWidth(kernels_, gemm.columns);

    const int64_t slice = EvenPart(pixels, kReductionDepth);
    for (int64_t pixel = 0; pixel < pixels; pixel += slice) {
      gemm.depth = std::min(slice, pixels - pixel);
      gemm.depth_offsets = offsets + pixel;
      gemm.accumulate = !first || pixel > 0;
      for (int64_t group = 0; group < task.block.groups.size(); ++group) {
        gemm.a_offset = group * channels_.sources;
        gemm.c_offset = group * channels_.targets;
        gemm.b = gradients + pixel * gemm.b_step + gemm.c_offset;
        (paired_ ? kernels_.multiply_pairs : kernels_.multiply)(gemm);
      }
    }
  }

  void WriteSums(const ReductionTask& task, const FilterWriter<T>& filter) const override {
    const Buffers buffers(task.bundles, task.most, paired_);
    const Block& block = task.block;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const T* sums = buffers.sums.In(task.scratch) + tap * block.sources.size() * buffers.pitch;
      for (int64_t group = block.groups.begin; group < block.groups.end;
           ++group, sums += channels_.targets) {
        filter.Write(sums, buffers.pitch, tap, group, block.sources, block.targets);
      }
    }
  }

 private:
  struct Buffers {
    Buffers(const Bundles& bundles, const BlockSize& most, bool paired)
        : rows(Volume(bundles.phase().taps()) * most.sources),
          pitch(PaddedPitch<T>(most.groups * most.targets)),
          sums(layout.Reserve<T>(rows * pitch)),
          a(layout.Reserve<const T*>(rows)),
          c(layout.Reserve<T*>(rows)),
          offsets(layout.Reserve<int32_t>(bundles.target_pixels())),
          source_words(layout.Reserve<T>(
              paired ? bundles.source_pixels() * PaddedPitch<T>(most.groups * most.sources) +
                           kStagingSlack
                     : 0)),
          target_words(
              layout.Reserve<T>(paired ? bundles.target_pixels() / 2 * pitch + kStagingSlack : 0)) {
    }

    WorkspaceLayout layout;
    int64_t rows;
    int64_t pitch;
    Slot<T> sums;
    Slot<const T*> a;
    Slot<T*> c;
    Slot<int32_t> offsets;
    Slot<T> source_words;
    Slot<T> target_words;
  };

  // Pairs each pixel of the sum with the next, and leaves `offsets` and `gemm` with half as many.
  void PairPixels(const ReductionTask& task, const Buffers& buffers, const Patch<const T>& source,
                  int64_t pixels, Gemm<T>& gemm) const {
    const Phase& phase = task.bundles.phase();
    int32_t* offsets = buffers.offsets.In(task.scratch);
    T* source_words = buffers.source_words.In(task.scratch);
    T* target_words = buffers.target_words.In(task.scratch);
    const int64_t second = phase.axes[2].stride * source.pitch[2];
    int64_t done = 0;
    for (int64_t k = 0; k < pixels / 2; ++k) {
      kernels_.pair(gemm.b + 2 * k * gemm.b_step, gemm.b + (2 * k + 1) * gemm.b_step,
                    target_words + k * gemm.b_step, gemm.b_step);
      offsets[k] = offsets[2 * k];
      // Offsets rise, so whatever this pixel's window shares with earlier ones is paired already.
      const int64_t begin = std::max<int64_t>(done, offsets[k]);
      done = offsets[k] + Dot(phase.taps(), source.pitch) - source.pitch[0] - source.pitch[1];
      kernels_.pair(source.data + begin, source.data + begin + second, source_words + begin,
                    done - begin);
    }
    gemm.b = target_words;
  }

  const GemmKernels<T>& kernels_;
  bool paired_;
  Channels channels_;
  int64_t taps_;
};

}  // namespace

Result<double> GemmCost(const Problem& problem, Pass pass, simd::Isa isa) {
  const Channels channels(problem, pass);
  const int64_t vectors = CeilDiv(channels.targets, VectorLanes(problem, isa));
  const double terms =
      Times(problem.taps(), channels.sources) / (SumsPairs(problem, pass, isa) ? 2 : 1);
  const double pixels = Times(problem.batch, problem.output_pixels());
  const double cycles = pass == Pass::kFilterGradient ? terms * pixels / kReductionDepth *
                                                            ProductCycles(kReductionDepth, vectors)
                                                      : pixels * ProductCycles(terms, vectors);
  return Times(cycles, vectors, channels.groups);
}

Result<std::unique_ptr<Plan>> PlanGemm(const Problem& problem, Pass pass, const Machine& machine) {
  return PlanWith<GemmCorrelator, GemmReducer>(problem, pass, machine);
}

}  // namespace tfops::conv
