// The one place where a kernel is launched. A kernel is a struct: its fields are its arguments,
// and its operator() is what each thread runs. Its block size, launch bounds and shared memory all
// come from its own declarations, so a launch cannot disagree with them.
#ifndef TFOPS_CC_CUDA_LAUNCH_CUH_
#define TFOPS_CC_CUDA_LAUNCH_CUH_

#include <cuda_runtime.h>

#include <cstdint>
#include <limits>

#include "cc/base/integer.h"
#include "cc/cuda/context.h"

// Otherwise every kernel would compile to the trap in Enter, which ends the process's GPU work.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
#error "tfops needs compute capability 7.5 or later: change CUDAARCHS, or set TFOPS_CUDA=OFF"
#endif

extern __shared__ __align__(128) unsigned char tfops_shared_memory[];

namespace tfops::cuda {

inline constexpr int kWarpSize = 32;

// Defaults, which a kernel may redeclare.
struct Kernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerMultiprocessor = 2;  // At least; this caps the registers.
  static constexpr int kArchitecture = 75;            // The oldest that can run it.
  struct Shared {};
};

__device__ inline int Thread() { return static_cast<int>(threadIdx.x); }
__device__ inline int Block() { return static_cast<int>(blockIdx.x); }
__device__ inline int64_t ThreadInGrid() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

template <typename K>
__global__ void __launch_bounds__(K::kThreads, K::kBlocksPerMultiprocessor)
    Enter(const __grid_constant__ K kernel) {
#ifdef __CUDA_ARCH__
  if constexpr (__CUDA_ARCH__ < 10 * K::kArchitecture) {
    __trap();
  } else {
    kernel(*reinterpret_cast<typename K::Shared*>(tfops_shared_memory));
  }
#endif
}

template <typename K>
Status Launch(Context& context, const K& kernel, int64_t blocks) {
  constexpr int kSharedBytes = sizeof(typename K::Shared);
  static_assert(kSharedBytes <= 64 * kKiB, "a block gets no more on sm_75");
  if (blocks == 0) return {};
  if (blocks > std::numeric_limits<int>::max()) {
    return Error("the tensors are too large for the GPU: they need ", blocks, " blocks of threads");
  }
  if constexpr (kSharedBytes > 48 * kKiB) {
    TFOPS_RETURN_IF_ERROR(context.Check(
        cudaFuncSetAttribute(Enter<K>, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes),
        "reserve shared memory"));
  }
  cudaLaunchConfig_t config = {};
  config.gridDim.x = static_cast<unsigned>(blocks);
  config.blockDim.x = K::kThreads;
  config.gridDim.y = config.gridDim.z = config.blockDim.y = config.blockDim.z = 1;
  config.dynamicSmemBytes = kSharedBytes;
  config.stream = context.stream();
  return context.Check(cudaLaunchKernelEx(&config, Enter<K>, kernel), "launch a kernel");
}

// Launches at least `threads` threads. The kernel must send the spare ones home.
template <typename K>
Status LaunchThreads(Context& context, const K& kernel, int64_t threads) {
  return Launch(context, kernel, CeilDiv(threads, K::kThreads));
}

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_LAUNCH_CUH_
