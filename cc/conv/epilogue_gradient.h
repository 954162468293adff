// The gradient of the epilogue, in one trip through memory: it masks the output
// gradient by the activation, and sums what is left into the bias's gradient.
#ifndef TFOPS_CC_CONV_EPILOGUE_GRADIENT_H_
#define TFOPS_CC_CONV_EPILOGUE_GRADIENT_H_

#include <cstddef>
#include <cstdint>

#include "cc/conv/problem.h"

namespace tfops::conv {

// The tensors are [outer, channels, inner]. Channels-last, `inner` is 1.
struct EpilogueGradientProblem {
  DType dtype;
  Activation activation;
  int64_t outer;
  int64_t channels;
  int64_t inner;
};

struct EpilogueGradientOperands {
  const void* gradient;
  const void* output;  // Of the forward pass. Not read if there is no activation.
  void* masked;        // May be `gradient` itself. Not written if there is no activation.
  void* bias_gradient;
};

// Validates shapes whose sizes may be unknown, and returns the axis that holds the channels.
Result<size_t> EpilogueChannelAxis(const Shape& gradient, const Shape& output, Layout layout,
                                   int64_t spatial_rank);

Result<EpilogueGradientProblem> MakeEpilogueGradientProblem(const Shape& gradient,
                                                            const Shape& output, Layout layout,
                                                            int64_t spatial_rank,
                                                            Activation activation, DType dtype);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_EPILOGUE_GRADIENT_H_
