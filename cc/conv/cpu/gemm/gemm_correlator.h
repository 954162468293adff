// The forward pass and the input gradient as an implicit GEMM: pixels by (tap, channel), times the
// filter.
#ifndef TFOPS_CC_CONV_CPU_GEMM_GEMM_CORRELATOR_H_
#define TFOPS_CC_CONV_CPU_GEMM_GEMM_CORRELATOR_H_

#include <algorithm>
#include <limits>
#include <type_traits>
#include <utility>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/driver/correlator.h"
#include "cc/conv/cpu/gemm/gemm_choice.h"
#include "cc/conv/cpu/gemm/indirection.h"
#include "cc/conv/cpu/gemm/sparse_kernel.h"
#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// With this few pixels, packing the filter takes longer than multiplying by it.
inline bool ReadsFilterInPlace(const Problem& problem, Pass pass) {
  constexpr int64_t kMostPixels = 16;
  return pass == Pass::kForward && SizeOf(problem.dtype) >= kSizeOf<float> && problem.groups == 1 &&
         problem.taps() == 1 && problem.batch * problem.output_pixels() <= kMostPixels;
}

// The sum runs over blocks of source channels, within a block over (tap, channel), and is cut into
// slices that each block has equally many of.
template <typename T>
class GemmCorrelator final : public Correlator<T> {
 public:
  GemmCorrelator(const Problem& problem, Pass pass, const Machine& machine)
      : kernels_(simd::KernelsFor<GemmKernels<T>>(machine.isa)),
        sparse_(simd::KernelsFor<SparseKernels>(machine.isa)),
        caches_(machine.caches),
        paired_(SumsPairs(problem, pass, machine.isa)),
        kept_(machine.use.filter != FilterUse::kOnce),
        accumulates_(machine.use.accumulates),
        in_place_(!kept_ && ReadsFilterInPlace(problem, pass)),
        channels_(paired_ ? WithPairedSources(problem, pass) : problem, pass),
        groups_(
            channels_.GroupsWithin(std::min(kBlockChannels, kMostWindowElements / problem.taps()))),
        sources_(groups_ > 1
                     ? channels_.sources
                     : std::min(EvenPart(channels_.sources, kStagedTerms / problem.taps(), 16),
                                channels_.sources)),
        panel_(ChoosePanelWidth(kernels_, channels_.targets)),
        chunk_(groups_ > 1 ? RoundUp(channels_.targets, panel_)
                           : EvenPart(channels_.targets, MostChunkTargets(problem, machine.threads),
                                      panel_)),
        least_pixels_(LeastPixels(problem, machine.threads)),
        sparse_below_(ChooseSparseBelow(problem, machine.isa)) {}

  CorrelationBlocking blocking() const override {
    CorrelationBlocking blocking;
    // MC. Every bundle fetches the whole filter from beyond L2, which slows its first tile of rows.
    // A bundle of 144 rows has 24 tiles of 6, so that the slow one counts for little.
    // With a kept filter, 108 rows of its deeper slices are what a 512 KiB L2 can hold.
    const int64_t pixel_bytes = groups_ * (sources_ + channels_.targets) * kSizeOf<T>;
    blocking.pixels =
        std::clamp<int64_t>(caches_.level2 / 4 / pixel_bytes, kept_ ? 108 : 144, kMostBundlePixels);
    blocking.least_pixels = least_pixels_;
    blocking.paired_sources = paired_;
    blocking.looks_ahead = true;
    blocking.groups = groups_;
    blocking.sources = sources_;
    blocking.targets = chunk_;
    blocking.staging = Staging::kPaddedUnlessPointwise;
    blocking.sparse_below = sparse_below_;
    if (sparse_below_ > 0 && JoinsChunks()) blocking.chunk_unit = sparse_.tile_columns / chunk_;
    return blocking;
  }

  int64_t Slices(const Phase& phase) const override {
    return CeilDiv(channels_.sources, sources_) * BlockSlices(phase);
  }
  int64_t PieceElements(const Phase& phase) const override {
    return groups_ * chunk_ * SliceDepth(phase);
  }

