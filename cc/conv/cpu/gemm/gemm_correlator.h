// The forward pass and the input gradient as an implicit GEMM: pixels by (tap, channel), times the
// filter.
#ifndef TFOPS_CC_CONV_CPU_GEMM_GEMM_CORRELATOR_H_
#define TFOPS_CC_CONV_CPU_GEMM_GEMM_CORRELATOR_H_

#include <algorithm>
#include <type_traits>
#include <utility>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/driver/correlator.h"
#include "cc/conv/cpu/gemm/gemm_cut.h"
#include "cc/conv/cpu/gemm/indirection.h"
#include "cc/conv/cpu/gemm/sparse_kernel.h"
#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

template <typename T>
class GemmCorrelator final : public Correlator<T> {
 public:
  GemmCorrelator(const Problem& problem, Pass pass, const Machine& machine)
      : kernels_(simd::KernelsFor<GemmKernels<T>>(machine.isa)),
        sparse_(simd::KernelsFor<SparseKernels>(machine.isa)),
        cut_(problem, pass, machine),
        accumulates_(machine.use.accumulates) {}

  CorrelationBlocking blocking() const override { return cut_.Blocking(); }

  int64_t Slices(const Phase& phase) const override {
    return CeilDiv(cut_.channels.sources, cut_.sources) * cut_.BlockSlices(phase);
  }
  int64_t PieceElements(const Phase& phase) const override {
    return cut_.groups * cut_.chunk * cut_.SliceDepth(phase);
  }

  // A piece is [group][panel][k][column].
  void Pack(const FilterReader<T>& filter, const Phase& phase, Range groups, Range targets,
            int64_t slice, T* piece) const override {
    const Range block =
        PartOf(cut_.channels.sources, cut_.sources, slice / cut_.BlockSlices(phase));
    const Range depth = PartOf(Volume(phase.taps()) * block.size(), cut_.SliceDepth(phase),
                               slice % cut_.BlockSlices(phase));
    // In the forward pass a panel takes only a line or so from each row of the filter. So all
    // panels are packed from a few rows, while the next few are prefetched.
    const int64_t most_rows = cut_.forward ? 32 : depth.size();
    for (int64_t group = groups.begin; group < groups.end;
         ++group, piece += cut_.chunk * depth.size()) {
      for (int64_t k = depth.begin; k < depth.end;) {
        const int64_t source = block.begin + k % block.size();
        const Range sources = {source,
                               std::min({block.end, source + depth.end - k, source + most_rows})};
        if (cut_.forward) FetchRowsAfter(filter, k / block.size(), group, sources, targets);
        for (int64_t column = 0; column < targets.size(); column += cut_.panel) {
          const Range panel = {targets.begin + column,
                               std::min(targets.begin + column + cut_.panel, targets.end)};
          PackRows(filter, k / block.size(), group, sources, panel,
                   piece + column * depth.size() + (k - depth.begin) * cut_.panel);
        }
        k += sources.size();
      }
    }
  }

  int64_t ScratchBytes(const Bundles& bundles) const override {
    return Tables(*this, bundles).layout.bytes();
  }

  void Correlate(const CorrelationTask<T>& task) const override {
    const Phase& phase = task.bundles.phase();
    const Tables tables(*this, task.bundles);
    Gemm<T> gemm;
    const T** a = tables.a.In(task.scratch);
    T** c = tables.c.In(task.scratch);
    gemm.a = a;
    gemm.c = c;
    gemm.rows = ListPixels(phase, task.boxes, a, c);
    gemm.lookahead = &task.lookahead;
    gemm.panel_width = cut_.panel;
    // A filter that was packed beforehand lies beyond L2, kept or not.
    gemm.streams = task.unpacked == nullptr;
    const int64_t columns = task.block.targets.size();
    task.lookahead.Spread(
        task.sparse
            ? SparseLookaheadTerms(gemm.rows, CeilDiv(columns, cut_.sparse_tile), cut_.Depth(phase))
            : kernels_.Tiles(gemm.rows, columns) * task.block.groups.size() * cut_.Depth(phase));
    const SparseRoom room = {tables.marks.In(task.scratch), tables.sums.In(task.scratch)};
    // A kept filter streams in as it lies, chunk by chunk. With any other, all chunks share a slice
    // of the sources while it is in the cache.
    const int64_t width = cut_.kept && !task.sparse ? cut_.chunk : columns;
    for (int64_t first = task.block.targets.begin; first < task.block.targets.end; first += width)
      SumSlices(task, {first, std::min(first + width, task.block.targets.end)}, room, gemm);
  }

 private:
  struct Tables {
    Tables(const GemmCorrelator& self, const Bundles& bundles)
        : a(layout.Reserve<const T*>(bundles.target_pixels())),
          c(layout.Reserve<T*>(bundles.target_pixels())) {
      if (self.cut_.sparse_below == 0) return;
      const Phase& phase = bundles.phase();
      // Each tap may start a stretch, and so a word.
      const int64_t words = CeilDiv(self.cut_.SliceDepth(phase), kWordTerms) +
                            std::min(Volume(phase.taps()), kSliceDepth);
      marks = layout.Reserve<uint64_t>(bundles.target_pixels() * words);
      sums = layout.Reserve<float>(bundles.target_pixels() * self.cut_.sparse_tile);
    }

