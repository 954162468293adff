#include "cc/conv/cpu/driver/lookahead.h"

#include <algorithm>

namespace tfops::conv {

void Lookahead::Add(const std::byte* first, int64_t rows, int64_t pitch, int64_t bytes) {
  // Gaps under a line save nothing.
  if (rows > 1 && pitch - bytes < kCacheLineBytes) {
    bytes += (rows - 1) * pitch;
    rows = 1;
  }
  if (next_ == end_) next_ = end_ = bursts_.data();

  const bool aligned = (reinterpret_cast<uintptr_t>(first) | pitch) % kCacheLineBytes == 0;
  const int64_t lines = CeilDiv(bytes, kCacheLineBytes) + (aligned ? 0 : 1);
  // Bursts run along the rows, or across them where that makes longer ones.
  const bool across = lines < std::min(rows, kBurstLines);
  if (!across && (rows == 1 || pitch <= kPageBytes)) AddPages(first, (rows - 1) * pitch + bytes);
  for (int64_t row = 0; row < rows; row += across ? kBurstLines : 1) {
    for (int64_t line = 0; line < lines; line += across ? 1 : kBurstLines) {
      if (full()) return;
      *end_++ = {first + row * pitch + line * kCacheLineBytes, across ? pitch : kCacheLineBytes,
                 std::min(kBurstLines, across ? rows - row : lines - line)};
    }
  }
}

// A prefetch that misses the TLB holds the core up until its page has been looked up, which is slow
// on a virtual machine. A core can look up several at once, so these bursts take a line of each.
void Lookahead::AddPages(const std::byte* first, int64_t bytes) {
  // One page alone gains nothing. A burst takes the last byte of each 4 KiB.
  const int64_t pages = bytes / kPageBytes;
  for (int64_t page = 0; pages - page > 1 && !full(); page += kBurstLines) {
    *end_++ = {first + (page + 1) * kPageBytes - 1, kPageBytes,
               std::min(kBurstLines, pages - page)};
  }
}

void Lookahead::Spread(int64_t terms) {
  if (next_ == end_) return;
  // The last bursts need time to arrive.
  const int64_t period = terms * 7 / 8 / (end_ - next_);
  period_ = std::max(period - period % kPeriodUnit, kLeastPeriod);
}

}  // namespace tfops::conv
