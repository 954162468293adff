// A fragment is a warp's registers for 16 outer indices and one slice of a tile's depth, as tensor
// cores want them: see instructions.cuh.
#ifndef TFOPS_CC_CUDA_FRAGMENT_CUH_
#define TFOPS_CC_CUDA_FRAGMENT_CUH_

#include <cstdint>

#include "cc/cuda/element.cuh"
#include "cc/cuda/gemm_tile.cuh"
#include "cc/cuda/instructions.cuh"

namespace tfops::cuda {

inline constexpr int kFragmentOuters = 16;
inline constexpr int kStepSlices = kLinePacks / 2;
template <typename T>
inline constexpr int kSliceDepth = 2 * kPackSize<T>;

// LoadMatrices cannot transpose floats, so each lane reads its own, two neighbours at a time. The
// fragment's first eight outer indices are then the even ones, and its last eight the odd ones.
template <typename Tile>
inline constexpr bool kInterleaves = !Tile::kAlongDepth && sizeof(typename Tile::Element) == 4;

// The order of a fragment's four words. An instruction wants its operand in adjacent registers:
// all four for A, and for B the two that belong to the same eight columns.
enum class Operand : uint8_t { kA, kB };

template <Operand kOperand, typename Tile>
__device__ __forceinline__ void ReadFragment(const Tile& tile, int outer, int slice,
                                             uint32_t (&words)[4]) {
  using T = typename Tile::Element;
  constexpr int kOuterStep = kOperand == Operand::kA ? 1 : 2;
  constexpr int kDepthStep = 3 - kOuterStep;
  const int depth = slice * kSliceDepth<T>;
  if constexpr (kInterleaves<Tile>) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto pair = Load<Pack<uint32_t, 2>>(
          tile.values + Tile::Offset(outer + Lane() / 4 * 2, depth + half * 4 + Lane() % 4));
      words[half * kDepthStep] = pair[0];
      words[half * kDepthStep + kOuterStep] = pair[1];
    }
  } else {
    const int matrix = Lane() / 8, row = Lane() % 8;
    const int top = outer + matrix / kOuterStep % 2 * 8;
    const int first = depth + matrix / kDepthStep % 2 * kPackSize<T>;
    LoadMatrices<!Tile::kAlongDepth>(
        tile.values +
            (Tile::kAlongDepth ? Tile::Offset(top + row, first) : Tile::Offset(top, first + row)),
        words);
  }
  if constexpr (sizeof(T) == 4) {
#pragma unroll
    for (uint32_t& word : words) word = RoundToTf32(word);
  }
}

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_FRAGMENT_CUH_
