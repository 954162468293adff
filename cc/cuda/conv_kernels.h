// The algorithms behind RunConv.
#ifndef TFOPS_CC_CUDA_CONV_KERNELS_H_
#define TFOPS_CC_CUDA_CONV_KERNELS_H_

#include "cc/conv/problem.h"
#include "cc/cuda/context.h"

namespace tfops::cuda {

// Takes any problem as it comes.
Status RunNaive(const conv::Problem& problem, conv::Pass pass, const conv::Operands& operands,
                Context& context);

// The others take staged operands (see staging.h) and a problem that fits a window. They write only
// those pixels of an input gradient that some tap reaches.

// Images are [pixel, group, channel], and filters [tap, input, group, output]. A group's channels
// fill whole packs.
Status RunGemmOnCudaCores(const conv::Problem& problem, conv::Pass pass,
                          const conv::Operands& operands, Context& context);
// The same, but float32 becomes TF32.
Status RunGemmOnTensorCores(const conv::Problem& problem, conv::Pass pass,
                            const conv::Operands& operands, Context& context);
Result<bool> HasTensorCoresFor(DType dtype, Context& context);

// Images are [pixel, channel, group], and filters [tap, input, output, group]. The groups fill
// whole packs.
Status RunDepthwise(const conv::Problem& problem, conv::Pass pass, const conv::Operands& operands,
                    Context& context);

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_CONV_KERNELS_H_
