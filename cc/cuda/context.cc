#include "cc/cuda/context.h"

#include <cuda_runtime.h>

namespace tfops::cuda {
namespace {

// TensorFlow has a CUDA runtime and kernels of its own, so it may well run where ours cannot.
const char* Remedy(cudaError_t error) {
  switch (error) {
    case cudaErrorInsufficientDriver:
      return ". Update the NVIDIA driver, or rebuild tfops with an nvcc that the driver supports";
    case cudaErrorUnsupportedPtxVersion:
      return ". Update the NVIDIA driver, or rebuild tfops with CUDAARCHS=native";
    case cudaErrorNoKernelImageForDevice:
      return ". tfops needs compute capability 7.5 or later. If this GPU has that, rebuild tfops "
             "with CUDAARCHS=native; if not, hide it with CUDA_VISIBLE_DEVICES";
    default:
      return "";
  }
}

}  // namespace

Status Context::Fill(void* memory, uint8_t byte, int64_t bytes) {
  if (bytes == 0) return {};
  return Check(cudaMemsetAsync(memory, byte, bytes, stream_), "fill memory");
}

Status Context::Copy(const void* from, void* to, int64_t bytes) {
  if (bytes == 0) return {};
  return Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_), "copy memory");
}

Status Context::CopyToHost(const void* from, void* to, int64_t bytes) {
  if (bytes > 0) {
    TFOPS_RETURN_IF_ERROR(Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_),
                                "copy to the host"));
  }
  return Check(cudaStreamSynchronize(stream_), "finish the queued work");
}

Status Context::Check(int cuda_error, const char* action) {
  const auto error = static_cast<cudaError_t>(cuda_error);
  if (error == cudaSuccess) return {};
  device_failed_ = true;
  return Error("tfops, built with CUDA ", CUDART_VERSION / 1000, ".", CUDART_VERSION % 1000 / 10,
               ", could not ", action, ": ", cudaGetErrorString(error), Remedy(error));
}

}  // namespace tfops::cuda
