#include "cc/conv/cpu/plan_cache.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>

namespace tfops::conv {

// The bindings name every field, so a new one does not compile until it is part of the key.
PlanCache::Key PlanCache::KeyOf(const Problem& problem, Pass pass, Algorithm requested,
                                const Machine& machine) {
  const auto& [dtype, layout, batch, groups, group_inputs, group_outputs, axes] = problem;
  const auto& [isa, threads, caches, use] = machine;
  const auto& [filter_use, input_port, result_port, threads_are_awake, accumulates] = use;
  Key key = {};
  auto append = [next = key.begin()](auto... fields) mutable {
    ((*next++ = static_cast<int64_t>(fields)), ...);
  };
  append(dtype, layout, batch, groups, group_inputs, group_outputs, pass, requested);
  append(isa, threads, caches.level2);
  append(filter_use, input_port, result_port, threads_are_awake, accumulates);
  for (const auto& [input, filter, output, stride, dilation, pad_before] : axes) {
    append(input, filter, output, stride, dilation, pad_before);
  }
  return key;
}

Result<std::shared_ptr<const Plan>> PlanCache::Get(const Problem& problem, Pass pass,
                                                   Algorithm requested, const Machine& machine) {
  const Key key = KeyOf(problem, pass, requested, machine);
  std::unique_lock lock(mutex_);
  ++requests_;
  DropStalePlans();
  if (const auto found = index_.find(key); found != index_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    found->second->last_request = requests_;
    return found->second->plan;
  }
  const bool recurs = MissedLately(key);

  lock.unlock();  // Other callers need not wait for this plan.
  Result<std::unique_ptr<Plan>> made = MakePlan(problem, pass, requested, machine);
  TFOPS_RETURN_IF_ERROR(made.status());
  std::shared_ptr<const Plan> plan = *std::move(made);
  if (!recurs || plan->phases() > room_) return plan;

  lock.lock();
  if (index_.count(key) > 0) return plan;
  index_[key] = entries_.insert(entries_.begin(), {key, plan, requests_});
  phases_ += plan->phases();
  DropStalePlans();
  return plan;
}

bool PlanCache::MissedLately(const Key& key) {
  const size_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(key.data()), sizeof(key)});
  const bool found = std::find(missed_.begin(), missed_.end(), hash) != missed_.end();
  missed_[misses_++ % room_] = hash;
  return found;
}

void PlanCache::DropStalePlans() {
  while (!entries_.empty() &&
         (phases_ > room_ || requests_ - entries_.back().last_request > room_)) {
    phases_ -= entries_.back().plan->phases();
    index_.erase(entries_.back().key);
    entries_.pop_back();
  }
}

}  // namespace tfops::conv
