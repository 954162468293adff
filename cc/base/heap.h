// Memory that keeps its pages when a buffer is freed. malloc hands large buffers back to the
// operating system, so each step of a model would fault some of its tensors in again.
#ifndef TFOPS_CC_BASE_HEAP_H_
#define TFOPS_CC_BASE_HEAP_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>

namespace tfops {

// Any thread may call it. A buffer goes in the lowest gap that fits, so that it touches new pages
// only when the old ones cannot serve.
class Heap {
 public:
  // Reserves addresses, but no memory.
  explicit Heap(int64_t capacity);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  // Aligned to a cache line. Null if no gap fits, or if the operating system refuses the pages.
  std::byte* Allocate(int64_t bytes);
  void Free(std::byte* buffer, int64_t bytes);

 private:
  bool GrowTo(int64_t bytes);

  std::byte* base_ = nullptr;
  int64_t capacity_ = 0;
  std::mutex mutex_;
  int64_t usable_ = 0;               // The bytes from `base_` on that may be written.
  std::map<int64_t, int64_t> gaps_;  // From where each ends to where it begins. No two touch.
};

}  // namespace tfops

#endif  // TFOPS_CC_BASE_HEAP_H_
