// Winograd's forward pass and input gradient. A task transforms its tiles, runs one GEMM over the
// channels for each position, and transforms back, so transformed tiles never leave the caches.
#ifndef TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_CORRELATOR_H_
#define TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_CORRELATOR_H_

#include <algorithm>

#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/driver/correlator.h"
#include "cc/conv/cpu/plan.h"
#include "cc/conv/cpu/winograd/winograd_choice.h"
#include "cc/conv/cpu/winograd/winograd_tiles.h"

namespace tfops::conv {

// How the forward pass and the input gradient are cut.
struct WinogradCut {
  int64_t tiles;  // In a bundle: a multiple of the products' 6 rows.
  int64_t least_tiles;
  int64_t sources;  // In a piece of the filter.
  int64_t targets;
};

// A small transformed filter is shared and read from cache, so bundles are small enough for L2.
inline constexpr int64_t kSmallFilterBytes = 6 * kMiB;
inline constexpr WinogradCut kSmallFilterCut = {36, 18, 64, 64};
// A large one would come from memory, which is slower than transforming it again. So each task does
// that, in pieces small enough for L2, and spreads the cost over more tiles.
inline constexpr WinogradCut kLargeFilterCut = {72, 72, 32, 32};
// A filter that the caller keeps comes from memory whatever its size, once for each bundle. Narrow
// pieces let the threads share out the filter, where each would otherwise fetch all of it.
inline constexpr WinogradCut kSmallKeptFilterCut = {36, 18, 64, 16};
inline constexpr WinogradCut kLargeKeptFilterCut = {144, 72, 64, 16};
// A tile of one row or column has few positions, so L2 holds more tiles and deeper pieces.
inline constexpr WinogradCut kStraightCut = {144, 64, kStraightSliceSources, 64};

template <typename T>
class WinogradCorrelator final : public Correlator<T> {
 public:
  WinogradCorrelator(const Problem& problem, Pass pass, const Machine& machine, int variant)
      : kernels_(simd::KernelsFor<GemmKernels<T>>(machine.isa)),
        transforms_(simd::KernelsFor<WinogradKernels<T>>(machine.isa).variants[variant]),
        kept_(machine.use.filter != FilterUse::kOnce),
        channels_(problem, pass),
        groups_(channels_.GroupsWithin(kWinogradBlockChannels)),
        panel_(ChoosePanelWidth(kernels_, channels_.targets)) {
    small_ = HasSmallFilter(problem, pass);
    chunk_ = groups_ > 1 ? RoundUp(channels_.targets, panel_)
                         : EvenPart(channels_.targets, cut().targets, panel_);
    slice_ = std::min(EvenPart(channels_.sources, cut().sources, kStagingSlack), channels_.sources);
    position_pitch_ = PaddedPitch<T>(groups_ * chunk_ * slice_);
    least_pixels_ = LeastPixels(problem, pass, machine.threads);
  }

  CorrelationBlocking blocking() const override {
    const int64_t tile_pixels = Volume(transforms_.outputs);
    CorrelationBlocking blocking;
    blocking.granule = transforms_.outputs;
    blocking.staging = Staging::kClipped;
    blocking.pixels = cut().tiles * tile_pixels;
    blocking.least_pixels = least_pixels_;
    blocking.filter_pixels = 16 * tile_pixels;
    blocking.groups = groups_;
    blocking.targets = chunk_;
    blocking.most_shared_bytes = small_ ? 2 * kSmallFilterBytes : 0;
    return blocking;
  }

  int64_t Slices(const Phase&) const override { return CeilDiv(channels_.sources, slice_); }
  int64_t PieceElements(const Phase&) const override {
    return transforms_.positions() * position_pitch_;
  }

