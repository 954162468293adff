// A normalization's statistics. Where the channels come last they mostly take one trip through
// memory.
#ifndef TFOPS_CC_POINTWISE_MOMENTS_H_
#define TFOPS_CC_POINTWISE_MOMENTS_H_

#include "cc/pointwise/evaluate.h"

namespace tfops::pointwise {

// With m for the mean as it is stored, these are the means of x, (x - m)^2 and x - m. The last is
// what rounding took from the mean, and TensorFlow corrects the variance by it. They are float64 if
// x is, and otherwise float32.
struct Moments {
  void* mean;
  void* squares;
  void* rest;
};

// `kept` is the shape of x, with 1 on each axis that the means run along. The order of the sums
// does not follow the threads. Fails only if the host has no memory.
Status FindMoments(const Input& x, const Shape& kept, const Moments& moments, simd::Isa isa,
                   Host& host);

}  // namespace tfops::pointwise

#endif  // TFOPS_CC_POINTWISE_MOMENTS_H_
