// The filter gradient as an implicit GEMM: (tap, channel) by pixels, times the output gradient.
// It serves the layers that strip_reducer.h does not.
#ifndef TFOPS_CC_CONV_CPU_GEMM_GEMM_REDUCER_H_
#define TFOPS_CC_CONV_CPU_GEMM_GEMM_REDUCER_H_

#include <algorithm>
#include <utility>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/driver/reduction_plan.h"
#include "cc/conv/cpu/gemm/gemm_choice.h"
#include "cc/conv/cpu/gemm/indirection.h"

namespace tfops::conv {

template <typename T>
class GemmReducer final : public Reducer<T> {
 public:
  GemmReducer(const Problem& problem, const Machine& machine)
      : kernels_(simd::KernelsFor<GemmKernels<T>>(machine.isa)),
        paired_(SumsPairs(problem, Pass::kFilterGradient, machine.isa)),
        copy_(kDTypeOf<T>, machine.isa),
        channels_(problem, Pass::kFilterGradient),
        taps_(problem.taps()),
        panel_(ChoosePanelWidth(kernels_, channels_.targets)) {}

  // A block stages its own sources and targets, so it should be large and near square; its sums
  // are read and written once for each slice, so they should stay near L2's size.
  ReductionBlocking blocking() const override {
    constexpr int64_t kMostSide = 256;
    constexpr int64_t kMostSums = kMiB / kSizeOf<T>;
    ReductionBlocking blocking;
    BlockSize& block = blocking.block;
    block.targets = std::min(
        EvenPart(channels_.targets, std::min<int64_t>(kMostSums / taps_, kMostSide), panel_),
        channels_.targets);
    // With so many taps, even one source gives the product rows enough.
    const int64_t source_unit = taps_ > 64 ? 1 : 16;
    block.sources = std::min(
        EvenPart(channels_.sources,
                 std::min<int64_t>(kMostSums / (taps_ * block.targets), kMostSide), source_unit),
        channels_.sources);
    const bool whole = block.sources == channels_.sources && block.targets == channels_.targets;
    block.groups = whole ? channels_.GroupsWithin(kBlockChannels) : 1;
    blocking.unit = {1, source_unit, taps_ * panel_ > kMostSums ? 1 : panel_};
    blocking.granule = {1, 1, paired_ ? 2 : 1};
    blocking.staging = Staging::kPaddedUnlessPointwise;
    blocking.looks_ahead = true;
    const int64_t pixel_bytes = block.groups * (block.sources + block.targets) * kSizeOf<T>;
    blocking.pixels =
        std::clamp<int64_t>(BundleBytes() / pixel_bytes, MostTerms(), kMostBundlePixels) *
        blocking.granule[2];
    return blocking;
  }

  int64_t ScratchBytes(const Bundles& bundles, const BlockSize& most) const override {
    return Buffers(bundles, most, panel_, paired_).layout.bytes();
  }

  void Accumulate(const ReductionTask& task, const BoxPatches<const T>& boxes,
                  bool first) const override {
    const Phase& phase = task.bundles.phase();
    const Buffers buffers(task.bundles, task.most, panel_, paired_);
    const T** a = buffers.a.In(task.scratch);
    T** c = buffers.c.In(task.scratch);
    const Patch<const T>& source = boxes[0].source;

    int64_t rows = 0;
    ForEachTerm(phase, source.pitch, task.block.sources.size(), 1, [&](int64_t offset) {
      a[rows] = (paired_ ? buffers.source_words.In(task.scratch) : source.data) + offset;
      c[rows] = buffers.sums.In(task.scratch) + rows * buffers.pitch;
      ++rows;
    });
    if (paired_) PairSources(task, buffers, boxes);

    Gemm<T> gemm;
    gemm.rows = rows;
    gemm.columns = task.block.targets.size();
    gemm.a = a;
    gemm.c = c;
    gemm.accumulate = !first;
    gemm.panel_width = panel_;
    gemm.lookahead = task.lookahead;

    // A term is a pixel, or a pair of them.
    const int64_t term_pixels = paired_ ? 2 : 1;
    int64_t terms = 0;
    for (const BoxPatch<const T>& box : boxes) terms += Volume(box.target.size) / term_pixels;
    task.lookahead->Spread(kernels_.Tiles(rows, gemm.columns) * task.block.groups.size() * terms);
    const int64_t slice_depth = EvenPart(terms, MostTerms());
    const int64_t step = term_pixels * phase.axes[2].stride * source.pitch[2];

    // B is the output gradient. Packing waits for memory, where the product would have work to do.
    const bool packs =
        paired_ || !IsOneRun(boxes) || boxes[0].target.pitch[2] > MostUnpackedPitch();
    const T* b = packs ? buffers.panels.In(task.scratch) : boxes[0].target.data;
    gemm.b_step = packs ? panel_ : boxes[0].target.pitch[2];
    gemm.b_pitch = packs ? slice_depth * panel_ : panel_;
    const int64_t group_pitch =
        packs ? slice_depth * RoundUp(gemm.columns, panel_) : channels_.targets;

    Slice slice(step);
    const auto multiply = [&] {
      slice.AttachTo(gemm);
      for (int64_t group = 0; group < task.block.groups.size(); ++group) {
        gemm.a_offset = group * channels_.sources;
        gemm.c_offset = group * channels_.targets;
        gemm.b = b + group * group_pitch;
        (paired_ ? kernels_.multiply_pairs : kernels_.multiply)(gemm);
      }
      if (!packs) b += slice.depth() * gemm.b_step;
      gemm.accumulate = true;
      slice.Clear();
    };
    for (const BoxPatch<const T>& box : boxes) {
      const int64_t row_terms = box.target.size[2] / term_pixels;
      ForEachRow(phase, box, [&](const T* row, const T* gradients) {
        for (int64_t done = 0; done < row_terms;) {
          const int64_t count = std::min(row_terms - done, slice_depth - slice.depth());
          if (packs) {
            PackTerms(task.block, gradients + done * term_pixels * box.target.pitch[2],
                      box.target.pitch[2], count,
                      buffers.panels.In(task.scratch) + slice.depth() * panel_, gemm.b_pitch);
          }
          slice.Append(row - source.data + done * step, count);
          done += count;
          if (slice.depth() == slice_depth) multiply();
        }
      });
    }
    if (slice.depth() > 0) multiply();
  }

