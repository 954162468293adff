// The inner loop of a Map.
#ifndef TFOPS_CC_NETWORK_MAP_KERNEL_H_
#define TFOPS_CC_NETWORK_MAP_KERNEL_H_

#include <cstdint>

#include "cc/network/curve.h"
#include "cc/simd/isa.h"

namespace tfops::network {

template <typename T>
struct Rows {
  T* data = nullptr;
  int64_t pitch = 0;  // With 0, every row is the same.
};

// result = curve(x * factor + term). The factor and the term may be null.
struct MapBlock {
  int64_t rows;
  int64_t columns;
  Rows<const float> x;
  Rows<const float> factor;
  Rows<const float> term;
  Curve curve;
  Rows<float> result;
};

struct MapKernels {
  // It touches no memory beyond the columns.
  void (*apply)(const MapBlock& block);

  template <simd::Isa>
  static const MapKernels& For();
};

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_MAP_KERNEL_H_
