// The matrix product on tensor cores, with each warp multiplying fragments in its registers.
#include "cc/cuda/conv_kernels.h"
#include "cc/cuda/fragment.cuh"
#include "cc/cuda/gemm_passes.cuh"

namespace tfops::cuda {
namespace {

template <typename T, int kWidth, Generation kGeneration = Generation::kAmpere>
struct WarpMath : Math {
  using Element = T;
  static constexpr int kColumns = kWidth;
  // Four warps with 64 x 64 sums each read shared memory less often than eight smaller ones would.
  static constexpr int kThreads = 128;
  // Turing has no asynchronous copies, and no room for a third buffer.
  static constexpr int kStages = kGeneration == Generation::kTuring ? 2 : 3;
  static constexpr int kBlocksPerMultiprocessor = kWidth == 128 || kStages == 2 ? 2 : 3;
  static constexpr Generation kNeeds = kGeneration;

  template <typename TileA, typename TileB>
  class Product {
   public:
    template <typename Work>
    __device__ __forceinline__ void Add(const TileA& tile_a, const TileB& tile_b, int,
                                        Work meanwhile) {
      meanwhile();
#pragma unroll
      for (int slice = 0; slice < kStepSlices; ++slice) {
        uint32_t b[kAcross][4];
#pragma unroll
        for (int j = 0; j < kAcross; ++j) ReadFragment<Operand::kB>(tile_b, Left(j), slice, b[j]);
#pragma unroll
        for (int i = 0; i < kDown; ++i) {
          uint32_t a[4];
          ReadFragment<Operand::kA>(tile_a, Top(i), slice, a);
#pragma unroll
          for (int j = 0; j < kAcross; ++j) {
            WarpMultiply<T>(a, b[j][0], b[j][1], sums_[i][j][0]);
            WarpMultiply<T>(a, b[j][2], b[j][3], sums_[i][j][1]);
          }
        }
      }
    }

    template <typename Spilled>
    __device__ __forceinline__ void Spill(Spilled& to) const {
      using Pair = Pack<float, 2>;
#pragma unroll
      for (int i = 0; i < 2 * kDown; ++i) {
        const int lower = i % 2;  // Which eight of the fragment's rows.
        const int row = kInterleaves<TileA> ? Lane() / 4 * 2 + lower : Lane() / 4 + 8 * lower;
        float* line = to.values + (Top(i / 2) + row) * Spilled::kPitch;
#pragma unroll
        for (int j = 0; j < 2 * kAcross; ++j) {
          const auto& sums = sums_[i / 2][j / 2];
          const int second = j % 2;
          if constexpr (kInterleaves<TileB>) {
            Store(Pair{sums[0][2 * lower + second], sums[1][2 * lower + second]},
                  line + Left(j / 2) + Lane() % 4 * 4 + 2 * second);
          } else {
            Store(Pair{sums[second][2 * lower], sums[second][2 * lower + 1]},
                  line + Left(j / 2) + Lane() % 4 * 2 + 8 * second);
          }
        }
      }
    }

   private:
    // The warps' grid is the one that makes their shares most nearly square.
    static constexpr int kWarpsAcross = kColumns == 128 ? 2 : 1;
    static constexpr int kWarpsDown = kThreads / kWarpSize / kWarpsAcross;
    static constexpr int kDown = kTileRows / kWarpsDown / kFragmentOuters;
    static constexpr int kAcross = kColumns / kWarpsAcross / kFragmentOuters;

    __device__ __forceinline__ static int Top(int i) {
      return (Warp() / kWarpsAcross * kDown + i) * kFragmentOuters;
    }
    __device__ __forceinline__ static int Left(int j) {
      return (Warp() % kWarpsAcross * kAcross + j) * kFragmentOuters;
    }

    float sums_[kDown][kAcross][2][4] = {};
  };
};

template <typename T>
Status Run(const conv::Problem& p, conv::Pass pass, const conv::Operands& operands,
           Context& context) {
  return VisitTileWidth(p, pass, [&](auto width) {
    return GemmPasses<WarpMath<T, width>>(p, operands, context).Run(pass);
  });
}

}  // namespace

Status RunGemmOnWarps(const conv::Problem& p, conv::Pass pass, const conv::Operands& operands,
                      Generation generation, Context& context) {
  if (generation == Generation::kTuring) {
    return GemmPasses<WarpMath<__half, 64, Generation::kTuring>>(p, operands, context).Run(pass);
  }
  return p.dtype == DType::kFloat16    ? Run<__half>(p, pass, operands, context)
         : p.dtype == DType::kBFloat16 ? Run<__nv_bfloat16>(p, pass, operands, context)
                                       : Run<float>(p, pass, operands, context);
}

}  // namespace tfops::cuda
