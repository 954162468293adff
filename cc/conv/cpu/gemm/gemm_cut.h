// The sizes into which gemm_correlator.h cuts the forward pass and the input gradient.
//
// The sum runs over blocks of source channels, within a block over (tap, channel), and is cut into
// slices that each block has equally many of. The targets are cut into chunks, and those into
// panels.
#ifndef TFOPS_CC_CONV_CPU_GEMM_GEMM_CUT_H_
#define TFOPS_CC_CONV_CPU_GEMM_GEMM_CUT_H_

#include <algorithm>
#include <type_traits>

#include "cc/conv/cpu/driver/correlator.h"
#include "cc/conv/cpu/gemm/gemm_choice.h"
#include "cc/conv/cpu/gemm/sparse_kernel.h"
#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// With this few pixels, packing the filter takes longer than multiplying by it.
inline bool ReadsFilterInPlace(const Problem& problem, Pass pass) {
  constexpr int64_t kMostPixels = 16;
  return pass == Pass::kForward && SizeOf(problem.dtype) >= kSizeOf<float> && problem.groups == 1 &&
         problem.taps() == 1 && problem.batch * problem.output_pixels() <= kMostPixels;
}

template <typename T>
class GemmCut {
 public:
  GemmCut(const Problem& problem, Pass pass, const Machine& machine)
      : forward(pass == Pass::kForward),
        paired(SumsPairs(problem, pass, machine.isa)),
        kept(machine.use.filter != FilterUse::kOnce),
        in_place(!kept && ReadsFilterInPlace(problem, pass)),
        channels(paired ? WithPairedSources(problem, pass) : problem, pass),
        pixels_(problem.batch * problem.output_pixels()),
        taps_(problem.taps()),
        threads_(machine.threads),
        level2_bytes_(machine.caches.level2) {
    const auto& kernels = simd::KernelsFor<GemmKernels<T>>(machine.isa);
    const int64_t tile_panels = simd::KernelsFor<SparseKernels>(machine.isa).tile_panels;
    groups = channels.GroupsWithin(std::min(kBlockChannels, kMostWindowElements / taps_));
    sources = groups > 1 ? channels.sources
                         : std::min(EvenPart(channels.sources, kStagedTerms / taps_, 16),
                                    channels.sources);
    panel = ChoosePanel(kernels);
    sparse_tile = tile_panels * panel;
    chunk = groups > 1 ? RoundUp(channels.targets, panel)
                       : EvenPart(channels.targets, MostChunkTargets(), panel);
    sparse_below = ChooseSparseBelow(problem, machine.isa, kernels);
  }

  CorrelationBlocking Blocking() const {
    CorrelationBlocking blocking;
    // MC. Every bundle fetches the whole filter from beyond L2, which slows its first tile of rows.
    // A bundle of 144 rows has 18 tiles or more, so that the slow one counts for little.
    // With a kept filter, 108 rows of its deeper slices are what a 512 KiB L2 can hold.
    const int64_t pixel_bytes = groups * (sources + channels.targets) * kSizeOf<T>;
    blocking.pixels =
        std::clamp<int64_t>(level2_bytes_ / 4 / pixel_bytes, kept ? 108 : 144, kMostBundlePixels);
    blocking.least_pixels = LeastPixels();
    blocking.paired_sources = paired;
    blocking.looks_ahead = true;
    blocking.groups = groups;
    blocking.sources = sources;
    blocking.targets = chunk;
    blocking.staging = Staging::kPaddedUnlessPointwise;
    blocking.sparse_below = sparse_below;
    if (sparse_below > 0 && JoinsChunks()) blocking.chunk_unit = sparse_tile / panel;
    return blocking;
  }

  // A chunk of one panel is too narrow for a sparse product. But in a kept filter the chunks lie
  // evenly apart, and so can be the panels of one product.
  bool JoinsChunks() const { return kept && chunk == panel; }

