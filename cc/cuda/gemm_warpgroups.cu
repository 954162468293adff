// The matrix product on Hopper's tensor cores, which read tiles from shared memory by themselves
// while the threads fetch the next ones.
#include <type_traits>

#include "cc/cuda/conv_kernels.h"
#include "cc/cuda/fragment.cuh"
#include "cc/cuda/gemm_passes.cuh"

namespace tfops::cuda {
namespace {

constexpr int kWarpgroupSize = 4 * kWarpSize;
constexpr int kWarpgroupRows = 64;

// Tells tensor cores where a tile's first slice lies, from `outer` on: "Matrix Descriptor Format"
// in the PTX ISA. Addresses and steps are counted in packs.
template <typename Tile>
__device__ __forceinline__ uint64_t Describe(const Tile& tile, int outer) {
  constexpr uint64_t kSlabStep = Tile::kAlongDepth ? 1 : Tile::kSlabLines * kLinePacks;
  constexpr uint64_t kEightLines = uint64_t{8} * kLinePacks;
  constexpr uint64_t kSwizzle128 = 1;
  const uint32_t start = SharedAddress(tile.values + Tile::Offset(outer, 0)) / kPackBytes;
  return start % (1 << 14) | kSlabStep << 16 | kEightLines << 32 | kSwizzle128 << 62;
}

// What takes a descriptor from one slice to the next.
template <typename Tile>
constexpr uint64_t kSliceStep =
    Tile::Offset(0, kSliceDepth<typename Tile::Element>) / kPackSize<typename Tile::Element>;

template <typename T, int kWidth>
struct WarpgroupMath : Math {
  using Element = T;
  static constexpr int kColumns = kWidth;
  // Two warpgroups share the rows, unless A has to fit in their registers beside wide sums.
  static constexpr int kThreads = (sizeof(T) == 4 && kWidth > 32 ? 1 : 2) * kWarpgroupSize;
  // Several blocks on a multiprocessor keep its tensor cores busy through each other's barriers.
  static constexpr int kStages = 3;
  static constexpr int kBlocksPerMultiprocessor = kWidth == 128 ? 2 : 3;
  static constexpr Generation kNeeds = Generation::kHopper;

  __device__ __forceinline__ static void Publish() { PublishToProducts(); }

  template <typename TileA, typename TileB>
  class Product {
   public:
    template <typename Work>
    __device__ __forceinline__ void Add(const TileA& tile_a, const TileB& tile_b, int,
                                        Work meanwhile) {
      const uint64_t b = Describe(tile_b, 0);
      if constexpr (std::is_same_v<T, float>) {  // A passes through registers, to be rounded.
        uint32_t a[kDown][kStepSlices][4];
#pragma unroll
        for (int i = 0; i < kDown; ++i) {
#pragma unroll
          for (int slice = 0; slice < kStepSlices; ++slice) {
            ReadFragment<Operand::kA>(tile_a, WarpTop(i), slice, a[i][slice]);
          }
        }
        BeginProducts();
#pragma unroll
        for (int slice = 0; slice < kStepSlices; ++slice) {
#pragma unroll
          for (int i = 0; i < kDown; ++i) {
            WarpgroupMultiply(a[i][slice], b + slice * kSliceStep<TileB>, sums_[i]);
          }
        }
      } else {
        BeginProducts();
#pragma unroll
        for (int slice = 0; slice < kStepSlices; ++slice) {
#pragma unroll
          for (int i = 0; i < kDown; ++i) {
            WarpgroupMultiply<T, TileA::kAlongDepth, TileB::kAlongDepth>(
                Describe(tile_a, Top(i)) + slice * kSliceStep<TileA>, b + slice * kSliceStep<TileB>,
                sums_[i]);
          }
        }
      }
      CommitProducts();
      meanwhile();
#pragma unroll
      for (int i = 0; i < kDown; ++i) AwaitProducts(sums_[i]);
    }

    template <typename Spilled>
    __device__ __forceinline__ void Spill(Spilled& to) const {
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        float* corner = to.values + (WarpTop(i) + Lane() / 4) * Spilled::kPitch + Lane() % 4 * 2;
#pragma unroll
        for (int pair = 0; pair < kColumns / 4; ++pair) {
          Store(Pack<float, 2>{sums_[i][2 * pair], sums_[i][2 * pair + 1]},
                corner + pair % 2 * 8 * Spilled::kPitch + pair / 2 * 8);
        }
      }
    }