  // A piece is [group][panel][k][column].
  void Pack(const FilterReader<T>& filter, const Phase& phase, Range groups, Range targets,
            int64_t slice, T* piece) const override {
    const Range block = PartOf(channels_.sources, sources_, slice / BlockSlices(phase));
    const Range depth =
        PartOf(Volume(phase.taps()) * block.size(), SliceDepth(phase), slice % BlockSlices(phase));
    for (int64_t group = groups.begin; group < groups.end;
         ++group, piece += chunk_ * depth.size()) {
      for (int64_t k = depth.begin; k < depth.end;) {
        const int64_t source = block.begin + k % block.size();
        const Range sources = {source, std::min(block.end, source + depth.end - k)};
        for (int64_t column = 0; column < targets.size(); column += panel_) {
          const Range panel = {targets.begin + column,
                               std::min(targets.begin + column + panel_, targets.end)};
          PackRows(filter, k / block.size(), group, sources, panel,
                   piece + column * depth.size() + (k - depth.begin) * panel_);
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
    gemm.panel_width = panel_;
    // A filter that was packed beforehand lies beyond L2, kept or not.
    gemm.streams = task.unpacked == nullptr;
    const int64_t columns = task.block.targets.size();
    task.lookahead.Spread(task.sparse ? sparse_.LookaheadTerms(gemm.rows, columns, Depth(phase))
                                      : kernels_.Tiles(gemm.rows, columns) *
                                            task.block.groups.size() * Depth(phase));
    const SparseRoom room = {tables.marks.In(task.scratch), tables.sums.In(task.scratch)};
    // A kept filter streams in as it lies, chunk by chunk. With any other, all chunks share a slice
    // of the sources while it is in the cache.
    const int64_t width = kept_ && !task.sparse ? chunk_ : columns;
    for (int64_t first = task.block.targets.begin; first < task.block.targets.end; first += width)
      SumSlices(task, {first, std::min(first + width, task.block.targets.end)}, room, gemm);
  }

 private:
  // NC. A piece of the filter, KC x NC, takes a quarter to a half of a 512 KiB L2.
  static constexpr int64_t kChunkTargets = 128;
  // A phase with one tap reads its sources in place, where pixels are often a multiple of 4 KiB
  // apart. Short slices of them would crowd into a few of L2's sets, and evict each other.
  static constexpr int64_t kPointwiseSliceDepth = 2 * kSliceDepth;
  // A kept filter streams through the caches anyway, and deep slices save passes over C.
  static constexpr int64_t kKeptSliceDepth = 4 * kSliceDepth;
  // In a bundle. With fewer, fetching the filter takes longer than multiplying by it.
  static constexpr int64_t kLeastPixels = 72;
  // A block of source channels has about this many terms, so a bundle's sources fit in scratch.
  static constexpr int64_t kStagedTerms = 8 * kKiB;

  struct Tables {
    Tables(const GemmCorrelator& self, const Bundles& bundles)
        : a(layout.Reserve<const T*>(bundles.target_pixels())),
          c(layout.Reserve<T*>(bundles.target_pixels())) {
      if (self.sparse_below_ == 0) return;
      const Phase& phase = bundles.phase();
      // Each tap may start a stretch, and so a word.
      const int64_t words =
          CeilDiv(self.SliceDepth(phase), kWordTerms) + std::min(Volume(phase.taps()), kSliceDepth);
      marks = layout.Reserve<uint64_t>(bundles.target_pixels() * words);
      sums = layout.Reserve<float>(bundles.target_pixels() * self.sparse_.tile_columns);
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

  static bool HasFewPixels(const Problem& problem) {
    return problem.batch * problem.output_pixels() < 2 * kLeastPixels;
  }

  // A chunk of one panel is too narrow for a sparse product. But in a kept filter the chunks lie
  // evenly apart, and so can be the panels of one product.
  bool JoinsChunks() const { return kept_ && chunk_ == panel_; }

  // A kept filter has been packed already, so its chunks can be narrow, and share out evenly. They
  // need only be worth a call. So can others, if there are too few pixels to share out.
  int64_t MostChunkTargets(const Problem& problem, int threads) const {
    constexpr int64_t kWorthwhileElements = 4 * kKiB;
    if (!kept_ && (!HasFewPixels(problem) ||
                   FillsThreads(CeilDiv(channels_.targets, kChunkTargets), threads, 1)))
      return kChunkTargets;
    return std::clamp(kWorthwhileElements / (problem.taps() * sources_), panel_, kChunkTargets);
  }

  // With few pixels and many chunks, threads share out the chunks and not the pixels. Each then
  // packs its pieces just before it uses them, and the packed filter never goes through memory.
  int64_t LeastPixels(const Problem& problem, int threads) const {
    const int64_t pixels = problem.batch * problem.output_pixels();
    if (kept_ || pixels > 4 * kLeastPixels) return kLeastPixels;
    const int64_t bundles = CeilDiv(2 * int64_t{threads}, CeilDiv(channels_.targets, chunk_));
    return std::max(CeilDiv(pixels, bundles), kLeastPixels);
  }

  // Like the order of a sum, this must not follow the number of threads.
  double ChooseSparseBelow(const Problem& problem, simd::Isa isa) const {
    if (!std::is_same_v<T, float> || paired_ || groups_ > 1 ||
        panel_ != kernels_.best_panel * kernels_.vector_lanes)
      return 0;
    // Threads that cannot share out the pixels need narrow tasks more.
    if (kept_ && HasFewPixels(problem)) return 0;
    const int64_t narrowest = JoinsChunks()
                                  ? sparse_.tile_columns
                                  : MostChunkTargets(problem, std::numeric_limits<int>::max());
    return SparseBelow(problem, isa, problem.batch * problem.output_pixels(), sources_,
                       std::min(narrowest, channels_.targets));
  }

  // `gemm` comes with its rows.
  void SumSlices(const CorrelationTask<T>& task, Range columns, const SparseRoom& room,
                 Gemm<T>& gemm) const {
    const Phase& phase = task.bundles.phase();
    const Block& block = task.block;
    const int64_t terms = Volume(phase.taps()) * block.sources.size();
    const int64_t first_slice = block.sources.begin / sources_ * BlockSlices(phase);
    const int64_t slice_depth = SliceDepth(phase);
    const bool joins =
        task.sparse && JoinsChunks() && task.unpacked == nullptr && columns.size() > chunk_;
    const int64_t width = joins ? columns.size() : chunk_;
    for (int64_t slice = 0; slice * slice_depth < terms; ++slice) {
      const Range depth = PartOf(terms, slice_depth, slice);
      const bool last = depth.end == terms && block.sources.end == channels_.sources;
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
            (channels_.sources - source - depth.size()) * channels_.targets;
        if (in_place_ && task.unpacked != nullptr && elements_after >= kernels_.vector_lanes) {
          gemm.b = task.unpacked->InPlace(source, first);
          gemm.b_step = channels_.targets;
          gemm.b_pitch = panel_;
        } else {
          gemm.b = task.filter(targets, first_slice + slice);
          gemm.b_step = panel_;
          gemm.b_pitch =
              joins ? task.filter({first + chunk_, targets.end}, first_slice + slice) - gemm.b
                    : depth.size() * panel_;
        }
        for (int64_t group = 0; group < block.groups.size();
             ++group, gemm.b += chunk_ * depth.size()) {
          gemm.a_offset = group * channels_.sources;
          gemm.c_offset = group * channels_.targets + first - block.targets.begin;
          gemm.epilogue = last ? task.epilogue.From(gemm.c_offset) : Epilogue<T>{};
          if (!task.sparse) {
            (paired_ ? kernels_.multiply_pairs : kernels_.multiply)(gemm);
          } else if constexpr (std::is_same_v<T, float>) {
            if (first == columns.begin) sparse_.mark(gemm, room);
            sparse_.multiply(gemm, room);
          }
        }
      }
    }
  }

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

  // Of a whole block of sources.
  int64_t Depth(const Phase& phase) const { return Volume(phase.taps()) * sources_; }
  int64_t BlockSlices(const Phase& phase) const { return CeilDiv(Depth(phase), SliceDepth(phase)); }
  int64_t SliceDepth(const Phase& phase) const {
    int64_t most = Volume(phase.taps()) == 1 ? kPointwiseSliceDepth : kSliceDepth;
    // The hardware can prefetch along only so many rows of a wide filter that is read in place.
    if (in_place_ && channels_.targets > panel_) most = 16;
    // A Slice has room for kSliceDepth stretches, and each tap may need one.
    if (kept_ && Volume(phase.taps()) <= kSliceDepth) most = kKeptSliceDepth;
    return EvenPart(Depth(phase), most, Depth(phase) > most ? 8 : 1);
  }

  const GemmKernels<T>& kernels_;
  const SparseKernels& sparse_;
  simd::Caches caches_;
  bool paired_;
  bool kept_;
  bool accumulates_;
  bool in_place_;
  Channels channels_;
  int64_t groups_;   // In a block,
  int64_t sources_;  // as are these.
  int64_t panel_;
  int64_t chunk_;
  int64_t least_pixels_;
  double sparse_below_;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_GEMM_CORRELATOR_H_
