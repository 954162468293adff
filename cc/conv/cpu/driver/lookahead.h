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
  // More lines in a burst would fill the core's queue of misses, and stall it.
  static constexpr int64_t kBurstLines = 16;
  // A burst for so many terms of a tile's sum keeps up with the narrowest tile's use of A.
  static constexpr int64_t kLeastPeriod = 32;
  // A period is a multiple of this, and so whole steps of an unrolled product.
  static constexpr int64_t kPeriodUnit = 4;

  // `lines` cache lines, `pitch` bytes apart.
  struct Burst {
    const std::byte* first;
    int64_t pitch;
    int64_t lines;

    [[gnu::always_inline]] void Fetch() const { simd::PrefetchColumn(first, pitch, lines); }

    // Prefetches the next two lines. Called every four terms, it stalls no product.
    [[gnu::always_inline]] void Trickle() {
      if (lines <= 0) return;
      simd::PrefetchColumn(first, pitch, 2);
      first += 2 * pitch;
      lines -= 2;
    }
  };

  Lookahead() {}  // Not `= default`, under which `{}` would clear the whole queue.
  Lookahead(const Lookahead&) = delete;
  Lookahead& operator=(const Lookahead&) = delete;

  // Queues `rows` runs of `bytes`, `pitch` bytes apart, as far as there is room.
  void Add(const std::byte* first, int64_t rows, int64_t pitch, int64_t bytes);

  // Spreads what is queued over the next `terms`, counted over all tiles. Bursts that come faster
  // than memory can answer stall the product.
  void Spread(int64_t terms);

  // The most terms that a tile should sum between two calls of Take.
  [[gnu::always_inline]] int64_t period() const { return next_ == end_ ? INT32_MAX : period_; }

  // The burst that is due within the next `terms`, or else an empty one.
  [[gnu::always_inline]] Burst Take(int64_t terms) {
    if (next_ == end_) return {};
    due_ -= terms;
    if (due_ > 0) return {};
    due_ += period_;
    return *next_++;
  }

 private:
  static constexpr int64_t kPageBytes = 4 * kKiB;

  bool full() const { return end_ == bursts_.data() + bursts_.size(); }
  void AddPages(const std::byte* first, int64_t bytes);

  // Up to 512 KiB, which is all that a level 2 cache can be trusted to keep.
  std::array<Burst, 512> bursts_;
  Burst* next_ = bursts_.data();
  Burst* end_ = bursts_.data();
  int64_t period_ = kLeastPeriod;
  int64_t due_ = 0;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_LOOKAHEAD_H_
