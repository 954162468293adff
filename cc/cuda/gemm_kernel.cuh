// The tiled matrix product under all three passes. A block computes kTileRows x kColumns of the
// result. It walks the depth in steps, through a ring of buffers in shared memory: while one step
// is multiplied, the next two are on their way. Iterators say where the operands are, and a Math
// says how to multiply them:
//
//   Math::Element, kColumns, kArchitecture, kBlocksPerMultiprocessor
//   Math::Product<TileA, TileB>   a thread's share of the sums, at first zero
//   product.Add(a, b)             adds the product of two tiles
//   product.Spill(first, to)      writes the columns from `first` on, as many as a SumTile holds
#ifndef TFOPS_CC_CUDA_GEMM_KERNEL_CUH_
#define TFOPS_CC_CUDA_GEMM_KERNEL_CUH_

#include <cuda_pipeline.h>

#include <algorithm>
#include <type_traits>

#include "cc/cuda/divisor.h"
#include "cc/cuda/element.cuh"
#include "cc/cuda/gemm_iterators.cuh"
#include "cc/cuda/launch.cuh"

namespace tfops::cuda {

// Four warps with 64 x 64 sums each read shared memory half as often as eight smaller ones would.
inline constexpr int kGemmThreads = 128;
inline constexpr int kTileRows = 128;

// A step is 64 bytes deep, so that three of the widest fit the 64 KiB of sm_75.
inline constexpr int kStages = 3;
template <typename T>
inline constexpr int kStepDepth = 4 * kPackSize<T>;

// WMMA needs each line of a matrix to start on a multiple of this many bytes. The CUDA guide asks
// for 16, but the PTX ISA asks for the size of a thread's fragment, which is 32 for float16
// operands and for sums. We keep the stricter rule.
template <typename T>
inline constexpr int kLineAlignment = std::is_same_v<T, __half> ? 32 : 16;
inline constexpr int kSumLineAlignment = 32;

// One step of an operand. Its lines run the way the operand's packs do, and are padded so that
// neighbours start in different banks.
template <typename T, int kOuter, bool kLinesAlongDepth>
struct alignas(32) Tile {
  static constexpr bool kAlongDepth = kLinesAlongDepth;
  static constexpr int kLineUnit = kLineAlignment<T> / sizeof(T);

  // Three steps of float16 would not fit with 32 bytes of padding on each line. So that tile is cut
  // along the depth into slabs with unpadded lines of 32 bytes, which use the banks equally well.
  // The slabs lie 64 bytes out of step, so that a copy to both uses every bank.
  static constexpr bool kHasSlabs = kAlongDepth && kLineUnit > kPackSize<T>;
  static constexpr int kSlabSize = (kOuter + 2) * kLineUnit;

  static constexpr int kPitch = kHasSlabs     ? kLineUnit
                                : kAlongDepth ? kStepDepth<T> + kLineUnit
                                              : kOuter + std::max(kLineUnit, 8);
  static constexpr int kLines = kAlongDepth ? kOuter : kStepDepth<T>;
  static constexpr int kSize = kHasSlabs ? kStepDepth<T> / kLineUnit * kSlabSize : kLines * kPitch;

  static constexpr int Offset(int outer, int depth) {
    if (kHasSlabs) return depth / kLineUnit * kSlabSize + outer * kPitch + depth % kLineUnit;
    return kAlongDepth ? outer * kPitch + depth : depth * kPitch + outer;
  }

  T values[kSize];
};

// A thread's share of filling tiles: several outer indices, all at one depth.
template <typename T, int kOuter, typename Iterator>
class TileLoader {
 public:
  using Target = Tile<T, kOuter, Iterator::kAlongDepth>;

  __device__ __forceinline__ TileLoader(const Iterator& iterator, int first_outer, int group)
      : iterator_(iterator), group_(group) {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) outer_[i] = iterator.Outer(first_outer + Outer(i), group);
  }

  // Starts the copies. They are done when the pipeline says so.
  __device__ __forceinline__ void Fill(Target& tile, int first_depth) const {
    const typename Iterator::Share depth = iterator_.Depth(first_depth + Depth(), group_);
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      T* to = tile.values + Target::Offset(Outer(i), Depth());
      const Address from = iterator_.Find(outer_[i], depth);
      if (from.exists) {
        __pipeline_memcpy_async(to, iterator_.data + from.offset, kPackBytes);
      } else {
        Store(Pack<uint32_t>{}, to);
      }
    }
  }

 private:
  static constexpr int kPacks = kOuter * kStepDepth<T> / kPackSize<T> / kGemmThreads;
  static constexpr int kThreadsPerLine = Iterator::kAlongDepth ? 4 : kGemmThreads / kStepDepth<T>;

  __device__ __forceinline__ static int Outer(int i) {
    const int thread = Thread() % kGemmThreads;
    return Iterator::kAlongDepth ? thread / kThreadsPerLine + i * (kGemmThreads / kThreadsPerLine)
                                 : (thread % kThreadsPerLine + i * kThreadsPerLine) * kPackSize<T>;
  }
  __device__ __forceinline__ static int Depth() {
    const int thread = Thread() % kGemmThreads;
    return Iterator::kAlongDepth ? thread % kThreadsPerLine * kPackSize<T>
                                 : thread / kThreadsPerLine;
  }

  const Iterator& iterator_;
  int group_;
  typename Iterator::Share outer_[kPacks];
};

