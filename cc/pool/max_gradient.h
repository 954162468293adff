// The gradient of 2-D max pooling, channels last.
//
// Each window gives its gradient to its winner: the first of its largest pixels, in row-major
// order. As in stock without oneDNN, a NaN wins only if it comes first. Half types are summed in
// float32.
#ifndef TFOPS_CC_POOL_MAX_GRADIENT_H_
#define TFOPS_CC_POOL_MAX_GRADIENT_H_

#include <cstdint>

#include "cc/base/host.h"
#include "cc/conv/problem.h"
#include "cc/simd/isa.h"

namespace tfops::pool {

// The lists cover the height and the width.
struct Attributes {
  Shape window;
  Shape strides;
  bool same = false;  // Otherwise the padding is VALID.
};

// The input has elements, and no window lies wholly in the padding.
struct Problem {
  DType dtype = DType::kFloat32;
  int64_t batch = 1;
  int64_t channels = 1;
  conv::Axis height;  // Its filter is the window.
  conv::Axis width;
};

struct Operands {
  const void* input;
  const void* output_gradient;
  void* input_gradient;
};

Result<Problem> MakeProblem(const Shape& input, const Attributes& attributes, DType dtype);

Shape OutputShape(const Problem& problem);

// Fails only if the host has no memory.
Status MaxGradient(const Problem& problem, const Operands& operands, simd::Isa isa, Host& host);

}  // namespace tfops::pool

#endif  // TFOPS_CC_POOL_MAX_GRADIENT_H_
