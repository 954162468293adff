#include "cc/cuda/generation.h"
#include "cc/cuda/launch.cuh"

namespace tfops::cuda {
namespace {

// The runtime reports sm_90a as sm_90. It does report a kernel's launch bounds, so this one, which
// never runs, states its generation there: a warp for each.
__global__ void __launch_bounds__((static_cast<int>(kCompiledFor) + 1) * kWarpSize, 1) Probe() {}

}  // namespace

Result<Generation> LoadedGeneration(Context& context) {
  cudaFuncAttributes attributes = {};
  TFOPS_RETURN_IF_ERROR(context.Check(cudaFuncGetAttributes(&attributes, Probe), "load a kernel"));
  return static_cast<Generation>(attributes.maxThreadsPerBlock / kWarpSize - 1);
}

}  // namespace tfops::cuda