// Sums leave through shared memory, so that whole packs are written however a Math holds them.
template <typename Sum, int kWidth>
struct alignas(32) SumTile {
  static constexpr int kColumns = kWidth;
  static constexpr int kPitch = kWidth + kSumLineAlignment / sizeof(Sum);

  Sum values[kTileRows * kPitch];
};

// The sizes of one group's product. The depth is cut into parts, each a whole number of steps.
struct GemmSizes {
  int groups, rows, columns, depth, part_depth;
};

template <typename Math, typename A, typename B, typename Writer>
struct Gemm : Kernel {
  static constexpr int kThreads = kGemmThreads;
  static constexpr int kBlocksPerMultiprocessor = Math::kBlocksPerMultiprocessor;
  static constexpr int kArchitecture = Math::kArchitecture;

  using T = typename Math::Element;
  using LoaderA = TileLoader<T, kTileRows, A>;
  using LoaderB = TileLoader<T, Math::kColumns, B>;
  using Spilled = SumTile<Accumulator<T>, std::min(Math::kColumns, 64)>;

  union Shared {
    struct {
      typename LoaderA::Target a;
      typename LoaderB::Target b;
    } stages[kStages];
    Spilled spilled;
  };

  __device__ __forceinline__ void operator()(Shared& shared) const {
    // Neighbouring blocks share their rows of A, and so find them in the cache.
    int part = Block();
    const int left = column_tiles.Peel(part) * Math::kColumns;
    const int group = groups.Peel(part);
    const int top = row_tiles.Peel(part) * kTileRows;
    const int first_depth = part * sizes.part_depth;
    const int depth = std::min(sizes.part_depth, sizes.depth - first_depth);
    const int steps = (depth + kStepDepth<T> - 1) / kStepDepth<T>;

    const LoaderA loader_a(a, top, group);
    const LoaderB loader_b(b, left, group);
    typename Math::template Product<typename LoaderA::Target, typename LoaderB::Target> product;
#pragma unroll 1
    for (int step = 1 - kStages; step < steps; ++step) {
      __pipeline_wait_prior(kStages - 2);
      __syncthreads();  // This step has arrived, and the last one's buffer is free.
      if (const int ahead = step + kStages - 1; ahead < steps) {
        loader_a.Fill(shared.stages[ahead % kStages].a, first_depth + ahead * kStepDepth<T>);
        loader_b.Fill(shared.stages[ahead % kStages].b, first_depth + ahead * kStepDepth<T>);
      }
      __pipeline_commit();
      if (step >= 0) product.Add(shared.stages[step % kStages].a, shared.stages[step % kStages].b);
    }

#pragma unroll 1
    for (int first = 0; first < Math::kColumns; first += Spilled::kColumns) {
      __syncthreads();  // Nobody still reads what the sums are about to replace.
      product.Spill(first, shared.spilled);
      __syncthreads();
      Write(shared.spilled, part, group, top, left + first);
    }
  }

  __device__ __forceinline__ void Write(const Spilled& spilled, int part, int group, int top,
                                        int left) const {
    constexpr int kPacksPerRow = Spilled::kColumns / kPackSize<T>;
    const int column = Thread() % kPacksPerRow * kPackSize<T>;
    if (left + column >= sizes.columns) return;
    const int rows = std::min(sizes.rows - top, int{kTileRows});
#pragma unroll 1
    for (int row = Thread() / kPacksPerRow; row < rows; row += kThreads / kPacksPerRow) {
      writer.Write(part, top + row, group * sizes.columns + left + column,
                   Load<Sums<T>>(spilled.values + row * Spilled::kPitch + column));
    }
  }

  A a;
  B b;
  Writer writer;
  GemmSizes sizes;
  Divisor<int> column_tiles, groups, row_tiles;
};

template <typename Math, typename A, typename B, typename Writer>
Status LaunchGemm(const A& a, const B& b, const Writer& writer, const GemmSizes& sizes,
                  Context& context) {
  const int64_t column_tiles = CeilDiv(sizes.columns, Math::kColumns);
  const int64_t row_tiles = CeilDiv(sizes.rows, kTileRows);
  const Gemm<Math, A, B, Writer> kernel = {{},           a,        b, writer, sizes, column_tiles,
                                           sizes.groups, row_tiles};
  return Launch(context, kernel,
                column_tiles * sizes.groups * row_tiles * CeilDiv(sizes.depth, sizes.part_depth));
}

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_GEMM_KERNEL_CUH_