   private:
    static constexpr int kDown = kTileRows / kWarpgroupRows / (kThreads / kWarpgroupSize);

    __device__ __forceinline__ static int Top(int i) { return (Warp() / 4 + i) * kWarpgroupRows; }
    __device__ __forceinline__ static int WarpTop(int i) {
      return Warp() * kFragmentOuters + i * kWarpgroupRows;
    }

    float sums_[kDown][kColumns / 2] = {};
  };
};

// Tensor cores take a TF32 filter only along the depth, and would truncate it. This makes a rounded
// copy that is [tap, column, group, channel]. A warp takes four packs from each of eight columns,
// so that it reads and writes whole sectors whichever way the filter lies.
struct RoundFilter : Kernel {
  static constexpr int kPack = kPackSize<float>;
  static constexpr int kRunPacks = 4;

  __device__ void operator()(Shared&) const {
    const int64_t thread = ThreadInGrid();
    if (thread >= threads) return;
    int64_t tap = thread / kRunPacks;
    const int64_t column = columns.Peel(tap);
    const int64_t channel = (runs.Peel(tap) * kRunPacks + thread % kRunPacks) * kPack;
    const int64_t group = groups.Peel(tap);
    if (channel >= channels) return;
    const uint32_t* source = from + tap * groups.value() * columns.value() * channels +
                             group * group_step + column * column_step + channel * channel_step;
    Pack<uint32_t> pack;
#pragma unroll
    for (int i = 0; i < kPack; ++i) pack[i] = RoundToTf32(source[i * channel_step]);
    Store(pack,
          to + ((tap * columns.value() + column) * groups.value() + group) * channels + channel);
  }

  const uint32_t* from;
  float* to;
  Divisor<int64_t> columns, runs, groups;
  int64_t channels, group_step, column_step, channel_step, threads;
};

Status RunInTf32(const conv::Problem& p, conv::Pass pass, conv::Operands operands,
                 Context& context) {
  const bool is_forward = pass == conv::Pass::kForward;
  const int64_t columns = GemmColumns(p, pass);
  const int64_t channels = is_forward ? p.group_inputs : p.group_outputs;
  const int64_t runs = CeilDiv(channels, int64_t{RoundFilter::kRunPacks} * RoundFilter::kPack);
  float* rounded = nullptr;
  TFOPS_RETURN_IF_ERROR(context.Allocate(p.filter_elements(), &rounded));
  const RoundFilter kernel = {{},
                              static_cast<const uint32_t*>(operands.second),
                              rounded,
                              columns,
                              runs,
                              p.groups,
                              channels,
                              p.group_outputs,
                              is_forward ? 1 : p.output_channels(),
                              is_forward ? p.output_channels() : 1,
                              p.taps() * p.groups * runs * columns * RoundFilter::kRunPacks};
  TFOPS_RETURN_IF_ERROR(LaunchThreads(context, kernel, kernel.threads));
  operands.second = rounded;
  return VisitTileWidth(p, pass, [&](auto width) {
    const GemmPasses<WarpgroupMath<float, width>> passes(p, operands, context);
    return is_forward ? passes.ForwardAlongDepth() : passes.InputGradient();
  });
}

template <typename T>
Status Run(const conv::Problem& p, conv::Pass pass, const conv::Operands& operands,
           Context& context) {
  return VisitTileWidth(p, pass, [&](auto width) {
    return GemmPasses<WarpgroupMath<T, width>>(p, operands, context).Run(pass);
  });
}

}  // namespace

Status RunGemmOnWarpgroups(const conv::Problem& p, conv::Pass pass, const conv::Operands& operands,
                           Context& context) {
  return p.dtype == DType::kFloat16    ? Run<__half>(p, pass, operands, context)
         : p.dtype == DType::kBFloat16 ? Run<__nv_bfloat16>(p, pass, operands, context)
                                       : RunInTf32(p, pass, operands, context);
}

}  // namespace tfops::cuda