  // A piece is [position][group][panel][source][column]. Taps are fetched a few sources at a time,
  // each as one row, so that the transform sees sources x columns as plain channels.
  void Pack(const FilterReader<T>& filter, const Phase&, Range groups, Range targets, int64_t slice,
            T* piece) const override {
    // The input gradient reads the filter across its rows, and 16 sources are a cache line of each.
    constexpr int64_t kRoom = 9 * (16 * kWidestPanelColumns + kStagingSlack);
    alignas(kCacheLineBytes) T taps[kRoom];
    const Point& r = transforms_.taps;
    const int64_t step =
        std::min<int64_t>((kRoom / Volume(r) - kStagingSlack) / panel_ / 4 * 4, 16);
    const int64_t pitch = step * panel_ + kStagingSlack;
    const Range depth = PartOf(channels_.sources, slice_, slice);
    for (int64_t group = groups.begin; group < groups.end; ++group, piece += chunk_ * slice_) {
      for (int64_t k = 0; k < depth.size(); k += step) {
        const Range sources = {depth.begin + k, std::min(depth.begin + k + step, depth.end)};
        for (int64_t column = 0; column < targets.size(); column += panel_) {
          const Range panel = {targets.begin + column,
                               std::min(targets.begin + column + panel_, targets.end)};
          for (int64_t tap = 0; tap < Volume(r); ++tap) {
            filter.Read(tap, group, sources, panel, taps + tap * pitch, panel_);
          }
          transforms_.from_filter({{taps, r[2] * pitch, pitch}, {0, r[1]}, {0, r[2]}},
                                  sources.size() * panel_, piece + column * slice_ + k * panel_,
                                  position_pitch_);
        }
      }
    }
  }

  int64_t ScratchBytes(const Bundles& bundles) const override {
    return Buffers(*this, bundles).layout.bytes();
  }

  void Correlate(const CorrelationTask<T>& task) const override {
    const Block& block = task.block;
    const Buffers buffers(*this, task.bundles);
    const T** a = buffers.a.In(task.scratch);
    T** c = buffers.c.In(task.scratch);
    const int64_t slices = CeilDiv(channels_.sources, slice_);
    const int64_t slice_pitch = transforms_.positions() * buffers.inputs.position_pitch;

    int64_t tiles = 0;
    for (const BoxPatch<T>& box : task.boxes) {
      ForEachTile(box.target.size, transforms_.outputs, [&](const Point& at) {
        T* input = buffers.inputs.slot.In(task.scratch) + tiles * buffers.inputs.row_pitch;
        ClippedRectangle<const T> rectangle =
            RectangleAt(box.source, at, transforms_.outputs, transforms_.inputs(), box.margin);
        for (int64_t slice = 0; slice < slices && !task.repeats;
             ++slice, rectangle.data += slice_) {
          transforms_.from_input(
              rectangle, block.groups.size() * PartOf(channels_.sources, slice_, slice).size(),
              input + slice * slice_pitch, buffers.inputs.position_pitch);
        }
        a[tiles] = input;
        c[tiles] = buffers.products.slot.In(task.scratch) + tiles * buffers.products.row_pitch;
        ++tiles;
      });
    }

    Gemm<T> gemm;
    gemm.rows = tiles;
    gemm.a = a;
    gemm.c = c;
    Stretch terms = {};
    gemm.stretches = &terms;
    gemm.stretch_count = 1;
    gemm.lookahead = &task.lookahead;
    gemm.streams = task.unpacked == nullptr;
    gemm.b_step = gemm.panel_width = panel_;
    gemm.b_pitch = slice_ * panel_;
    for (int64_t first = block.targets.begin; first < block.targets.end; first += chunk_) {
      const Range targets = {first, std::min(first + chunk_, block.targets.end)};
      gemm.columns = targets.size();
      for (int64_t source = 0; source < channels_.sources; source += slice_) {
        terms.count = static_cast<int32_t>(std::min(slice_, channels_.sources - source));
        gemm.accumulate = source > 0;
        const T* piece = task.filter(targets, source / slice_);
        if (task.unpacked != nullptr) {
          AnticipateNextPiece(task, first / chunk_ * slices + source / slice_ + 1);
          task.lookahead.Spread(kernels_.Tiles(tiles, gemm.columns) * terms.count *
                                transforms_.positions() * block.groups.size());
        }
        for (int64_t position = 0; position < transforms_.positions(); ++position) {
          for (int64_t group = 0; group < block.groups.size(); ++group) {
            gemm.a_offset = position * buffers.inputs.position_pitch + group * channels_.sources +
                            source / slice_ * slice_pitch;
            gemm.c_offset = position * buffers.products.position_pitch + group * channels_.targets;
            gemm.b = piece + position * position_pitch_ + group * chunk_ * slice_;
            kernels_.multiply(gemm);
          }
        }
      }
      WriteTiles(task, c, buffers.products.position_pitch, first - block.targets.begin,
                 block.groups.size() * targets.size());
    }
  }

