// The epilogue's gradient on the CPU. The order of its sums follows from the problem alone.
#ifndef TFOPS_CC_CONV_CPU_EPILOGUE_GRADIENT_H_
#define TFOPS_CC_CONV_CPU_EPILOGUE_GRADIENT_H_

#include "cc/base/host.h"
#include "cc/conv/epilogue_gradient.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

// Fails only if the host has no memory.
Status RunEpilogueGradient(const EpilogueGradientProblem& problem,
                           const EpilogueGradientOperands& operands, simd::Isa isa, Host& host);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_EPILOGUE_GRADIENT_H_
