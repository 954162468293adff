#include "cc/conv/cpu/winograd/designed_filter.h"

#include <algorithm>
#include <cmath>

namespace tfops::conv {

bool LooksDesigned(const Problem& problem, const void* filter) {
  return VisitDType(problem.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto all_of = [weights = static_cast<const T*>(filter)](int64_t begin, int64_t end,
                                                                  auto test) {
      return std::all_of(weights + begin, weights + end,
                         [&](T w) { return test(static_cast<Accumulator<T>>(w)); });
    };
    const int64_t count = problem.filter_elements();
    const int64_t per_tap = count / problem.taps();
    for (int64_t first = 0; first < count; first += per_tap) {
      if (all_of(first, first + per_tap, [](auto w) { return w == 0; })) return true;
    }
    // From 2^24 on every float is an integer, by design or not.
    return all_of(0, count, [](auto w) { return w >= 0; }) ||
           all_of(0, count, [](auto w) { return w <= 0; }) ||
           all_of(0, count, [](auto w) { return std::abs(w) <= 0x1p16 && w == std::trunc(w); });
  });
}

}  // namespace tfops::conv