 private:
  struct Buffers {
    Buffers(const WinogradCorrelator& self, const Bundles& bundles)
        : tiles(bundles.target_pixels() / Volume(self.transforms_.outputs)),
          a(layout.Reserve<const T*>(tiles)),
          c(layout.Reserve<T*>(tiles)) {
      const int64_t positions = self.transforms_.positions();
      const int64_t slices = CeilDiv(self.channels_.sources, self.slice_);
      const int64_t sources = self.groups_ * self.slice_;
      const int64_t targets = self.groups_ * self.chunk_;
      if (slices == 1 && self.chunk_ >= self.channels_.targets) {
        // Inputs are then read only once, so each position's products overwrite the inputs of the
        // one before. That halves what L2 has to hold, and the stores find their lines in L1.
        products = inputs = Matrices<T>(layout, positions + 1, tiles, std::max(sources, targets));
        inputs.slot.offset += inputs.position_pitch * kSizeOf<T>;
      } else {
        inputs = Matrices<T>(layout, positions * slices, tiles, sources);
        products = Matrices<T>(layout, positions, tiles, targets);
      }
    }

    WorkspaceLayout layout;
    int64_t tiles;
    Slot<const T*> a;
    Slot<T*> c;
    Matrices<T> inputs;
    Matrices<T> products;
  };

  bool HasSmallFilter(const Problem& problem, Pass pass) const {
    // A shared filter travels between the cores' caches, which is slow on a chip of several dies.
    // Few tiles make up for that only if the filter is smaller still.
    constexpr int64_t kFewTiles = 256;
    constexpr int64_t kMostBytesForFewTiles = kMiB;
    const int64_t bytes = transforms_.positions() * channels_.sources * channels_.targets *
                          channels_.groups * kSizeOf<T>;
    const bool few_tiles = !kept_ && transforms_.is_square() &&
                           Targets(problem, pass) <= Times(kFewTiles, Volume(transforms_.outputs));
    return bytes <= (few_tiles ? kMostBytesForFewTiles : kSmallFilterBytes);
  }

  // Where there are too few chunks to share out, the threads get equally many bundles.
  int64_t LeastPixels(const Problem& problem, Pass pass, int threads) const {
    const int64_t tile_pixels = Volume(transforms_.outputs);
    const int64_t least = cut().least_tiles * tile_pixels;
    const int64_t chunks = CeilDiv(channels_.targets, chunk_) * CeilDiv(channels_.groups, groups_);
    if (kept_ || chunks >= threads) return least;
    const auto pixels = static_cast<int64_t>(Targets(problem, pass));
    const int64_t bundles = RoundUp(CeilDiv(pixels, least), CeilDiv(threads, chunks));
    constexpr int64_t kWorthwhileTiles = 18;  // Fewer would not pay for a thread's own filter.
    return std::max(CeilDiv(pixels, bundles), kWorthwhileTiles * tile_pixels);
  }

  const WinogradCut& cut() const {
    if (!transforms_.is_square()) return kStraightCut;
    if (kept_) return small_ ? kSmallKeptFilterCut : kLargeKeptFilterCut;
    return small_ ? kSmallFilterCut : kLargeFilterCut;
  }

  // Pieces are numbered in the order of their use.
  void AnticipateNextPiece(const CorrelationTask<T>& task, int64_t piece) const {
    const Range sources =
        PartOf(channels_.sources, slice_, TakeDigit(piece, CeilDiv(channels_.sources, slice_)));
    const Range targets = PartOf(channels_.targets, chunk_, piece);
    if (targets.begin >= task.block.targets.end) return;
    for (int64_t tap = 0; tap < Volume(transforms_.taps); ++tap) {
      task.unpacked->Anticipate(tap, task.block.groups.begin, sources, targets, task.lookahead);
    }
  }

  void WriteTiles(const CorrelationTask<T>& task, T* const* products, int64_t pitch, int64_t first,
                  int64_t channels) const {
    for (const BoxPatch<T>& box : task.boxes) {
      ForEachTile(box.target.size, transforms_.outputs, [&](const Point& at) {
        ClippedRectangle<T> output =
            RectangleAt(box.target, at, transforms_.outputs, transforms_.outputs);
        output.data += first;
        transforms_.to_output(*products++, pitch, channels, task.epilogue.From(first), output);
      });
    }
  }

  const GemmKernels<T>& kernels_;
  const WinogradTransforms<T>& transforms_;
  bool kept_;
  Channels channels_;
  int64_t groups_;
  int64_t panel_;
  bool small_;
  int64_t least_pixels_;
  int64_t chunk_;
  int64_t slice_;
  int64_t position_pitch_;  // In a piece of the filter.
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_CORRELATOR_H_
