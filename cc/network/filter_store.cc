#include "cc/network/filter_store.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <utility>

#include "cc/base/workspace.h"
#include "cc/network/mapper.h"

namespace tfops::network {
namespace {

std::vector<uint32_t> ScaleBits(const Steps& steps, const step::Convolve& convolve) {
  if (convolve.scale == kNoValue) return {};
  std::vector<uint32_t> bits(convolve.problem.output_channels());
  std::memcpy(bits.data(), steps.values[convolve.scale].constant, bits.size() * sizeof(float));
  return bits;
}

// The filter times its scale. That may be in `room`.
Result<const float*> Scaled(const Steps& steps, const step::Convolve& convolve, MemoryBlock& room,
                            simd::Isa isa, Executor& executor) {
  const float* filter = steps.values[convolve.filter].constant;
  if (convolve.scale == kNoValue) return filter;
  const int64_t channels = convolve.problem.output_channels();
  const int64_t elements = convolve.problem.filter_elements();
  TFOPS_RETURN_IF_ERROR(room.Reserve(elements * kSizeOf<float>));
  const Map scaling = {{convolve.scale}};
  const MapCall call = {scaling,
                        channels,
                        {filter, channels},
                        {steps.values[convolve.scale].constant},
                        {},
                        {room.floats(), channels}};
  Mapper(call, isa).Run(elements / channels, executor);
  return room.floats();
}

}  // namespace

Result<std::vector<FilterStore::Filter>> FilterStore::Get(
    const Steps& steps, const std::vector<const conv::Plan*>& plans, simd::Isa isa,
    Executor& executor) {
  const auto convolve = [&](size_t i) -> auto& {
    return std::get<step::Convolve>(steps.steps[i].work);
  };
  const auto entry = [&](size_t i) -> auto& {
    const Value& filter = steps.values[convolve(i).filter];
    return filters_[{steps.steps[i].node, filter.storage == nullptr ? filter.constant : nullptr,
                     plans[i]->packing(), ScaleBits(steps, convolve(i))}];
  };
  std::vector<Filter> filters(plans.size());
  std::vector<std::pair<size_t, Slot<std::byte>>> missing;
  WorkspaceLayout layout;
  for (size_t i = 0; i < plans.size(); ++i) {
    if (plans[i] == nullptr) continue;
    filters[i] = entry(i).lock();
    if (filters[i] == nullptr)
      missing.emplace_back(i, layout.Reserve<std::byte>(plans[i]->packed_bytes()));
  }
  inherited_.clear();

  const auto block = std::make_shared<MemoryBlock>();
  TFOPS_RETURN_IF_ERROR(block->Reserve(layout.bytes()));
  blocks_.push_back(block);
  MemoryBlock room;
  for (const auto& [i, slot] : missing) {
    const Result<const float*> filter = Scaled(steps, convolve(i), room, isa, executor);
    TFOPS_RETURN_IF_ERROR(filter.status());
    plans[i]->Pack(*filter, slot.In(block->data()), executor);
    entry(i) = filters[i] = Filter(block, slot.In(block->data()));
  }
  return filters;
}

void FilterStore::Inherit(const FilterStore& earlier, const std::set<const float*>& weights) {
  blocks_ = earlier.blocks_;
  for (const auto& [key, weak] : earlier.filters_) {
    const Filter filter = weak.lock();
    if (filter != nullptr && weights.count(std::get<const float*>(key)) > 0)
      filters_[key] = inherited_.emplace_back(filter);
  }
}

int64_t FilterStore::CountBytes() {
  for (auto entry = filters_.begin(); entry != filters_.end();) {
    entry = entry->second.expired() ? filters_.erase(entry) : std::next(entry);
  }
  const auto is_gone = [](const auto& block) { return block.expired(); };
  blocks_.erase(std::remove_if(blocks_.begin(), blocks_.end(), is_gone), blocks_.end());
  int64_t bytes = 0;
  for (const auto& weak : blocks_) {
    if (const auto block = weak.lock()) bytes += block->bytes();
  }
  return bytes;
}

}  // namespace tfops::network
