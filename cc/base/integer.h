// Integer arithmetic for sizes and offsets, all of which are 64 bits wide.
#ifndef TFOPS_CC_BASE_INTEGER_H_
#define TFOPS_CC_BASE_INTEGER_H_

#include <cstdint>

namespace tfops {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kCacheLineBytes = 64;

template <typename T>
inline constexpr int64_t kSizeOf = sizeof(T);
inline constexpr int64_t kLineFloats = kCacheLineBytes / kSizeOf<float>;

// These take a >= 0 and b > 0.
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// The size of the fewest near-equal parts of `total`, in whole `unit`s, that stay near `limit`.
// Unlike cutting at `limit`, it leaves no sliver at the end.
constexpr int64_t EvenPart(int64_t total, int64_t limit, int64_t unit = 1) {
  if (total <= 0) return unit;
  const int64_t units = CeilDiv(total, unit);
  const int64_t most = limit < unit ? 1 : limit / unit;
  return CeilDiv(units, CeilDiv(units, most)) * unit;
}

// Removes and returns the lowest digit of a mixed-radix index.
constexpr int64_t TakeDigit(int64_t& index, int64_t radix) {
  const int64_t digit = index % radix;
  index /= radix;
  return digit;
}

// The half-open interval [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }
};

// The indices i in [0, count) for which first + i lies in [0, size).
constexpr Range Overlap(int64_t first, int64_t count, int64_t size) {
  const auto clamp = [count](int64_t i) { return i < 0 ? 0 : i < count ? i : count; };
  return {clamp(-first), clamp(size - first)};
}

// Part number `index` when [0, total) is cut into parts of `size`.
constexpr Range PartOf(int64_t total, int64_t size, int64_t index) {
  const int64_t begin = index * size;
  return {begin, total - begin < size ? total : begin + size};
}

}  // namespace tfops

#endif  // TFOPS_CC_BASE_INTEGER_H_
