// Memory that the core owns, such as packed filters that outlive a call. A large block comes
// straight from the operating system, in huge pages if it has them, and goes straight back.
#ifndef TFOPS_CC_BASE_MEMORY_BLOCK_H_
#define TFOPS_CC_BASE_MEMORY_BLOCK_H_

#include <cstddef>
#include <cstdint>

#include "cc/base/status.h"

namespace tfops {

class MemoryBlock {
 public:
  MemoryBlock() = default;
  MemoryBlock(const MemoryBlock&) = delete;
  MemoryBlock& operator=(const MemoryBlock&) = delete;
  ~MemoryBlock() { Free(); }

  // Makes it at least this large. The bytes are aligned to a cache line, and may then hold
  // anything.
  Status Reserve(int64_t bytes);

  std::byte* data() const { return data_; }
  float* floats() const { return reinterpret_cast<float*>(data_); }
  int64_t bytes() const { return bytes_; }

 private:
  void Free();

  std::byte* data_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace tfops

#endif  // TFOPS_CC_BASE_MEMORY_BLOCK_H_
