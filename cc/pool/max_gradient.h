// The gradient of 2-D max pooling, channels last.
//
// Each window gives its gradient to its winner: the first of its largest pixels, in row-major
// order. As in stock without oneDNN, a NaN wins only if it comes first. Half types are summed in
// float32.
#ifndef TFOPS_CC_POOL_MAX_GRADIENT_H_
#define TFOPS_CC_POOL_MAX_GRADIENT_H_

#include <cstdint>

#include "cc/base/host.h"
#include "cc/pool/problem.h"
#include "cc/simd/isa.h"

namespace tfops::pool {

struct Operands {
  const void* input;
  const void* output_gradient;
  void* input_gradient;
  Part stored;  // What `input` holds, with all images and channels. The other pixels are zeros.
  Part wanted;  // What `input_gradient` holds. It is not empty.
};

// Whether MaxGradient can take a problem that MakeProblem returned.
Status CheckGradientLimits(const Problem& problem);

// Fails only if the host has no memory.
Status MaxGradient(const Problem& problem, const Operands& operands, simd::Isa isa, Host& host);

}  // namespace tfops::pool

#endif  // TFOPS_CC_POOL_MAX_GRADIENT_H_