  // Of a whole block of sources.
  int64_t Depth(const Phase& phase) const { return Volume(phase.taps()) * sources; }
  int64_t BlockSlices(const Phase& phase) const { return CeilDiv(Depth(phase), SliceDepth(phase)); }
  int64_t SliceDepth(const Phase& phase) const {
    int64_t most = Volume(phase.taps()) == 1 ? kPointwiseSliceDepth : kSliceDepth;
    // The hardware can prefetch along only so many rows of a wide filter that is read in place.
    if (in_place && channels.targets > panel) most = 16;
    // A Slice has room for kSliceDepth stretches, and each tap may need one.
    if (kept && Volume(phase.taps()) <= kSliceDepth) most = kKeptSliceDepth;
    return EvenPart(Depth(phase), most, Depth(phase) > most ? 8 : 1);
  }

  bool forward;
  bool paired;
  bool kept;
  bool in_place;
  Channels channels;
  int64_t groups;       // In a block,
  int64_t sources;      // as are these.
  int64_t panel;        // In targets,
  int64_t sparse_tile;  // as are these two.
  int64_t chunk;
  double sparse_below;  // As in CorrelationBlocking.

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

  // Too few for two bundles.
  bool HasFewPixels() const { return pixels_ < 2 * kLeastPixels; }
  // Enough that packing the filter is a small part of the work.
  bool HasManyPixels() const { return pixels_ > 4 * kLeastPixels; }

  // With 16 registers, a tile of 4 x 3 vectors takes 19 instructions for a term, and one of 6 x 2
  // takes 20. That gains 1%, or 5% if another thread shares the core. But its panels pack slowly.
  int64_t ChoosePanel(const GemmKernels<T>& kernels) const {
    const int64_t vectors = CeilDiv(channels.targets, kernels.vector_lanes);
    const int64_t last = vectors % kernels.widest_panel;
    // It takes 4 whole panels to make up for a slow last one of two vectors, and 12 for one of a
    // single vector. In that case 32 columns are often left for the last chunk, too few for the
    // sparse product that a forward pass is likely to take.
    const bool pays = last == 0 || (last > 1 ? vectors > 12 : vectors > 36 && !forward);
    return ChoosePanelWidth(kernels, channels.targets, pays && !kept && HasManyPixels());
  }

  // It holds whole tiles of the sparse product.
  int64_t WidestChunk() const { return kChunkTargets - kChunkTargets % sparse_tile; }

  // A kept filter has been packed already, so its chunks can be narrow, and share out evenly. They
  // need only be worth a call. So can others, if there are too few pixels to share out.
  int64_t NarrowestChunk() const {
    constexpr int64_t kWorthwhileElements = 4 * kKiB;
    if (!kept && !HasFewPixels()) return WidestChunk();
    const int64_t worthwhile =
        std::clamp(kWorthwhileElements / (taps_ * sources), panel, WidestChunk());
    // Chunks of several panels cannot be joined, so each has to suit the sparse product by itself.
    return worthwhile < 2 * panel || HasFewPixels() ? worthwhile
                                                    : std::max(worthwhile, kLeastSparseColumns);
  }

  int64_t MostChunkTargets() const {
    const bool fills = !kept && FillsThreads(CeilDiv(channels.targets, WidestChunk()), threads_, 1);
    return fills ? WidestChunk() : NarrowestChunk();
  }

  // With few pixels and many chunks, threads share out the chunks and not the pixels. Each then
  // packs its pieces just before it uses them, and the packed filter never goes through memory.
  int64_t LeastPixels() const {
    if (kept || HasManyPixels()) return kLeastPixels;
    const int64_t bundles = CeilDiv(2 * int64_t{threads_}, CeilDiv(channels.targets, chunk));
    return std::max(CeilDiv(pixels_, bundles), kLeastPixels);
  }

  // Like the order of a sum, this must not follow the number of threads.
  double ChooseSparseBelow(const Problem& problem, simd::Isa isa,
                           const GemmKernels<T>& kernels) const {
    if (!std::is_same_v<T, float> || paired || groups > 1 ||
        panel < kernels.best_panel * kernels.vector_lanes)
      return 0;
    // Threads that cannot share out the pixels need narrow tasks more.
    if (kept && HasFewPixels()) return 0;
    const int64_t narrowest = JoinsChunks() ? sparse_tile : NarrowestChunk();
    return SparseBelow(problem, isa, pixels_, sources, std::min(narrowest, channels.targets));
  }

  int64_t pixels_;
  int64_t taps_;
  int threads_;
  int64_t level2_bytes_;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_GEMM_CUT_H_
