// One pass on the CPU, from start to finish. TensorFlow's kernel, XLA's custom call and the C
// interface all come through here.
#ifndef TFOPS_CC_CONV_CPU_CONVOLVE_H_
#define TFOPS_CC_CONV_CPU_CONVOLVE_H_

#include "cc/base/host.h"
#include "cc/conv/algorithm.h"
#include "cc/conv/problem.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

// Under kAuto it also looks at the filter: see designed_filter.h.
// Returns the algorithm that ran. Fails if `requested` cannot serve the problem, or if the host has
// no memory.
Result<Algorithm> Convolve(const Problem& problem, Pass pass, Algorithm requested,
                           const Operands& operands, simd::Isa isa, Host& host);

// Adds an input gradient to what the result holds, by GEMM. It is for float32, channels last.
Status AddInputGradient(const Problem& problem, const Operands& operands, simd::Isa isa,
                        Host& host);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_CONVOLVE_H_
