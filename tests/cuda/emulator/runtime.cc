// The host's side: device memory, and the limits that a launch must keep. Everything is done by the
// time a call returns.
#include <cuda_runtime.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "cc/base/integer.h"
#include "tests/cuda/emulator/emulator.h"

struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};

namespace tfops::emulator {
namespace {

struct Allocation {
  int64_t bytes;
  char* pages;  // With a guard region before and after.
  int64_t page_bytes;
};

constexpr int64_t kGuardBytes = kMiB;
std::map<const char*, Allocation> allocations;
std::map<const void*, int64_t> raised_shared_limits;
const char* last_error = "";
cudaError_t next_launch_error = cudaSuccess;

cudaError_t Fail(const char* rule, cudaError_t error = cudaErrorUnknown) {
  last_error = rule;
  return error;
}

// Device memory is accessible only while one of these lives, so host code that reads it crashes.
struct DeviceAccess {
  DeviceAccess() { Protect(PROT_READ | PROT_WRITE); }
  ~DeviceAccess() { Protect(PROT_NONE); }

  static void Protect(int access) {
    for (const auto& [start, block] : allocations) mprotect(block.pages, block.page_bytes, access);
  }
};

bool IsOnDevice(const void* memory, size_t bytes) {
  const auto* begin = static_cast<const char*>(memory);
  auto found = allocations.upper_bound(begin);
  if (found == allocations.begin()) return false;
  --found;
  return begin + bytes <= found->first + found->second.bytes;
}

bool IsWhereExpected(const void* memory, size_t bytes, bool on_device) {
  return settings.memory_is_hosts || IsOnDevice(memory, bytes) == on_device;
}

// The most that a block can ask for, from the CUDA programming guide's table of limits.
int64_t SharedLimit() {
  return kKiB * (settings.architecture >= 90 ? 227 : settings.architecture >= 80 ? 99 : 64);
}

std::map<std::string, int64_t>& LaunchesByKernel() {
  static std::map<std::string, int64_t> launches;
  return launches;
}

}  // namespace

int64_t& Enrol(const std::type_info& argument) { return LaunchesByKernel()[argument.name()]; }

cudaError_t RaiseSharedLimit(const void* kernel, int bytes) {
  if (bytes > SharedLimit()) return Fail("the chip has less shared memory than was asked for");
  raised_shared_limits[kernel] = bytes;
  return cudaSuccess;
}

cudaError_t Launch(const cudaLaunchConfig_t& config, const void* kernel,
                   const std::function<void()>& body) {
  if (next_launch_error != cudaSuccess) {
    return Fail("a test asked for this", std::exchange(next_launch_error, cudaSuccess));
  }
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (grid.y != 1 || grid.z != 1 || block.y != 1 || block.z != 1 || block.x % kLanes != 0) {
    return Fail("only one-dimensional launches of whole warps are emulated");
  }
  if (grid.x == 0 || grid.x > INT32_MAX) return Fail("the grid is empty or too large");
  if (block.x == 0 || block.x > kMaxThreads) return Fail("the block is empty or too large");
  const auto raised = raised_shared_limits.find(kernel);
  const int64_t limit = raised != raised_shared_limits.end() ? raised->second : 48 * kKiB;
  if (static_cast<int64_t>(config.dynamicSmemBytes) > limit) {
    return Fail("the launch exceeds the kernel's limit of shared memory");
  }
  const DeviceAccess access;
  const char* broken_rule =
      RunGrid(grid.x, static_cast<int>(block.x), config.dynamicSmemBytes, body);
  return broken_rule == nullptr ? cudaSuccess : Fail(broken_rule);
}

}  // namespace tfops::emulator

using namespace tfops::emulator;

const char* cudaGetErrorString(cudaError_t) { return last_error; }

// Aligned to 16 bytes where a GPU gives 256, and against one guard or the other.
cudaError_t cudaMalloc(void** memory, size_t size) {
  *memory = nullptr;
  if (size == 0) return cudaSuccess;
  const auto bytes = static_cast<int64_t>(size);
  const int64_t page_bytes = tfops::RoundUp(bytes, sysconf(_SC_PAGESIZE));
  void* mapping =
      mmap(nullptr, page_bytes + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapping == MAP_FAILED) return Fail("out of memory");
  char* pages = static_cast<char*>(mapping) + kGuardBytes;
  mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
  std::memset(pages, 0xff, page_bytes);
  mprotect(pages, page_bytes, PROT_NONE);
  char* start =
      settings.order == Order::kBackward ? pages : pages + page_bytes - tfops::RoundUp(bytes, 16);
  allocations[start] = {bytes, pages, page_bytes};
  *memory = start;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  if (memory == nullptr) return cudaSuccess;
  const auto node = allocations.extract(static_cast<char*>(memory));
  if (node.empty()) return Fail("the memory was not allocated");
  munmap(node.mapped().pages - kGuardBytes, node.mapped().page_bytes + 2 * kGuardBytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* memory, int byte, size_t bytes, cudaStream_t) {
  if (!IsWhereExpected(memory, bytes, true)) return Fail("a fill is not within an allocation");
  const DeviceAccess access;
  std::memset(memory, byte, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t) {
  if (!IsWhereExpected(to, bytes, kind != cudaMemcpyDeviceToHost) ||
      !IsWhereExpected(from, bytes, kind != cudaMemcpyHostToDevice)) {
    return Fail("a copy is not within an allocation, or goes the wrong way");
  }
  const DeviceAccess access;
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  event->time = std::chrono::steady_clock::now();
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return cudaSuccess;
}

// For the tests, through ctypes.
#pragma GCC visibility push(default)
extern "C" {

void tfops_emulate(int architecture, Order order) { settings = {architecture, order}; }

void tfops_fail_next_launch(cudaError_t error) { next_launch_error = error; }

// Names a kernel that has not been launched since the last call, or returns null.
const char* tfops_idle_kernel() {
  const char* idle = nullptr;
  for (auto& [name, count] : LaunchesByKernel()) {
    if (std::exchange(count, 0) == 0) idle = name.c_str();
  }
  return idle;
}

}  // extern "C"
#pragma GCC visibility pop
