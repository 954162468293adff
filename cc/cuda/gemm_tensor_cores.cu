// The matrix product on tensor cores, through WMMA. Sums are float32 for every element type.
#include <mma.h>

#include <type_traits>

#include "cc/cuda/conv_kernels.h"
#include "cc/cuda/gemm_passes.cuh"
#include "cc/cuda/load_fragment.cuh"

namespace nvcuda::wmma::precision {
struct tf32;  // mma.h hides it when compiling for sm_75.
}

namespace tfops::cuda {
namespace {

template <typename T, int kWidth>
struct TensorCoreMath {
  using Element = T;
  static constexpr int kColumns = kWidth;
  static constexpr int kArchitecture = std::is_same_v<T, __half> ? 75 : 80;
  static constexpr int kBlocksPerMultiprocessor = kWidth == 128 ? 2 : 3;

  // The warps form a grid of 2 x 2.
  template <typename TileA, typename TileB>
  class Product {
   public:
    __device__ __forceinline__ Product() {
#pragma unroll
      for (int i = 0; i < kDown * kAcross; ++i) wmma::fill_fragment(sums_[i], 0.0f);
    }

    __device__ __forceinline__ void Add(const TileA& tile_a, const TileB& tile_b) {
#pragma unroll
      for (int depth = 0; depth < kStepDepth<T>; depth += kDepth) {
        Fragment<wmma::matrix_b, !TileB::kAlongDepth> b[kAcross];
#pragma unroll
        for (int j = 0; j < kAcross; ++j) Read(tile_b, Column(j), depth, b[j]);
#pragma unroll
        for (int i = 0; i < kDown; ++i) {
          Fragment<wmma::matrix_a, TileA::kAlongDepth> a;
          Read(tile_a, Row(i), depth, a);
#pragma unroll
          for (int j = 0; j < kAcross; ++j) {
            wmma::mma_sync(sums_[i * kAcross + j], a, b[j], sums_[i * kAcross + j]);
          }
        }
      }
    }

    template <typename Spilled>
    __device__ __forceinline__ void Spill(int first, Spilled& to) const {
      static_assert(Spilled::kPitch * sizeof(float) % sizeof(sums_[0]) == 0,
                    "the PTX ISA wants each row aligned to the size of a fragment");
      if (Column(0) < first || Column(0) >= first + Spilled::kColumns) return;
#pragma unroll
      for (int i = 0; i < kDown * kAcross; ++i) {
        float* corner =
            to.values + Row(i / kAcross) * Spilled::kPitch + Column(i % kAcross) - first;
        wmma::store_matrix_sync(corner, sums_[i], Spilled::kPitch, wmma::mem_row_major);
      }
    }

   private:
    static constexpr bool kIsTf32 = std::is_same_v<T, float>;
    static constexpr int kSide = 16;
    static constexpr int kDepth = kIsTf32 ? 8 : 16;
    static constexpr int kDown = kTileRows / 2 / kSide;
    static constexpr int kAcross = kColumns / 2 / kSide;

    template <typename Use, bool kRowMajor>
    using Fragment =
        wmma::fragment<Use, kSide, kSide, kDepth,
                       std::conditional_t<kIsTf32, wmma::precision::tf32, T>,
                       std::conditional_t<kRowMajor, wmma::row_major, wmma::col_major>>;

    __device__ __forceinline__ static int Row(int i) {
      return (Thread() / kWarpSize / 2 * kDown + i) * kSide;
    }
    __device__ __forceinline__ static int Column(int j) {
      return (Thread() / kWarpSize % 2 * kAcross + j) * kSide;
    }

    template <typename Tile, typename Operand>
    __device__ __forceinline__ static void Read(const Tile& tile, int outer, int depth,
                                                Operand& operand) {
#ifdef __CUDACC__  // The emulator's fragments have other sizes, and it checks as it runs.
      static_assert(Tile::kPitch * sizeof(T) % sizeof(Operand) == 0,
                    "the PTX ISA wants each line aligned to the size of a fragment");
#endif
      LoadFragment(operand, tile.values + Tile::Offset(outer, depth), Tile::kPitch);
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
      if constexpr (kIsTf32) {  // Left to itself, the hardware would truncate.
#pragma unroll
        for (int i = 0; i < Operand::num_elements; ++i) {
          operand.x[i] = wmma::__float_to_tf32(operand.x[i]);
        }
      }
#endif
    }

    wmma::fragment<wmma::accumulator, kSide, kSide, kDepth, float> sums_[kDown * kAcross];
  };
};

// The widest tile that adds no empty columns, as long as its blocks still fill the chip.
int TileWidth(const conv::Problem& p, conv::Pass pass) {
  const int64_t columns = GemmColumns(p, pass);
  if (columns <= 32) return 32;
  const int64_t blocks =
      p.groups * CeilDiv(p.batch * p.output_pixels(), kTileRows) * CeilDiv(columns, 128);
  const bool fills_chip = pass == conv::Pass::kFilterGradient || blocks >= kFullGrid / 2;
  return fills_chip && RoundUp(columns, 128) == RoundUp(columns, 64) ? 128 : 64;
}

template <typename T>
Status Run(const conv::Problem& p, conv::Pass pass, const conv::Operands& operands,
           Context& context) {
  switch (TileWidth(p, pass)) {
    case 32:
      return GemmPasses<TensorCoreMath<T, 32>>(p, operands, context).Run(pass);
    case 64:
      return GemmPasses<TensorCoreMath<T, 64>>(p, operands, context).Run(pass);
    default:
      return GemmPasses<TensorCoreMath<T, 128>>(p, operands, context).Run(pass);
  }
}

struct Probe : Kernel {
  __device__ void operator()(Shared&) const {}
};

}  // namespace

// What counts is not the chip, but the architecture that the code it runs was compiled for.
Result<bool> HasTensorCoresFor(DType dtype, Context& context) {
  if (dtype == DType::kFloat16 || dtype == DType::kFloat64) return dtype == DType::kFloat16;
  cudaFuncAttributes attributes = {};
  TFOPS_RETURN_IF_ERROR(
      context.Check(cudaFuncGetAttributes(&attributes, Enter<Probe>), "load a kernel"));
  return attributes.ptxVersion >= 80;
}

Status RunGemmOnTensorCores(const conv::Problem& p, conv::Pass pass, const conv::Operands& operands,
                            Context& context) {
  return p.dtype == DType::kFloat16    ? Run<__half>(p, pass, operands, context)
         : p.dtype == DType::kBFloat16 ? Run<__nv_bfloat16>(p, pass, operands, context)
                                       : Run<float>(p, pass, operands, context);
}

}  // namespace tfops::cuda
