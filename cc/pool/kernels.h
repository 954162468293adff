// The inner loops of forward.h and max_gradient.h.
#ifndef TFOPS_CC_POOL_KERNELS_H_
#define TFOPS_CC_POOL_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "cc/base/integer.h"
#include "cc/pool/forward.h"
#include "cc/pool/max_gradient.h"

namespace tfops::pool {

// Along one axis: some of the input's positions, and all the windows that hold any of them.
struct Extent {
  Range pixels;
  Range windows;
};

struct Box {
  int64_t image;
  Extent rows;
  Extent columns;
  Range channels;
};

struct Kernels {
  // The output's rows are numbered through all images.
  void (*forward)(const Forward& forward, const ForwardOperands& operands, Range rows);

  // The same for the wanted rows of the input.
  void (*average_gradient)(const Problem& problem, const void* output_gradient, const Part& wanted,
                           void* input_gradient, Range rows);

  // Writes the input gradient of the box's pixels. For each of its windows, `scratch` has room for
  // its channels in the type of arithmetic, rounded up to a cache line.
  void (*max_gradient)(const Problem& problem, const Operands& operands, const Box& box,
                       std::byte* scratch);

  template <simd::Isa>
  static const Kernels& For();
};

}  // namespace tfops::pool

#endif  // TFOPS_CC_POOL_KERNELS_H_
