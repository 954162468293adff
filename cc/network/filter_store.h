// Packs the filters of a network, and lets the programs for different shapes share them. Those that
// are packed together lie in one block, which is large enough for huge pages where they alone are
// not.
#ifndef TFOPS_CC_NETWORK_FILTER_STORE_H_
#define TFOPS_CC_NETWORK_FILTER_STORE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <vector>

#include "cc/base/memory_block.h"
#include "cc/conv/cpu/plan.h"
#include "cc/network/steps.h"

namespace tfops::network {

// A block lasts as long as a program holds any of its filters. For one thread at a time.
class FilterStore {
 public:
  using Filter = std::shared_ptr<const std::byte>;

  // Takes and returns one for each step, null unless that is a Convolve.
  Result<std::vector<Filter>> Get(const Steps& steps, const std::vector<const conv::Plan*>& plans,
                                  simd::Isa isa, Executor& executor);

  // Takes over the filters that were packed straight from one of `weights`, and holds them until
  // the next Get.
  void Inherit(const FilterStore& earlier, const std::set<const float*>& weights);

  // Of the blocks that are still held. It forgets the others.
  int64_t CountBytes();

 private:
  // The node, the weight that is its filter or null, the plan's packing, and the bits of the scale.
  using Key = std::tuple<int, const float*, std::vector<int64_t>, std::vector<uint32_t>>;

  std::map<Key, std::weak_ptr<const std::byte>> filters_;
  std::vector<std::weak_ptr<const MemoryBlock>> blocks_;
  std::vector<Filter> inherited_;
};

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_FILTER_STORE_H_