    WorkspaceLayout layout;
    Slot<const T*> a;
    Slot<T*> c;
    Slot<uint64_t> marks;
    Slot<float> sums;
  };

  // Terms are numbered by (tap, channel).
  static void AppendTerms(const Phase& phase, const Point& pitch, int64_t channels, Range terms,
                          Slice& slice) {
    // Where pixels have no gap between them, a row of taps is as one tap.
    Point taps = phase.taps();
    if (pitch[2] == channels) channels *= std::exchange(taps[2], 1);
    for (int64_t term = terms.begin; term < terms.end;) {
      int64_t index = term;
      int64_t offset = TakeDigit(index, channels);
      const int64_t count = std::min(channels - offset, terms.end - term);
      for (int i = kAxes - 1; index > 0; --i) offset += TakeDigit(index, taps[i]) * pitch[i];
      slice.Append(offset, count);
      term += count;
    }
  }

  // `gemm` comes with its rows.
  void SumSlices(const CorrelationTask<T>& task, Range columns, const SparseRoom& room,
                 Gemm<T>& gemm) const {
    const Phase& phase = task.bundles.phase();
    const Block& block = task.block;
    const int64_t terms = Volume(phase.taps()) * block.sources.size();
    const int64_t first_slice = block.sources.begin / cut_.sources * cut_.BlockSlices(phase);
    const int64_t slice_depth = cut_.SliceDepth(phase);
    const bool joins = task.sparse && cut_.JoinsChunks() && task.unpacked == nullptr &&
                       columns.size() > cut_.chunk;
    const int64_t width = joins ? columns.size() : cut_.chunk;
    for (int64_t slice = 0; slice * slice_depth < terms; ++slice) {
      const Range depth = PartOf(terms, slice_depth, slice);
      const bool last = depth.end == terms && block.sources.end == cut_.channels.sources;
      Slice offsets(1);
      AppendTerms(phase, task.boxes[0].source.pitch, block.sources.size(), depth, offsets);
      offsets.AttachTo(gemm);
      gemm.accumulate = accumulates_ || first_slice + slice > 0;
      for (int64_t first = columns.begin; first < columns.end; first += width) {
        const Range targets = {first, std::min(first + width, columns.end)};
        gemm.columns = targets.size();
        // The product reads to the end of a vector, which the filter's last rows have no room for.
        const int64_t source = block.sources.begin + depth.begin;
        const int64_t elements_after =
            (cut_.channels.sources - source - depth.size()) * cut_.channels.targets;
        if (cut_.in_place && task.unpacked != nullptr && elements_after >= kernels_.vector_lanes) {
          gemm.b = task.unpacked->InPlace(source, first);
          gemm.b_step = cut_.channels.targets;
          gemm.b_pitch = cut_.panel;
        } else {
          gemm.b = task.filter(targets, first_slice + slice);
          gemm.b_step = cut_.panel;
          gemm.b_pitch =
              joins ? task.filter({first + cut_.chunk, targets.end}, first_slice + slice) - gemm.b
                    : depth.size() * cut_.panel;
        }
        for (int64_t group = 0; group < block.groups.size();
             ++group, gemm.b += cut_.chunk * depth.size()) {
          gemm.a_offset = group * cut_.channels.sources;
          gemm.c_offset = group * cut_.channels.targets + first - block.targets.begin;
          gemm.epilogue = last ? task.epilogue.From(gemm.c_offset) : Epilogue<T>{};
          if (!task.sparse) {
            (cut_.paired ? kernels_.multiply_pairs : kernels_.multiply)(gemm);
          } else if constexpr (std::is_same_v<T, float>) {
            if (first == columns.begin) sparse_.mark(gemm, room);
            sparse_.multiply(gemm, room);
          }
        }
      }
    }
  }

  void FetchRowsAfter(const FilterReader<T>& filter, int64_t tap, int64_t group, Range sources,
                      Range targets) const {
    const int64_t end = std::min(sources.end + sources.size(), cut_.channels.sources);
    if (end == sources.end) return;
    const int64_t rows = cut_.paired ? 2 : 1;  // For each source.
    filter.Prefetch(tap, group, {rows * sources.end, rows * end}, targets);
  }

  void PackRows(const FilterReader<T>& filter, int64_t tap, int64_t group, Range sources,
                Range targets, T* to) const {
    if (!cut_.paired) return filter.Read(tap, group, sources, targets, to, cut_.panel);
    constexpr int64_t kWords = 16;
    alignas(kCacheLineBytes) T rows[2 * kWords * kWidestPanelColumns];
    for (int64_t first = sources.begin; first < sources.end; first += kWords) {
      const int64_t words = std::min(kWords, sources.end - first);
      filter.Read(tap, group, {2 * first, 2 * (first + words)}, targets, rows, cut_.panel);
      for (int64_t k = 0; k < words; ++k, to += cut_.panel) {
        kernels_.pair(rows + 2 * k * cut_.panel, rows + (2 * k + 1) * cut_.panel, to, cut_.panel);
      }
    }
  }

  const GemmKernels<T>& kernels_;
  const SparseKernels& sparse_;
  GemmCut<T> cut_;
  bool accumulates_;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_GEMM_CORRELATOR_H_
