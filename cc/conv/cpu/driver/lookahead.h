// A queue of memory that will soon be needed, which the products prefetch in short bursts.
// Without it a task first waits on memory and then leaves memory idle; with it the two overlap.
#ifndef TFOPS_CC_CONV_CPU_DRIVER_LOOKAHEAD_H_
#define TFOPS_CC_CONV_CPU_DRIVER_LOOKAHEAD_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "cc/base/integer.h"
#include "cc/simd/memory.h"

namespace tfops::conv {

class Lookahead {
 public:
  // In a burst. More would fill the core's queue of misses, and stall it.
  static constexpr int64_t kBurstLines = 16;

  Lookahead() {}  // Not `= default`, under which `{}` would clear the whole queue.
  Lookahead(const Lookahead&) = delete;
  Lookahead& operator=(const Lookahead&) = delete;

  // Queues `rows` runs of `bytes`, `pitch` bytes apart, as far as there is room.
  void Add(const std::byte* first, int64_t rows, int64_t pitch, int64_t bytes);

  [[gnu::always_inline]] bool empty() const { return next_ == end_; }

  // Prefetches the next burst. Returns false if there is none.
  [[gnu::always_inline]] bool Step() {
    if (__builtin_expect(empty(), true)) return false;
    const Burst* burst = next_++;
    simd::PrefetchColumn(burst->first, burst->pitch, burst->lines);
    return true;
  }

 private:
  struct Burst {
    const std::byte* first;
    int64_t pitch;
    int64_t lines;
  };

  // Up to 512 KiB, which is all that a level 2 cache can be trusted to keep.
  std::array<Burst, 512> bursts_;
  Burst* next_ = bursts_.data();
  Burst* end_ = bursts_.data();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_LOOKAHEAD_H_
