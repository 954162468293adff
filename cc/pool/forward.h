// Max and average pooling, and the gradient of the latter. No type is float64, and half types are
// summed in float32. As in stock, a maximum passes over a NaN, and is never less than the type's
// lowest finite value.
#ifndef TFOPS_CC_POOL_FORWARD_H_
#define TFOPS_CC_POOL_FORWARD_H_

#include <cstdint>

#include "cc/base/executor.h"
#include "cc/pool/problem.h"
#include "cc/simd/isa.h"

namespace tfops::pool {

struct Forward {
  Problem problem;
  bool averages = false;
  // Otherwise a window skips its padding. With zeros, it may lie wholly there, so that a window of
  // one pixel just pads the image.
  bool pads_with_zeros = false;
};

// The same pooling, of an input that is zero outside the rows and columns of `stored`, and whose
// tensor holds only those. If that leaves any out, the problem has no padding of its own.
Forward WithZerosAround(const Part& stored, Forward forward);

// A pitch is the distance from one pixel to the next.
struct ForwardOperands {
  const void* input;
  int64_t input_pitch;
  void* output;
  int64_t output_pitch;
};

void Pool(const Forward& forward, const ForwardOperands& operands, simd::Isa isa,
          Executor& executor);

// For windows that skip their padding. It writes only the `wanted` part, which is not empty.
void AverageGradient(const Problem& problem, const void* output_gradient, const Part& wanted,
                     void* input_gradient, simd::Isa isa, Executor& executor);

}  // namespace tfops::pool

#endif  // TFOPS_CC_POOL_FORWARD_H_
