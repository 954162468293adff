// The one place where a kernel is launched. A kernel is a struct: its fields are its arguments,
// and its operator() is what each thread runs. Its block size, launch bounds and shared memory all
// come from its own declarations, so a launch cannot disagree with them.
#ifndef TFOPS_CC_CUDA_LAUNCH_CUH_
#define TFOPS_CC_CUDA_LAUNCH_CUH_

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "cc/base/integer.h"
#include "cc/cuda/context.h"
#include "cc/cuda/divisor.h"
#include "cc/cuda/generation.h"

// Otherwise every kernel would compile to the trap in Enter, which ends the process's GPU work.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
#error "tfops needs compute capability 7.5 or later: change CUDAARCHS, or set TFOPS_CUDA=OFF"
#endif

extern __shared__ __align__(1024) unsigned char tfops_shared_memory[];

namespace tfops::cuda {

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
constexpr Generation kCompiledFor = Generation::kHopper;
#elif __CUDA_ARCH__ >= 800
constexpr Generation kCompiledFor = Generation::kAmpere;
#else
constexpr Generation kCompiledFor = Generation::kTuring;
#endif

inline constexpr int kWarpSize = 32;

// An H100's. It is not read from the device, so that the order of a sum does not depend on it.
inline constexpr int64_t kMultiprocessors = 132;

// Defaults, which a kernel may redeclare.
struct Kernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerMultiprocessor = 2;  // At least; this caps the registers.
  static constexpr Generation kNeeds = Generation::kTuring;
  struct Shared {};
};

__device__ inline int Thread() { return static_cast<int>(threadIdx.x); }
__device__ inline int Lane() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ inline int Warp() { return static_cast<int>(threadIdx.x / kWarpSize); }
__device__ inline int Block() { return static_cast<int>(blockIdx.x); }
__device__ inline int64_t ThreadInGrid() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

template <typename K>
__global__ void __launch_bounds__(K::kThreads, K::kBlocksPerMultiprocessor)
    Enter(const __grid_constant__ K kernel) {
#ifdef __CUDA_ARCH__
  if constexpr (kCompiledFor < K::kNeeds) {
    __trap();
  } else {
    kernel(*reinterpret_cast<typename K::Shared*>(tfops_shared_memory));
  }
#endif
}

template <typename K>
Status Launch(Context& context, const K& kernel, int64_t blocks) {
  constexpr int kSharedBytes = sizeof(typename K::Shared);
  static_assert(kSharedBytes <= MostSharedBytes(K::kNeeds));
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

// Several jobs of one kind in one grid, whose blocks they take in turns. The phases of an input
// gradient read the same pixels and write neighbouring ones, so together they share the cache.
// A Job is a kernel whose operator() is also told its block, and which knows how many it has.
template <typename Job, int kMost>
struct InTurns : Kernel {
  static constexpr int kThreads = Job::kThreads;
  static constexpr int kBlocksPerMultiprocessor = Job::kBlocksPerMultiprocessor;
  static constexpr Generation kNeeds = Job::kNeeds;
  using Shared = typename Job::Shared;

  __device__ __forceinline__ void operator()(Shared& shared) const {
    int block = Block();
    const Job& job = jobs[kMost == 1 ? 0 : count.Peel(block)];
    if (block < job.blocks) job(shared, block);
  }

  Job jobs[kMost];
  Divisor<int> count;
};

// The phases of a stride of two on two axes.
inline constexpr int kUsualPhases = 4;

template <int kMost, typename Job>
Status LaunchInTurns(Context& context, const std::vector<Job>& jobs) {
  for (size_t first = 0; first < jobs.size(); first += kMost) {
    const auto count = static_cast<int64_t>(std::min<size_t>(jobs.size() - first, kMost));
    InTurns<Job, kMost> kernel = {{}, {}, count};
    int64_t blocks = 0;
    for (int i = 0; i < count; ++i) {
      kernel.jobs[i] = jobs[first + i];
      blocks = std::max(blocks, kernel.jobs[i].blocks);
    }
    TFOPS_RETURN_IF_ERROR(Launch(context, kernel, count * blocks));
  }
  return {};
}

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_LAUNCH_CUH_
