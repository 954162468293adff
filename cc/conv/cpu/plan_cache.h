// Keeps plans between calls. Planning takes up to tens of microseconds, which a small layer
// notices.
#ifndef TFOPS_CC_CONV_CPU_PLAN_CACHE_H_
#define TFOPS_CC_CONV_CPU_PLAN_CACHE_H_

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// Safe for any number of threads.
class PlanCache {
 public:
  // A plan's size follows its number of phases, at under 2 KiB each. When those of all plans pass
  // `most_phases`, the plans that were used longest ago are dropped.
  explicit PlanCache(int64_t most_phases) : most_phases_(most_phases) {}

  // As MakePlan.
  Result<std::shared_ptr<const Plan>> Get(const Problem& problem, Pass pass, Algorithm requested,
                                          const Machine& machine);

 private:
  // Every field of Get's arguments: 16 of their own, and 6 for each axis.
  using Key = std::array<int64_t, 17 + 6 * kAxes>;

  struct Entry {
    Key key;
    std::shared_ptr<const Plan> plan;
    int64_t phases;
  };

  static Key KeyOf(const Problem& problem, Pass pass, Algorithm requested, const Machine& machine);

  const int64_t most_phases_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // The most recently used is first.
  std::map<Key, std::list<Entry>::iterator> index_;
  int64_t phases_ = 0;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_PLAN_CACHE_H_
