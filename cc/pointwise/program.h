// Turns the steps of a problem into instructions for the kernel.
#ifndef TFOPS_CC_POINTWISE_PROGRAM_H_
#define TFOPS_CC_POINTWISE_PROGRAM_H_

#include <vector>

#include "cc/pointwise/evaluate.h"
#include "cc/pointwise/kernels.h"

namespace tfops::pointwise {

// Places are numbered: first one for each value, then one for each sum, and last the stored tensor.
struct Program {
  // The steps that read only broadcast inputs, such as all arithmetic on a normalization's
  // statistics. They need to run again only when one of those differs from the block before.
  std::vector<Instruction> setup;
  std::vector<Instruction> body;  // For every block.
};

Program Compile(const Problem& problem);

}  // namespace tfops::pointwise

#endif  // TFOPS_CC_POINTWISE_PROGRAM_H_
