// Winograd's minimal filtering for 3 x 3 and 5 x 5 filters at stride 1 (see winograd_kernel.h). A
// task transforms its tiles, runs one GEMM over the channels for each position, and transforms
// back, so transformed tiles never leave the caches.
#include <algorithm>
#include <memory>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/driver/plan_with.h"
#include "cc/conv/cpu/gemm/indirection.h"
#include "cc/conv/cpu/methods.h"
#include "cc/conv/cpu/winograd/winograd_choice.h"
#include "cc/conv/cpu/winograd/winograd_kernel.h"

namespace tfops::conv {
namespace {

// Calls visit(first pixel) for each tile of m x m in a box.
template <typename Visit>
void ForEachTile(const Point& size, int64_t m, Visit visit) {
  ForEachPoint({size[0], CeilDiv(size[1], m), CeilDiv(size[2], m)},
               [&](const Point& tile) { visit(Point{tile[0], tile[1] * m, tile[2] * m}); });
}

// The square of `side` pixels that starts at `at`, counted from `margin` before the patch. Squares
// are visited `step` apart, row by row.
template <typename T>
ClippedSquare<T> SquareAt(const Patch<T>& patch, const Point& at, int64_t step, int64_t side,
                          const Point& margin = {}) {
  const Point first = {at[0] - margin[0], at[1] - margin[1], at[2] - margin[2]};
  const Range rows = Overlap(first[1], side, patch.size[1]);
  const Range columns = Overlap(first[2], side, patch.size[2]);
  if (Overlap(first[0], 1, patch.size[0]).size() * rows.size() * columns.size() == 0) {
    return {{patch.data, 0, 0}, {}, {}};
  }
  T* data = patch.At({first[0], first[1] + rows.begin, first[2] + columns.begin});
  const bool last = first[2] + side >= patch.size[2];
  const int64_t ahead = last ? step * patch.pitch[1] - (first[2] + columns.begin) * patch.pitch[2]
                             : step * patch.pitch[2];
  return {{data, patch.pitch[1], patch.pitch[2]}, rows, columns, ahead};
}

// A stack of transformed tiles or filters: a matrix for each position.
template <typename T>
struct Matrices {
  Matrices() = default;
  Matrices(WorkspaceLayout& layout, int64_t positions, int64_t rows, int64_t columns)
      : row_pitch(RoundUp(columns, kStagingSlack)),
        position_pitch(PaddedPitch<T>(rows * row_pitch)),
        slot(layout.Reserve<T>(positions * position_pitch + kStagingSlack)) {}

  // Lays smaller matrices out in the same slot.
  void Shrink(int64_t rows, int64_t columns) {
    row_pitch = RoundUp(columns, kStagingSlack);
    position_pitch = PaddedPitch<T>(rows * row_pitch);
  }

  int64_t row_pitch = 0;
  int64_t position_pitch = 0;
  Slot<T> slot;
};

// Narrow groups share a block of this many channels, so that the transforms have whole vectors.
constexpr int64_t kBlockChannels = 64;

// How the forward pass and the input gradient are cut.
struct Cut {
  int64_t tiles;  // In a bundle: a multiple of the products' 6 rows.
  int64_t least_tiles;
  int64_t sources;  // In a piece of the filter.
  int64_t targets;
};

// A small transformed filter is shared and read from cache, so bundles are small enough for L2.
constexpr int64_t kSmallFilterBytes = 6 * kMiB;
constexpr Cut kSmallFilterCut = {36, 18, 64, 64};
// A large one would come from memory, which is slower than transforming it again. So each task does
// that, in pieces small enough for L2, and spreads the cost over more tiles.
constexpr Cut kLargeFilterCut = {72, 72, 32, 32};
// A filter that the caller keeps comes from memory whatever its size, once for each bundle. Narrow
// pieces let the threads share out the filter, where each would otherwise fetch all of it.
constexpr Cut kSmallKeptFilterCut = {36, 18, 64, 16};
constexpr Cut kLargeKeptFilterCut = {144, 72, 64, 16};

template <typename T>
class WinogradCorrelator final : public Correlator<T> {
 public:
  WinogradCorrelator(const Problem& problem, Pass pass, const Machine& machine, int variant)
      : kernels_(simd::KernelsFor<GemmKernels<T>>(machine.isa)),
        transforms_(simd::KernelsFor<WinogradKernels<T>>(machine.isa).variants[variant]),
        kept_(machine.use.filter != FilterUse::kOnce),
        channels_(problem, pass),
        groups_(channels_.GroupsWithin(kBlockChannels)),
        panel_(ChoosePanelWidth(kernels_, channels_.targets)) {
    const int64_t filter_bytes = transforms_.positions() * channels_.sources * channels_.targets *
                                 channels_.groups * kSizeOf<T>;
    small_ = filter_bytes <= kSmallFilterBytes;
    chunk_ = groups_ > 1 ? RoundUp(channels_.targets, panel_)
                         : EvenPart(channels_.targets, cut().targets, panel_);
    slice_ = std::min(EvenPart(channels_.sources, cut().sources, kStagingSlack), channels_.sources);
    position_pitch_ = PaddedPitch<T>(groups_ * chunk_ * slice_);
  }

