// The matrix product in plain multiply-adds: for float64, for float32 in full precision, and for
// bfloat16 on chips whose tensor cores lack it.
#include "cc/cuda/conv_kernels.h"
#include "cc/cuda/gemm_passes.cuh"

namespace tfops::cuda {
namespace {

constexpr int kRun = 4;  // Elements to a read of shared memory.

// The kCount outer indices of a tile that fall to one of kSharers threads. They are dealt out so
// that each read is a run, and neighbouring threads read different banks.
template <typename Tile, int kSharers, int kCount>
struct Deal {
  __device__ __forceinline__ static int Outer(int sharer, int i) {
    return Tile::kAlongDepth ? i * kSharers + sharer
                             : (i / kRun * kSharers + sharer) * kRun + i % kRun;
  }

  template <typename T, typename Sum>
  __device__ __forceinline__ static void Read(const T* tile, int sharer, int depth,
                                              Sum (&values)[kCount][kRun]) {
#pragma unroll
    for (int read = 0; read < kCount; ++read) {
      const int i = Tile::kAlongDepth ? read : read / kRun * kRun;
      const int k = Tile::kAlongDepth ? 0 : read % kRun;
      const auto run = Load<Pack<T, kRun>>(tile + Tile::Offset(Outer(sharer, i), depth + k));
#pragma unroll
      for (int j = 0; j < kRun; ++j) {
        (Tile::kAlongDepth ? values[i][j] : values[i + j][k]) = static_cast<Sum>(run[j]);
      }
    }
  }
};

template <typename T, int kWidth>
struct CudaCoreMath {
  using Element = T;
  static constexpr int kColumns = kWidth;
  static constexpr int kArchitecture = 75;
  static constexpr int kBlocksPerMultiprocessor = 2;

  // The threads form a grid of 16 x 8.
  template <typename TileA, typename TileB>
  class Product {
   public:
    __device__ __forceinline__ void Add(const TileA& tile_a, const TileB& tile_b) {
#pragma unroll 1
      for (int depth = 0; depth < kStepDepth<T>; depth += kRun) {
        Accumulator<T> a[kDown][kRun];
        Accumulator<T> b[kAcross][kRun];
        Rows::Read(tile_a.values, Thread() / 8, depth, a);
        Columns::Read(tile_b.values, Thread() % 8, depth, b);
#pragma unroll
        for (int k = 0; k < kRun; ++k) {
#pragma unroll
          for (int i = 0; i < kDown; ++i) {
#pragma unroll
            for (int j = 0; j < kAcross; ++j) sums_[i][j] += a[i][k] * b[j][k];
          }
        }
      }
    }

    template <typename Spilled>
    __device__ __forceinline__ void Spill(int, Spilled& to) const {
      static_assert(Spilled::kColumns == kColumns);
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        auto* row = to.values + Rows::Outer(Thread() / 8, i) * Spilled::kPitch;
#pragma unroll
        for (int j = 0; j < kAcross; ++j) row[Columns::Outer(Thread() % 8, j)] = sums_[i][j];
      }
    }

   private:
    static constexpr int kDown = kTileRows / 16;
    static constexpr int kAcross = kColumns / 8;
    using Rows = Deal<TileA, 16, kDown>;
    using Columns = Deal<TileB, 8, kAcross>;

    Accumulator<T> sums_[kDown][kAcross] = {};
  };
};

template <typename T, int kWidth>
using Passes = GemmPasses<CudaCoreMath<T, kWidth>>;

}  // namespace

Status RunGemmOnCudaCores(const conv::Problem& p, conv::Pass pass, const conv::Operands& operands,
                          Context& context) {
  switch (p.dtype) {
    case DType::kFloat32:
      return GemmColumns(p, pass) > 32 ? Passes<float, 64>(p, operands, context).Run(pass)
                                       : Passes<float, 32>(p, operands, context).Run(pass);
    case DType::kFloat64:
      return Passes<double, 32>(p, operands, context).Run(pass);
    case DType::kBFloat16:
      return Passes<__nv_bfloat16, 32>(p, operands, context).Run(pass);
    default:
      return Error("float16 convolution needs a GPU with tensor cores");
  }
}

}  // namespace tfops::cuda
