#include "cc/network/network.h"

#include <algorithm>
#include <set>
#include <utility>

#include "cc/base/team.h"
#include "cc/network/lower.h"

namespace tfops::network {

Network::Network(const Graph& graph, std::vector<Weight> weights, simd::Isa isa)
    : graph_(graph), weights_(std::move(weights)), isa_(isa) {
  for (const Weight& weight : weights_) weight_bytes_ += Elements(weight.shape) * kSizeOf<float>;
}

void Network::Inherit(Network& earlier) {
  std::set<const float*> common;
  for (size_t i = 0; i < weights_.size(); ++i) {
    const auto& [data, shape] = earlier.weights_[i];
    if (data == weights_[i].data && shape == weights_[i].shape) common.insert(data);
  }
  const std::scoped_lock lock(earlier.mutex_);
  filters_.Inherit(earlier.filters_, common);
}

Result<std::shared_ptr<const Program>> Network::ProgramFor(const std::vector<Shape>& inputs,
                                                           Executor& executor) {
  constexpr size_t kMostPrograms = 16;
  // Held while a program is made, since callers that start together all want the same.
  const std::scoped_lock lock(mutex_);
  const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return entry.inputs == inputs && entry.threads == executor.threads();
  });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return found->program;
  }
  entries_.push_front({inputs, executor.threads(), Make(inputs, executor)});
  if (entries_.size() > kMostPrograms) entries_.pop_back();
  const auto is_too_large = [&] {
    return filters_.CountBytes() > Program::FilterBudget(weight_bytes_);
  };
  while (is_too_large() && entries_.size() > 1) entries_.pop_back();
  if (is_too_large()) {  // It shares blocks that are full of other programs' filters.
    entries_.clear();
    filters_ = {};
    entries_.push_front({inputs, executor.threads(), Make(inputs, executor)});
  }
  return entries_.front().program;
}

int64_t Network::CountPackedBytes() {
  const std::scoped_lock lock(mutex_);
  return filters_.CountBytes();
}

Result<std::shared_ptr<const Program>> Network::Make(const std::vector<Shape>& inputs,
                                                     Executor& executor) {
  Result<Steps> steps = Lower(graph_, inputs, weights_, isa_);
  TFOPS_RETURN_IF_ERROR(steps.status());
  Team team(executor);
  return Program::Make(*std::move(steps), weight_bytes_, filters_, isa_, team);
}

}  // namespace tfops::network
