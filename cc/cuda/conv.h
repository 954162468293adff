// Convolution on the GPU, for the problems that the CPU takes. The order of every sum follows from
// the problem alone, and no kernel adds floats atomically, so results repeat bit for bit.
#ifndef TFOPS_CC_CUDA_CONV_H_
#define TFOPS_CC_CUDA_CONV_H_

#include "cc/conv/algorithm.h"
#include "cc/conv/problem.h"
#include "cc/cuda/context.h"

namespace tfops::cuda {

struct ConvChoices {
  conv::Algorithm algorithm = conv::Algorithm::kAuto;
  bool allow_tf32 = false;  // May float32 be multiplied with a 10-bit mantissa?
};

// Queues one pass, which writes every element of the result. The operands are on the device.
Status RunConv(const conv::Problem& problem, conv::Pass pass, const ConvChoices& choices,
               const conv::Operands& operands, Context& context);

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_CONV_H_
