// The definition of convolution, in plain loops and double precision. Every other algorithm is
// tested against it, and it serves any problem that they all decline. It needs no workspace.
#ifndef TFOPS_CC_CONV_CPU_NAIVE_H_
#define TFOPS_CC_CONV_CPU_NAIVE_H_

#include "cc/base/executor.h"
#include "cc/conv/problem.h"

namespace tfops::conv {

void RunNaive(const Problem& problem, Pass pass, const Operands& operands, Executor& executor);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_NAIVE_H_
