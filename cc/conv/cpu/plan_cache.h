// Keeps plans between calls. Planning takes up to tens of microseconds, which a small layer
// notices.
//
// It keeps only the plans that recur. Where shapes keep changing, a stream of small, long-lived
// allocations would land between the tensors in malloc's heap, and keep their gaps from being
// reused.
#ifndef TFOPS_CC_CONV_CPU_PLAN_CACHE_H_
#define TFOPS_CC_CONV_CPU_PLAN_CACHE_H_

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// Safe for any number of threads.
class PlanCache {
 public:
  // `room` bounds both age and size. A plan is kept from its second request on, until about `room`
  // requests pass without it. And the kept plans have at most `room` phases, of under 2 KiB each:
  // beyond that, those that were used longest ago are dropped.
  explicit PlanCache(int64_t room) : room_(room), missed_(room) {}

  // As MakePlan.
  Result<std::shared_ptr<const Plan>> Get(const Problem& problem, Pass pass, Algorithm requested,
                                          const Machine& machine);

 private:
  // Every field of Get's arguments: 16 of their own, and 6 for each axis.
  using Key = std::array<int64_t, 16 + 6 * kAxes>;

  struct Entry {
    Key key;
    std::shared_ptr<const Plan> plan;
    int64_t last_request;
  };

  static Key KeyOf(const Problem& problem, Pass pass, Algorithm requested, const Machine& machine);

  // These two need the lock.
  bool MissedLately(const Key& key);
  void DropStalePlans();

  const int64_t room_;
  std::mutex mutex_;
  int64_t requests_ = 0;
  std::vector<size_t> missed_;  // A ring of the hashes of the latest keys that were not found.
  int64_t misses_ = 0;
  std::list<Entry> entries_;  // The most recently used is first.
  std::map<Key, std::list<Entry>::iterator> index_;
  int64_t phases_ = 0;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_PLAN_CACHE_H_
