// One step of an operand in shared memory, and how a block's threads fill it.
#ifndef TFOPS_CC_CUDA_GEMM_TILE_CUH_
#define TFOPS_CC_CUDA_GEMM_TILE_CUH_

#include "cc/cuda/gemm_iterators.cuh"
#include "cc/cuda/instructions.cuh"
#include "cc/cuda/launch.cuh"
#include "cc/cuda/pack.h"

namespace tfops::cuda {

// A line is as long as a cache line, and as shared memory's 32 banks. A step is one line deep.
inline constexpr int kLinePacks = 8;
inline constexpr int kLineBytes = kLinePacks * kPackBytes;
template <typename T>
inline constexpr int kStepDepth = kLineBytes / sizeof(T);

// Lines run the way the operand's packs do. Across the depth, a tile is cut into slabs that are one
// line wide. Each line's packs are permuted by its number, so that the same pack of eight
// neighbouring lines lies in eight different banks: the "128-byte swizzle" of Hopper's products.
template <typename T, int kOuter, bool kLinesAlongDepth>
struct alignas(kLinePacks* kLineBytes) Tile {
  using Element = T;
  static constexpr bool kAlongDepth = kLinesAlongDepth;
  static constexpr int kLine = kStepDepth<T>;
  static constexpr int kSlabs = kAlongDepth ? 1 : (kOuter + kLine - 1) / kLine;
  static constexpr int kSlabLines = kAlongDepth ? kOuter : kStepDepth<T>;

  // Floats that lie across the depth are read two packs from each of four lines: see fragment.cuh.
  static constexpr unsigned kSwizzleStep = !kAlongDepth && sizeof(T) == 4 ? 2 : 1;

  static constexpr unsigned Offset(unsigned outer, unsigned depth) {
    const unsigned line = kAlongDepth ? outer : outer / kLine * kSlabLines + depth;
    const unsigned place = kAlongDepth ? depth : outer % kLine;
    return line * kLine + (place ^ (line * kSwizzleStep % kLinePacks * kPackSize<T>));
  }

  T values[kSlabs * kSlabLines * kLine];
};

// A thread's share of filling tiles. Eight neighbours copy a line, which keeps reads coalesced.
template <typename T, int kOuter, int kThreads, typename Iterator>
class TileLoader {
 public:
  using Target = Tile<T, kOuter, Iterator::kAlongDepth>;

  __device__ __forceinline__ TileLoader(const Iterator& iterator, const Sweep& sweep,
                                        int first_outer, int group)
      : iterator_(iterator), sweep_(sweep), group_(group) {
#pragma unroll
    for (int i = 0; i < kOuters; ++i) {
      outers_[i] = iterator.Outer(sweep, first_outer + Outer(i), group);
    }
  }

  // Starts the copies. They are done when the pipeline says so.
  __device__ __forceinline__ void Fill(Target& tile, int first_depth) const {
    if (!kAlongDepth && kOuter < Target::kLine && Place() >= kOuter) return;
#pragma unroll
    for (int j = 0; j < kDepths; ++j) {
      const typename Iterator::Share depth =
          iterator_.Depth(sweep_, first_depth + Depth(j), group_);
#pragma unroll
      for (int i = 0; i < kOuters; ++i) {
        const Address from = iterator_.Find(sweep_, outers_[i], depth);
        CopyOrZero(tile.values + Target::Offset(Outer(i), Depth(j)), from.pack, from.exists);
      }
    }
  }

 private:
  static constexpr bool kAlongDepth = Iterator::kAlongDepth;
  static constexpr int kLinesAtOnce = kThreads / kLinePacks;
  static constexpr int kLines = Target::kSlabLines / kLinesAtOnce;
  static constexpr int kOuters = kAlongDepth ? kLines : Target::kSlabs;
  static constexpr int kDepths = kAlongDepth ? 1 : kLines;
  static_assert(kLines * kLinesAtOnce == Target::kSlabLines);

  __device__ __forceinline__ static int Line(int i) {
    return Thread() % kThreads / kLinePacks + i * kLinesAtOnce;
  }
  __device__ __forceinline__ static int Place() { return Thread() % kLinePacks * kPackSize<T>; }
  __device__ __forceinline__ static int Outer(int i) {
    return kAlongDepth ? Line(i) : i * Target::kLine + Place();
  }
  __device__ __forceinline__ static int Depth(int j) { return kAlongDepth ? Place() : Line(j); }

  const Iterator& iterator_;
  const Sweep& sweep_;
  int group_;
  typename Iterator::Share outers_[kOuters];
};

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_GEMM_TILE_CUH_
