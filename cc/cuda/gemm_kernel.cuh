// The tiled matrix product under all three passes. A block computes kTileRows x kColumns of the
// result. It walks the depth in steps, through a ring of buffers in shared memory: while one step
// is multiplied, the next are on their way. Iterators say where the operands are, and a Math says
// how to multiply them.
#ifndef TFOPS_CC_CUDA_GEMM_KERNEL_CUH_
#define TFOPS_CC_CUDA_GEMM_KERNEL_CUH_

#include <cuda_pipeline.h>

#include <algorithm>

#include "cc/cuda/divisor.h"
#include "cc/cuda/element.cuh"
#include "cc/cuda/gemm_iterators.cuh"
#include "cc/cuda/gemm_tile.cuh"
#include "cc/cuda/launch.cuh"

namespace tfops::cuda {

inline constexpr int kTileRows = 128;

// Defaults, which a Math may redeclare. It must also declare:
//
//   Element, kColumns, kThreads, kStages, kBlocksPerMultiprocessor
//   Product<TileA, TileB>                 a thread's share of the sums, at first zero
//   product.Add(a, b, filled, meanwhile)  adds the product of two tiles, which are zero from the
//                                         depth `filled` on, and calls `meanwhile` where it best
//                                         can
//   product.Spill(to)                     writes the sums to a SumTile
struct Math {
  static constexpr Generation kNeeds = Generation::kTuring;

  // Called once a thread's copies have landed, before the barrier that shares them.
  __device__ __forceinline__ static void Publish() {}
};

// Sums leave through shared memory, so that whole packs are written however a Math holds them.
template <typename Sum, int kColumns>
struct SumTile {
  static constexpr int kPitch = kColumns + 8;  // Four lanes hold eight columns of a row.

  alignas(kPackBytes) Sum values[kTileRows * kPitch];
};

// The sizes of one group's product. The depth is cut into parts, each a whole number of steps.
struct GemmSizes {
  int groups, rows, columns, depth, part_depth;
};

template <typename T>
struct GemmResult {
  T* data;
  bool is_dense;  // If not, a row stands for a position of the window, and is written to its pixel.
  conv::Epilogue<T> epilogue;
  Accumulator<T>* parts;  // If not null, each part's sums go here as they are, for SumParts.
};

// A job for InTurns.
template <typename Math, typename A, typename B>
struct Gemm : Kernel {
  static constexpr int kThreads = Math::kThreads;
  static constexpr int kBlocksPerMultiprocessor = Math::kBlocksPerMultiprocessor;
  static constexpr Generation kNeeds = Math::kNeeds;
  static constexpr int kStages = Math::kStages;

  using T = typename Math::Element;
  using LoaderA = TileLoader<T, kTileRows, kThreads, A>;
  using LoaderB = TileLoader<T, Math::kColumns, kThreads, B>;
  using Spilled = SumTile<Accumulator<T>, Math::kColumns>;

  struct Stage {
    typename LoaderA::Target a;
    typename LoaderB::Target b;
  };
  union Shared {
    Stage stages[kStages];
    Spilled spilled;
  };

  __device__ __forceinline__ void operator()(Shared& shared, int block) const {
    // Neighbouring blocks share their rows of A, and so find them in the cache.
    int part = block;
    const int left = column_tiles.Peel(part) * Math::kColumns;
    const int group = groups.Peel(part);
    const int top = row_tiles.Peel(part) * kTileRows;
    const int begin = part * sizes.part_depth;
    const int end = begin + std::min(sizes.part_depth, sizes.depth - begin);

    const LoaderA loader_a(a, sweep, top, group);
    const LoaderB loader_b(b, sweep, left, group);
    const auto fetch = [&](int stage, int depth) {
      if (depth < end) {
        loader_a.Fill(shared.stages[stage].a, depth);
        loader_b.Fill(shared.stages[stage].b, depth);
      }
      __pipeline_commit();
    };
#pragma unroll 1
    for (int stage = 0; stage < kStages - 1; ++stage) fetch(stage, begin + stage * kStepDepth<T>);

    typename Math::template Product<typename LoaderA::Target, typename LoaderB::Target> product;
    int stage = 0, last_stage = kStages - 1;
#pragma unroll 1
    for (int depth = begin; depth < end; depth += kStepDepth<T>) {
      __pipeline_wait_prior(kStages - 2);
      Math::Publish();
      __syncthreads();  // This step has arrived, and the last one's buffer is free.
      product.Add(shared.stages[stage].a, shared.stages[stage].b,
                  std::min(end - depth, int{kStepDepth<T>}),
                  [&] { fetch(last_stage, depth + (kStages - 1) * kStepDepth<T>); });
      last_stage = stage;
      stage = stage + 1 < kStages ? stage + 1 : 0;
    }

    __syncthreads();  // Nobody still reads what the sums are about to replace.
    product.Spill(shared.spilled);
    __syncthreads();
    Write(shared.spilled, part, group, top, left);
  }

  __device__ __forceinline__ void Write(const Spilled& spilled, int part, int group, int top,
                                        int left) const {
    const int rows = std::min(sizes.rows - top, int{kTileRows});
    const int pitch = sizes.groups * sizes.columns;
    // Calls write(row, channel, sums) for this thread's runs, which are Run's size.
    const auto for_each = [&](auto run, auto write) {
      using Run = decltype(run);
      constexpr int kSize = sizeof(Run) / sizeof(Accumulator<T>);
      constexpr int kRuns = Math::kColumns / kSize;
      const int column = Thread() % kRuns * kSize;
      if (left + column >= sizes.columns) return;
#pragma unroll 2
      for (int row = Thread() / kRuns; row < rows; row += kThreads / kRuns) {
        write(top + row, group * sizes.columns + left + column,
              Load<Run>(spilled.values + row * Spilled::kPitch + column));
      }
    };
    if (result.parts != nullptr) {
      for_each(Pack<Accumulator<T>>{}, [&](int row, int channel, const auto& sums) {
        Store(sums, result.parts + (int64_t{part} * sizes.rows + row) * pitch + channel);
      });
      return;
    }
    const int column = left + Thread() % (Math::kColumns / kPackSize<T>)*kPackSize<T>;
    if (column >= sizes.columns) return;
    const Finisher<T> finish(result.epilogue, group * sizes.columns + column);
    for_each(Sums<T>{}, [&](int row, int channel, const Sums<T>& sums) {
      const int64_t pixel = result.is_dense ? row : sweep.window.Target(row);
      finish(sums, result.data + pixel * pitch + channel);
    });
  }

  Sweep sweep;
  A a;
  B b;
  GemmResult<T> result;
  GemmSizes sizes;
  Divisor<int> column_tiles, groups, row_tiles;
  int64_t blocks;
};

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_GEMM_KERNEL_CUH_
