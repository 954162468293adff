// A C interface to the core, for machines without TensorFlow: gpucheck/core.py calls it through
// ctypes. It is not stable, and serves one thread at a time. This file has what its functions
// share: the threads, stream and scratch memory that TensorFlow would otherwise lend.
#ifndef TFOPS_CC_CAPI_STANDALONE_RUNTIME_H_
#define TFOPS_CC_CAPI_STANDALONE_RUNTIME_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <vector>

#include "cc/base/host.h"
#include "cc/base/integer.h"
#include "cc/base/status.h"
#include "cc/cuda/context.h"

namespace tfops::capi {

// Every C function returns null, or a message that lasts until the next call.
const char* Report(const Status& status);

class Cpu final : public Host {
 public:
  int threads() const override;
  Result<std::byte*> Workspace(int64_t bytes) override;

 private:
  struct alignas(kCacheLineBytes) CacheLine {
    std::byte bytes[kCacheLineBytes];
  };

  void Schedule(std::function<void()> job) override;

  std::vector<CacheLine> workspace_;
  std::vector<std::future<void>> jobs_;
};

// Works on the default stream, as PyTorch does. Scratch blocks have their exact size, so that a
// sanitizer sees an overrun, and are kept for the next call, so that a timed one allocates nothing.
class Gpu final : public cuda::Context {
 public:
  Gpu() : Context(nullptr) {}

 private:
  Result<void*> AllocateBytes(int64_t bytes) override;

  size_t blocks_used_ = 0;
};

}  // namespace tfops::capi

#endif  // TFOPS_CC_CAPI_STANDALONE_RUNTIME_H_
