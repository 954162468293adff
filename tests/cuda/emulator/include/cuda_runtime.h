// The part of CUDA's language and runtime that tfops uses: see ../emulator.h.
#ifndef TFOPS_TESTS_CUDA_EMULATOR_INCLUDE_CUDA_RUNTIME_H_
#define TFOPS_TESTS_CUDA_EMULATOR_INCLUDE_CUDA_RUNTIME_H_

#include <array>
#include <cstddef>
#include <cstring>
#include <functional>
#include <type_traits>
#include <typeinfo>

#include "tests/cuda/emulator/emulator.h"

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the names are CUDA's.
#define CUDART_VERSION 13000
#define __CUDA_ARCH__ 900  // All code is compiled; instructions check emulator::settings.
#define __global__
#define __device__
#define __launch_bounds__(threads, blocks)
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __align__(bytes)
#define __shared__
#define tfops_shared_memory (*tfops_shared_memory_address)

struct dim3 {
  unsigned x = 1, y = 1, z = 1;
};
inline dim3 threadIdx, blockIdx, blockDim;

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
enum cudaError_t : uint16_t {
  cudaSuccess = 0,
  cudaErrorInsufficientDriver = 35,
  cudaErrorNoKernelImageForDevice = 209,
  cudaErrorUnsupportedPtxVersion = 222,
  cudaErrorUnknown = 999
};
enum cudaFuncAttribute : uint8_t { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaMemcpyKind : uint8_t {
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice
};

struct cudaFuncAttributes {
  int ptxVersion;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

namespace tfops::emulator {

cudaError_t RaiseSharedLimit(const void* kernel, int bytes);
cudaError_t Launch(const cudaLaunchConfig_t& config, const void* kernel,
                   const std::function<void()>& body);

// Every kernel that the host code can launch enrols as the library loads, by its argument's type.
int64_t& Enrol(const std::type_info& argument);
template <typename Argument>
inline int64_t& launches = Enrol(typeid(Argument));

}  // namespace tfops::emulator

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaMalloc(void** memory, size_t size);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMemsetAsync(void* memory, int byte, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaEventCreate(cudaEvent_t* event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end);

template <typename Function>
cudaError_t cudaFuncSetAttribute(Function* kernel, cudaFuncAttribute, int bytes) {
  return tfops::emulator::RaiseSharedLimit(reinterpret_cast<const void*>(kernel), bytes);
}

template <typename Function>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Function*) {
  attributes->ptxVersion = tfops::emulator::settings.architecture;
  return cudaSuccess;
}

template <typename Function, typename Argument>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Function* kernel,
                               const Argument& argument) {
  static_assert(sizeof(Argument) <= 4096 && std::is_trivially_copyable_v<Argument>);
  ++tfops::emulator::launches<Argument>;
  return tfops::emulator::Launch(*config, reinterpret_cast<const void*>(kernel),
                                 [&] { kernel(argument); });
}

inline void __trap() { tfops::emulator::Require(false, "a thread trapped"); }
inline void __syncthreads(int line = __builtin_LINE()) { tfops::emulator::Barrier(line); }

template <typename T>
T atomicMin(T* address, T value) {
  const T old = *address;
  if (value < old) *address = value;
  return old;
}

template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance) {
  using tfops::emulator::kLanes;
  struct Offer {
    T value;
    unsigned distance;
  } offer = {value, distance};
  tfops::emulator::Require(mask == ~0u, "only shuffles of the whole warp are emulated");
  tfops::emulator::Converge(
      [](const std::array<void*, kLanes>& offers) {
        for (unsigned lane = 0; lane < kLanes; ++lane) {
          Offer& mine = *static_cast<Offer*>(offers[lane]);
          const unsigned source = lane + mine.distance;
          if (source < kLanes) mine.value = static_cast<Offer*>(offers[source])->value;
        }
      },
      &offer);
  return offer.value;
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)

#endif  // TFOPS_TESTS_CUDA_EMULATOR_INCLUDE_CUDA_RUNTIME_H_
