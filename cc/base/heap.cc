#include "cc/base/heap.h"

#include <sys/mman.h>

#include <algorithm>

#include "cc/base/integer.h"

namespace tfops {
namespace {

// The system gives a huge page only where all of it may be written.
constexpr int64_t kGrowthBytes = 8 * kMiB;

// Tensors are often multiples of a page. With a line between them, those that a kernel walks side
// by side fall into different sets of the cache.
int64_t Footprint(int64_t bytes) { return RoundUp(bytes, kCacheLineBytes) + kCacheLineBytes; }

}  // namespace

Heap::Heap(int64_t capacity) {
  void* base = mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) return;
  madvise(base, capacity, MADV_HUGEPAGE);
  base_ = static_cast<std::byte*>(base);
  capacity_ = capacity;
  gaps_[capacity] = 0;
}

Heap::~Heap() {
  if (base_ != nullptr) munmap(base_, capacity_);
}

std::byte* Heap::Allocate(int64_t bytes) {
  if (bytes > capacity_) return nullptr;
  const int64_t size = Footprint(bytes);
  const std::scoped_lock lock(mutex_);
  const auto gap = std::find_if(gaps_.begin(), gaps_.end(), [size](const auto& candidate) {
    return candidate.first - candidate.second >= size;
  });
  if (gap == gaps_.end()) return nullptr;
  auto& [end, begin] = *gap;
  if (!GrowTo(begin + size)) return nullptr;
  std::byte* buffer = base_ + begin;
  begin += size;
  if (begin == end) gaps_.erase(gap);
  return buffer;
}

void Heap::Free(std::byte* buffer, int64_t bytes) {
  int64_t begin = buffer - base_;
  int64_t end = begin + Footprint(bytes);
  const std::scoped_lock lock(mutex_);
  if (const auto before = gaps_.find(begin); before != gaps_.end()) {
    begin = before->second;
    gaps_.erase(before);
  }
  if (const auto after = gaps_.upper_bound(end); after != gaps_.end() && after->second == end) {
    end = after->first;
  }
  gaps_[end] = begin;
}

bool Heap::GrowTo(int64_t bytes) {
  if (bytes <= usable_) return true;
  const int64_t grown = std::min(RoundUp(bytes, kGrowthBytes), capacity_);
  if (mprotect(base_ + usable_, grown - usable_, PROT_READ | PROT_WRITE) != 0) return false;
  usable_ = grown;
  return true;
}

}  // namespace tfops
