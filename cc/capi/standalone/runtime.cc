#include "cc/capi/standalone/runtime.h"

#include <cuda_runtime.h>

#include <algorithm>
#include <string>
#include <thread>
#include <utility>

namespace tfops::capi {

const char* Report(const Status& status) {
  static std::string message;
  message = status.message();
  return status.ok() ? nullptr : message.c_str();
}

int Cpu::threads() const {
  static const int count = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return count;
}

Result<std::byte*> Cpu::Workspace(int64_t bytes) {
  workspace_.resize(CeilDiv(bytes, kCacheLineBytes));
  return reinterpret_cast<std::byte*>(workspace_.data());
}

void Cpu::Schedule(std::function<void()> job) {
  jobs_.push_back(std::async(std::launch::async, std::move(job)));
}

Result<void*> Gpu::AllocateBytes(int64_t bytes) {
  struct Block {
    void* memory = nullptr;
    int64_t bytes = 0;
  };
  static std::vector<Block> blocks;
  if (blocks_used_ == blocks.size()) blocks.emplace_back();
  Block& block = blocks[blocks_used_++];
  if (block.bytes != bytes) {
    TFOPS_RETURN_IF_ERROR(Check(cudaStreamSynchronize(stream()), "finish the queued work"));
    TFOPS_RETURN_IF_ERROR(Check(cudaFree(std::exchange(block, {}).memory), "free memory"));
    TFOPS_RETURN_IF_ERROR(Check(cudaMalloc(&block.memory, bytes), "allocate scratch memory"));
    block.bytes = bytes;
  }
  return block.memory;
}

namespace {

const char* Report(cudaError_t error, const char* action) {
  return capi::Report(Gpu().Check(error, action));
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* tfops_gpu_allocate(int64_t bytes, void** memory) {
  return Report(cudaMalloc(memory, bytes), "allocate memory");
}

const char* tfops_gpu_free(void* memory) { return Report(cudaFree(memory), "free memory"); }

const char* tfops_gpu_upload(const void* from, void* to, int64_t bytes) {
  if (bytes == 0) return nullptr;
  return Report(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, nullptr),
                "copy to the device");
}

const char* tfops_gpu_download(const void* from, void* to, int64_t bytes) {
  return Report(Gpu().CopyToHost(from, to, bytes));
}

const char* tfops_gpu_copy(const void* from, void* to, int64_t bytes) {
  return Report(Gpu().Copy(from, to, bytes));
}

const char* tfops_gpu_fill(void* memory, uint8_t byte, int64_t bytes) {
  return Report(Gpu().Fill(memory, byte, bytes));
}

// Marks the stream, in an event that is made on first use.
const char* tfops_gpu_record(cudaEvent_t* event) {
  const cudaError_t made = *event == nullptr ? cudaEventCreate(event) : cudaSuccess;
  return Report(made == cudaSuccess ? cudaEventRecord(*event, nullptr) : made, "record an event");
}

const char* tfops_gpu_elapsed(cudaEvent_t start, cudaEvent_t end, float* milliseconds) {
  const cudaError_t done = cudaEventSynchronize(end);
  return Report(done == cudaSuccess ? cudaEventElapsedTime(milliseconds, start, end) : done,
                "time the queued work");
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace tfops::capi
