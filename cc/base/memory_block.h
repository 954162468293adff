// Memory that the core owns, such as a packed filter that outlives a call.
#ifndef TFOPS_CC_BASE_MEMORY_BLOCK_H_
#define TFOPS_CC_BASE_MEMORY_BLOCK_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "cc/base/integer.h"
#include "cc/base/status.h"

namespace tfops {

class MemoryBlock {
 public:
  // Drops what it held. The new bytes are aligned to a cache line, and may hold anything.
  Status Allocate(int64_t bytes) {
    data_.reset(std::aligned_alloc(kCacheLineBytes, RoundUp(bytes + 1, kCacheLineBytes)));
    bytes_ = data_ != nullptr ? bytes : 0;
    return data_ != nullptr ? Status() : Error("no memory for ", bytes, " bytes");
  }

  std::byte* data() const { return static_cast<std::byte*>(data_.get()); }
  float* floats() const { return static_cast<float*>(data_.get()); }
  int64_t bytes() const { return bytes_; }

 private:
  struct Free {
    void operator()(void* data) const { std::free(data); }
  };

  std::unique_ptr<void, Free> data_;
  int64_t bytes_ = 0;
};

}  // namespace tfops

#endif  // TFOPS_CC_BASE_MEMORY_BLOCK_H_
