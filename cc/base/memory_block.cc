#include "cc/base/memory_block.h"

#include <sys/mman.h>

#include <cstdlib>

#include "cc/base/integer.h"

namespace tfops {
namespace {

constexpr int64_t kHugePage = 2 * kMiB;

}  // namespace

Status MemoryBlock::Reserve(int64_t bytes) {
  if (bytes <= bytes_) return {};
  Free();
  void* data = nullptr;
  if (bytes < kHugePage) {
    data = std::aligned_alloc(kCacheLineBytes, RoundUp(bytes, kCacheLineBytes));
  } else {
    data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data != MAP_FAILED) madvise(data, bytes, MADV_HUGEPAGE);
  }
  if (data == nullptr || data == MAP_FAILED) return Error("no memory for ", bytes, " bytes");
  data_ = static_cast<std::byte*>(data);
  bytes_ = bytes;
  return {};
}

void MemoryBlock::Free() {
  if (bytes_ < kHugePage) {
    std::free(data_);
  } else {
    munmap(data_, bytes_);
  }
  data_ = nullptr;
  bytes_ = 0;
}

}  // namespace tfops
