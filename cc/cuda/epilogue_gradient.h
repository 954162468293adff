// The gradient of the epilogue on the GPU: see cc/conv/epilogue_gradient.h.
#ifndef TFOPS_CC_CUDA_EPILOGUE_GRADIENT_H_
#define TFOPS_CC_CUDA_EPILOGUE_GRADIENT_H_

#include "cc/conv/epilogue_gradient.h"
#include "cc/cuda/context.h"

namespace tfops::cuda {

Status RunEpilogueGradient(const conv::EpilogueGradientProblem& problem,
                           const conv::EpilogueGradientOperands& operands, Context& context);

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_EPILOGUE_GRADIENT_H_
