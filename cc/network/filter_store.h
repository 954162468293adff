// Packs the filters of a network, and lets the programs for different shapes share them.
#ifndef TFOPS_CC_NETWORK_FILTER_STORE_H_
#define TFOPS_CC_NETWORK_FILTER_STORE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "cc/base/memory_block.h"
#include "cc/conv/cpu/plan.h"
#include "cc/network/steps.h"

namespace tfops::network {

// A packed filter lasts as long as a program holds it. For one thread at a time.
class FilterStore {
 public:
  using Filter = std::shared_ptr<const MemoryBlock>;

  // Takes a step that is a Convolve.
  Result<Filter> Get(const Steps& steps, const Step& step, const conv::Plan& plan, simd::Isa isa,
                     Executor& executor);

  // Of the filters that are still held. It forgets the others.
  int64_t CountBytes();

 private:
  // The node, the plan's packing, and the bits of the scale.
  using Key = std::tuple<int, std::vector<int64_t>, std::vector<uint32_t>>;

  std::map<Key, std::weak_ptr<const MemoryBlock>> filters_;
};

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_FILTER_STORE_H_