  CorrelationBlocking blocking() const override {
    const int64_t m = transforms_.outputs;
    CorrelationBlocking blocking;
    blocking.granule = {1, m, m};
    blocking.staging = Staging::kClipped;
    blocking.pixels = cut().tiles * m * m;
    blocking.least_pixels = cut().least_tiles * m * m;
    blocking.filter_pixels = 16 * m * m;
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
    const int64_t r = transforms_.taps;
    const int64_t step = std::min<int64_t>((kRoom / (r * r) - kStagingSlack) / panel_ / 4 * 4, 16);
    const int64_t pitch = step * panel_ + kStagingSlack;
    const Range depth = PartOf(channels_.sources, slice_, slice);
    for (int64_t group = groups.begin; group < groups.end; ++group, piece += chunk_ * slice_) {
      for (int64_t k = 0; k < depth.size(); k += step) {
        const Range sources = {depth.begin + k, std::min(depth.begin + k + step, depth.end)};
        for (int64_t column = 0; column < targets.size(); column += panel_) {
          const Range panel = {targets.begin + column,
                               std::min(targets.begin + column + panel_, targets.end)};
          for (int64_t tap = 0; tap < r * r; ++tap) {
            filter.Read(tap, group, sources, panel, taps + tap * pitch, panel_);
          }
          transforms_.from_filter({{taps, r * pitch, pitch}, {0, r}, {0, r}},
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
        ClippedSquare<const T> square =
            SquareAt(box.source, at, transforms_.outputs, transforms_.inputs(), box.margin);
        for (int64_t slice = 0; slice < slices && !task.repeats; ++slice, square.data += slice_) {
          transforms_.from_input(
              square, block.groups.size() * PartOf(channels_.sources, slice_, slice).size(),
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
        : tiles(bundles.target_pixels() / (self.transforms_.outputs * self.transforms_.outputs)),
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

  const Cut& cut() const {
    if (kept_) return small_ ? kSmallKeptFilterCut : kLargeKeptFilterCut;
    return small_ ? kSmallFilterCut : kLargeFilterCut;
  }

  // Pieces are numbered in the order of their use.
  void AnticipateNextPiece(const CorrelationTask<T>& task, int64_t piece) const {
    const Range sources =
        PartOf(channels_.sources, slice_, TakeDigit(piece, CeilDiv(channels_.sources, slice_)));
    const Range targets = PartOf(channels_.targets, chunk_, piece);
    if (targets.begin >= task.block.targets.end) return;
    for (int64_t tap = 0; tap < transforms_.taps * transforms_.taps; ++tap) {
      task.unpacked->Anticipate(tap, task.block.groups.begin, sources, targets, task.lookahead);
    }
  }

  void WriteTiles(const CorrelationTask<T>& task, T* const* products, int64_t pitch, int64_t first,
                  int64_t channels) const {
    for (const BoxPatch<T>& box : task.boxes) {
      ForEachTile(box.target.size, transforms_.outputs, [&](const Point& at) {
        ClippedSquare<T> output =
            SquareAt(box.target, at, transforms_.outputs, transforms_.outputs);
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
  int64_t chunk_;
  int64_t slice_;
  int64_t position_pitch_;  // In a piece of the filter.
};

template <typename T>
class WinogradReducer final : public Reducer<T> {
 public:
  WinogradReducer(const Problem& problem, const Machine& machine, int variant)
      : kernels_(simd::KernelsFor<GemmKernels<T>>(machine.isa)),
        transforms_(simd::KernelsFor<WinogradKernels<T>>(machine.isa).variants[variant]),
        channels_(problem, Pass::kFilterGradient) {}

  ReductionBlocking blocking() const override {
    const int64_t m = transforms_.outputs;
    const int64_t panel = ChoosePanelWidth(kernels_, channels_.targets);
    // Each block transforms its own tiles, so blocks are as large as the scratch memory allows. The
    // sums outgrow L2, so a bundle is deep enough to hide their reading and writing.
    const int64_t side = 512 / kSizeOf<T>;
    ReductionBlocking blocking;
    blocking.granule = {1, m, m};
    blocking.staging = Staging::kClipped;
    blocking.pixels = kReductionTiles * m * m;
    blocking.least_split_pixels = 192 * m * m;
    blocking.block = {
        channels_.GroupsWithin(kBlockChannels),
        std::min(EvenPart(channels_.sources, transforms_.positions() > 36 ? side / 2 : side, 16),
                 channels_.sources),
        std::min(EvenPart(channels_.targets, side, panel), channels_.targets)};
    blocking.unit = {1, 16, panel};
    return blocking;
  }

  int64_t ScratchBytes(const Bundles& bundles, const BlockSize& most) const override {
    return Buffers(transforms_, bundles, most).layout.bytes();
  }

  // A bundle is transformed now, and multiplied in the next call, which for the last is WriteSums.
  void Accumulate(const ReductionTask& task, const BoxPatches<const T>& boxes,
                  bool first) const override {
    const Block& block = task.block;
    const Buffers buffers(transforms_, task.bundles, task.most);
    if (!first) {
      Multiply(task, buffers, {0, block.sources.size()}, {0, block.targets.size()}, buffers.sums);
    }

    T* inputs = buffers.inputs.slot.In(task.scratch);
    T* gradients = buffers.gradients.slot.In(task.scratch);
    int32_t tiles = 0;
    for (const BoxPatch<const T>& box : boxes) {
      ForEachTile(box.target.size, transforms_.outputs, [&](const Point& at) {
        transforms_.from_input(
            SquareAt(box.source, at, transforms_.outputs, transforms_.inputs(), box.margin),
            block.groups.size() * block.sources.size(), inputs + tiles * buffers.inputs.row_pitch,
            buffers.inputs.position_pitch);
        transforms_.from_output_gradient(
            SquareAt(box.target, at, transforms_.outputs, transforms_.outputs),
            block.groups.size() * block.targets.size(),
            gradients + tiles * buffers.gradients.row_pitch, buffers.gradients.position_pitch);
        ++tiles;
      });
    }
    *buffers.pending.In(task.scratch) = {tiles, !first};
  }

  // With few tiles, the sums outweigh their operands. They are then made a part at a time, and each
  // part is transformed back while it is in the cache.
  void WriteSums(const ReductionTask& task, const FilterWriter<T>& filter) const override {
    const Buffers buffers(transforms_, task.bundles, task.most);
    const Pending pending = *buffers.pending.In(task.scratch);
    const int64_t sources = task.block.sources.size();
    const int64_t targets = task.block.targets.size();
    const bool in_parts = !pending.adds && pending.tiles <= kFewTiles;
    const int64_t height = in_parts ? kPartSources : sources;
    const int64_t width =
        in_parts ? EvenPart(targets, kPartTargets, ChoosePanelWidth(kernels_, targets)) : targets;
    // Rows of the whole sums would crowd into a few sets of the cache.
    Matrices<T> sums = buffers.sums;
    if (in_parts)
      sums.Shrink(std::min(height, sources), task.block.groups.size() * std::min(width, targets));
    for (int64_t column = 0; column < CeilDiv(targets, width); ++column) {
      for (int64_t row = 0; row < CeilDiv(sources, height); ++row) {
        const Range rows = PartOf(sources, height, row);
        const Range columns = PartOf(targets, width, column);
        if (pending.tiles > 0) Multiply(task, buffers, rows, columns, sums);
        WriteTaps(task, buffers, rows, columns, sums, filter);
      }
    }
  }

 private:
  static constexpr int64_t kRowsAtOnce = 4;
  // A part of the sums, and the gradients of this few tiles, each take up to 324 KiB in float32.
  static constexpr int64_t kFewTiles = 16;
  static constexpr int64_t kPartSources = 16;
  static constexpr int64_t kPartTargets = 64;

  // The bundle that has been transformed, and not yet multiplied.
  struct Pending {
    int32_t tiles;
    bool adds;  // To the sums of earlier bundles.
  };

  struct Buffers {
    Buffers(const WinogradTransforms<T>& transforms, const Bundles& bundles, const BlockSize& most)
        : tiles(bundles.target_pixels() / (transforms.outputs * transforms.outputs)),
          inputs(layout, transforms.positions(), tiles, most.groups * most.sources),
          gradients(layout, transforms.positions(), tiles, most.groups * most.targets),
          sums(layout, transforms.positions(), most.sources, most.groups * most.targets),
          taps(layout, transforms.taps * transforms.taps, kRowsAtOnce, most.groups * most.targets),
          a(layout.Reserve<const T*>(most.sources)),
          c(layout.Reserve<T*>(most.sources)),
          pending(layout.Reserve<Pending>(1)) {}

    WorkspaceLayout layout;
    int64_t tiles;
    Matrices<T> inputs;
    Matrices<T> gradients;
    Matrices<T> sums;
    Matrices<T> taps;
    Slot<const T*> a;
    Slot<T*> c;
    Slot<Pending> pending;
  };

  // The pending bundle's sums for these of the block's sources and targets. They go to the first
  // rows and columns of `sums`.
  void Multiply(const ReductionTask& task, const Buffers& buffers, Range sources, Range targets,
                const Matrices<T>& sums) const {
    const Pending pending = *buffers.pending.In(task.scratch);
    const T** a = buffers.a.In(task.scratch);
    T** c = buffers.c.In(task.scratch);
    for (int64_t row = 0; row < sources.size(); ++row) {
      a[row] = buffers.inputs.slot.In(task.scratch) + sources.begin + row;
      c[row] = sums.slot.In(task.scratch) + row * sums.row_pitch;
    }
    const T* gradients = buffers.gradients.slot.In(task.scratch) + targets.begin;

    Lookahead idle;
    Gemm<T> gemm;
    gemm.rows = sources.size();
    gemm.columns = targets.size();
    gemm.a = a;
    gemm.c = c;
    const Stretch terms = {0, pending.tiles};
    gemm.stretches = &terms;
    gemm.stretch_count = 1;
    gemm.a_step = buffers.inputs.row_pitch;
    gemm.b_step = buffers.gradients.row_pitch;
    gemm.lookahead = &idle;
    gemm.streams = sources.size() == task.block.sources.size();
    gemm.b_pitch = gemm.panel_width = ChoosePanelWidth(kernels_, gemm.columns);
    gemm.accumulate = pending.adds;
    for (int64_t position = 0; position < transforms_.positions(); ++position) {
      for (int64_t group = 0; group < task.block.groups.size(); ++group) {
        gemm.a_offset = position * buffers.inputs.position_pitch + group * channels_.sources;
        gemm.c_offset = position * sums.position_pitch + group * channels_.targets;
        gemm.b =
            gradients + position * buffers.gradients.position_pitch + group * channels_.targets;
        kernels_.multiply(gemm);
      }
    }
  }

  // Transforms what Multiply left for the same sources and targets.
  void WriteTaps(const ReductionTask& task, const Buffers& buffers, Range sources, Range targets,
                 const Matrices<T>& sums, const FilterWriter<T>& filter) const {
    const Block& block = task.block;
    const Matrices<T>& taps = buffers.taps;
    const int64_t r = transforms_.taps;
    const int64_t first_target = block.targets.begin + targets.begin;
    for (int64_t first = 0; first < sources.size(); first += kRowsAtOnce) {
      const int64_t rows = std::min(kRowsAtOnce, sources.size() - first);
      for (int64_t row = 0; row < rows; ++row) {
        transforms_.to_filter_gradient(sums.slot.In(task.scratch) + (first + row) * sums.row_pitch,
                                       sums.position_pitch, block.groups.size() * targets.size(),
                                       {taps.slot.In(task.scratch) + row * taps.row_pitch,
                                        r * taps.position_pitch, taps.position_pitch});
      }
      const int64_t first_source = block.sources.begin + sources.begin + first;
      for (int64_t tap = 0; tap < r * r; ++tap) {
        const T* from = taps.slot.In(task.scratch) + tap * taps.position_pitch;
        for (int64_t group = block.groups.begin; group < block.groups.end;
             ++group, from += channels_.targets) {
          filter.Write(from, taps.row_pitch, tap, group, {first_source, first_source + rows},
                       {first_target, first_target + targets.size()});
        }
      }
    }
  }

  const GemmKernels<T>& kernels_;
  const WinogradTransforms<T>& transforms_;
  Channels channels_;
};

}  // namespace

Result<std::unique_ptr<Plan>> PlanWinograd(const Problem& problem, Pass pass,
                                           const Machine& machine) {
  return PlanWith<WinogradCorrelator, WinogradReducer>(
      problem, pass, machine,
      ChooseWinogradVariant(problem, pass, machine.isa, machine.use.filter)->variant);
}

}  // namespace tfops::conv
