#include "cc/network/filter_store.h"

#include <cstring>
#include <iterator>

#include "cc/network/mapper.h"
#include "cc/simd/memory.h"

namespace tfops::network {

Result<FilterStore::Filter> FilterStore::Get(const Steps& steps, const Step& step,
                                             const conv::Plan& plan, simd::Isa isa,
                                             Executor& executor) {
  const auto& convolve = std::get<step::Convolve>(step.work);
  const int64_t channels = convolve.problem.output_channels();
  const float* scale = convolve.scale != kNoValue ? steps.values[convolve.scale].constant : nullptr;
  std::vector<uint32_t> scale_bits(scale != nullptr ? channels : 0);
  if (scale != nullptr) std::memcpy(scale_bits.data(), scale, channels * sizeof(float));
  std::weak_ptr<const MemoryBlock>& entry = filters_[{step.node, plan.packing(), scale_bits}];
  if (Filter kept = entry.lock()) return kept;

  const float* filter = steps.values[convolve.filter].constant;
  MemoryBlock scaled;
  if (scale != nullptr) {
    const int64_t elements = convolve.problem.filter_elements();
    TFOPS_RETURN_IF_ERROR(scaled.Allocate(elements * kSizeOf<float>));
    const Map scaling = {{convolve.scale}};
    Mapper({scaling, channels, {filter, channels}, {scale}, {}, {scaled.floats(), channels}}, isa)
        .Run(elements / channels, executor);
    filter = scaled.floats();
  }
  const auto packed = std::make_shared<MemoryBlock>();
  TFOPS_RETURN_IF_ERROR(packed->Allocate(plan.packed_bytes()));
  simd::PreferHugePages(packed->data(), packed->bytes());
  plan.Pack(filter, packed->data(), executor);
  entry = packed;
  return Filter(packed);
}

int64_t FilterStore::CountBytes() {
  int64_t bytes = 0;
  for (auto entry = filters_.begin(); entry != filters_.end();) {
    const Filter filter = entry->second.lock();
    if (filter != nullptr) bytes += filter->bytes();
    entry = filter != nullptr ? std::next(entry) : filters_.erase(entry);
  }
  return bytes;
}

}  // namespace tfops::network
