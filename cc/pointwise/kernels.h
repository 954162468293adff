// The inner loops of evaluate.h. They take any count, and touch no memory beyond it.
#ifndef TFOPS_CC_POINTWISE_KERNELS_H_
#define TFOPS_CC_POINTWISE_KERNELS_H_

#include <cstdint>

#include "cc/simd/isa.h"

namespace tfops::pointwise {

// An activation's gradient takes the gradient of its result first, and that result second.
enum class Op : uint8_t {
  kCopy,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kSquaredDifference,
  kMaximum,
  kMinimum,
  kSquareRoot,
  kInverseSquareRoot,
  kRelu,
  kRelu6,
  kSigmoid,
  kSwish,
  kReluGradient,
  kRelu6Gradient,
};

// While they work on values in the cache, the first two fetch as many from `ahead`, which may be
// any address. Otherwise memory would be idle during all steps but those that read an input.
struct Kernels {
  // `result` may be either operand.
  void (*apply)(Op op, const float* first, const float* second, float* result, int64_t count,
                const float* ahead);
  // sums[i] += terms[i].
  void (*accumulate)(const float* terms, double* sums, int64_t count, const float* ahead);
  void (*fill)(float value, float* result, int64_t count);

  template <simd::Isa>
  static const Kernels& For();
};

}  // namespace tfops::pointwise

#endif  // TFOPS_CC_POINTWISE_KERNELS_H_