  void WriteSums(const ReductionTask& task, const FilterWriter<T>& filter) const override {
    const Buffers buffers(task.bundles, task.most, panel_, paired_);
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
    Buffers(const Bundles& bundles, const BlockSize& most, int64_t panel, bool paired)
        : rows(Volume(bundles.phase().taps()) * most.sources),
          pitch(PaddedPitch<T>(most.groups * most.targets)),
          sums(layout.Reserve<T>(rows * pitch)),
          a(layout.Reserve<const T*>(rows)),
          c(layout.Reserve<T*>(rows)),
          source_words(layout.Reserve<T>(
              paired ? bundles.source_pixels() * PaddedPitch<T>(most.groups * most.sources) +
                           kStagingSlack
                     : 0)),
          panels(layout.Reserve<T>(most.groups * RoundUp(most.targets, panel) * kSliceDepth)) {}

    WorkspaceLayout layout;
    int64_t rows;
    int64_t pitch;
    Slot<T> sums;
    Slot<const T*> a;
    Slot<T*> c;
    Slot<T> source_words;
    Slot<T> panels;
  };

  // A bundle takes a quarter of L2, and so does the next while it is prefetched. Bundles set the
  // order of the sum, so this does not ask the machine. It assumes an L2 of 512 KiB with narrow
  // vectors, and of twice that with wide ones.
  int64_t BundleBytes() const { return (HasNarrowVectors() ? 128 : 256) * kKiB; }

  // Each term takes a cache line of A, which the next tile of rows needs again. Narrow vectors
  // leave no time to fetch it twice, so with them a slice of A and a panel of B must fit in L1
  // together.
  int64_t MostTerms() const { return HasNarrowVectors() ? kSliceDepth / 2 : kSliceDepth; }

  // Pixels that are further apart fall in so few sets of the caches that a panel evicts itself.
  int64_t MostUnpackedPitch() const { return HasNarrowVectors() ? 256 : 512; }

  bool HasNarrowVectors() const { return kernels_.vector_lanes * kSizeOf<T> < kCacheLineBytes; }

  // Whether the targets are evenly spaced pixels of one group, whose vectors all start within it.
  bool IsOneRun(const BoxPatches<const T>& boxes) const {
    const Patch<const T>& first = boxes[0].target;
    const T* next = first.data;
    for (const BoxPatch<const T>& box : boxes) {
      const Point dense = DensePitch(box.target.size, first.pitch[2]);
      for (int i = 0; i < kAxes; ++i) {
        if (box.target.size[i] > 1 && box.target.pitch[i] != dense[i]) return false;
      }
      if (box.target.data != std::exchange(next, next + box.target.size[0] * dense[0]))
        return false;
    }
    return channels_.groups == 1;
  }

  // Copies `count` terms of the output gradient into each panel of each group.
  void PackTerms(const Block& block, const T* from, int64_t pitch, int64_t count, T* to,
                 int64_t panel_pitch) const {
    for (int64_t group = 0; group < block.groups.size(); ++group, from += channels_.targets) {
      for (int64_t column = 0; column < block.targets.size(); column += panel_, to += panel_pitch) {
        const int64_t columns = std::min(panel_, block.targets.size() - column);
        if (!paired_) copy_.Load(from, {column, count, pitch, columns, 1}, to, panel_);
        for (int64_t k = 0; paired_ && k < count; ++k) {
          kernels_.pair(from + 2 * k * pitch + column, from + (2 * k + 1) * pitch + column,
                        to + k * panel_, columns);
        }
      }
    }
  }

  // Makes words of the sources of each even target and the next, at the offsets of the first.
  void PairSources(const ReductionTask& task, const Buffers& buffers,
                   const BoxPatches<const T>& boxes) const {
    const Phase& phase = task.bundles.phase();
    const Patch<const T>& source = boxes[0].source;
    const int64_t second = phase.axes[2].stride * source.pitch[2];
    const int64_t window = Dot(phase.taps(), source.pitch) - source.pitch[0] - source.pitch[1];
    int64_t pixels = 0;
    int64_t done = 0;
    for (const BoxPatch<const T>& box : boxes) {
      ForEachTarget(phase, box, [&](const T* pixel, const T*) {
        if (pixels++ % 2 == 1) return;
        // Offsets rise, so whatever this pixel's window shares with earlier ones is paired already.
        const int64_t begin = std::max<int64_t>(done, pixel - source.data);
        done = pixel - source.data + window;
        kernels_.pair(source.data + begin, source.data + begin + second,
                      buffers.source_words.In(task.scratch) + begin, done - begin);
      });
    }
  }

  const GemmKernels<T>& kernels_;
  bool paired_;
  Converter<T> copy_;
  Channels channels_;
  int64_t taps_;
  int64_t panel_;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_GEMM_REDUCER_H_
