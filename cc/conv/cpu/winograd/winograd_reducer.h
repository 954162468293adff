// Winograd's filter gradient. For each position, one GEMM sums the transformed inputs times the
// transformed output gradients over the tiles. Only the finished sums are transformed back.
#ifndef TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_REDUCER_H_
#define TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_REDUCER_H_

#include <algorithm>

#include "cc/conv/cpu/driver/reduction_plan.h"
#include "cc/conv/cpu/winograd/winograd_choice.h"
#include "cc/conv/cpu/winograd/winograd_tiles.h"

namespace tfops::conv {

template <typename T>
class WinogradReducer final : public Reducer<T> {
 public:
  WinogradReducer(const Problem& problem, const Machine& machine, int variant)
      : kernels_(simd::KernelsFor<GemmKernels<T>>(machine.isa)),
        transforms_(simd::KernelsFor<WinogradKernels<T>>(machine.isa).variants[variant]),
        channels_(problem, Pass::kFilterGradient) {}

  ReductionBlocking blocking() const override {
    const int64_t tile_pixels = Volume(transforms_.outputs);
    const int64_t panel = ChoosePanelWidth(kernels_, channels_.targets);
    // Each block transforms its own tiles, so blocks are as large as the scratch memory allows. The
    // sums outgrow L2, so a bundle is deep enough to hide their reading and writing.
    const int64_t side = 512 / kSizeOf<T>;
    ReductionBlocking blocking;
    blocking.granule = transforms_.outputs;
    blocking.staging = Staging::kClipped;
    blocking.pixels = kReductionTiles * tile_pixels;
    blocking.least_split_pixels = 192 * tile_pixels;
    blocking.block = {
        channels_.GroupsWithin(kWinogradBlockChannels),
        std::min(EvenPart(channels_.sources, transforms_.positions() > 36 ? side / 2 : side, 16),
                 channels_.sources),
        std::min(EvenPart(channels_.targets, side, panel), channels_.targets)};
    blocking.tasks_per_thread = 1;  // Halving a block transforms half of its tiles once more.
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
            RectangleAt(box.source, at, transforms_.outputs, transforms_.inputs(), box.margin),
            block.groups.size() * block.sources.size(), inputs + tiles * buffers.inputs.row_pitch,
            buffers.inputs.position_pitch);
        transforms_.from_output_gradient(
            RectangleAt(box.target, at, transforms_.outputs, transforms_.outputs),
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
      sums.SetPitches(std::min(height, sources),
                      task.block.groups.size() * std::min(width, targets));
    for (int64_t column = 0; column < CeilDiv(targets, width); ++column) {
      for (int64_t row = 0; row < CeilDiv(sources, height); ++row) {
        const Range rows = PartOf(sources, height, row);
        const Range columns = PartOf(targets, width, column);
        // A split without tiles finds its scratch cleared.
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
        : tiles(bundles.target_pixels() / Volume(transforms.outputs)),
          inputs(layout, transforms.positions(), tiles, most.groups * most.sources),
          gradients(layout, transforms.positions(), tiles, most.groups * most.targets),
          sums(layout, transforms.positions(), most.sources, most.groups * most.targets),
          taps(layout, Volume(transforms.taps), kRowsAtOnce, most.groups * most.targets),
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

    Lookahead idle;  // The task's own is gone by the time of WriteSums.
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
    const Point& r = transforms_.taps;
    const int64_t first_target = block.targets.begin + targets.begin;
    for (int64_t first = 0; first < sources.size(); first += kRowsAtOnce) {
      const int64_t rows = std::min(kRowsAtOnce, sources.size() - first);
      for (int64_t row = 0; row < rows; ++row) {
        transforms_.to_filter_gradient(sums.slot.In(task.scratch) + (first + row) * sums.row_pitch,
                                       sums.position_pitch, block.groups.size() * targets.size(),
                                       {taps.slot.In(task.scratch) + row * taps.row_pitch,
                                        r[2] * taps.position_pitch, taps.position_pitch});
      }
      const int64_t first_source = block.sources.begin + sources.begin + first;
      for (int64_t tap = 0; tap < Volume(r); ++tap) {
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

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_REDUCER_H_
