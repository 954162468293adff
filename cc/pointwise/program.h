// Turns the steps of a problem into instructions for the kernel.
#ifndef TFOPS_CC_POINTWISE_PROGRAM_H_
#define TFOPS_CC_POINTWISE_PROGRAM_H_

#include <vector>

#include "cc/pointwise/evaluate.h"
#include "cc/pointwise/kernels.h"

namespace tfops::pointwise {

// Places are numbered: first one for each value, then one for each sum, one for the stored tensor,
// and one for each input's tensor.
struct Program {
  // The steps that read only broadcast inputs, such as all arithmetic on a normalization's
  // statistics. They need to run again only when one of those differs from the block before.
  std::vector<Instruction> setup;
  std::vector<Instruction> body;  // For every block.
};

inline int SumPlace(const Problem& problem, size_t sum) {
  return static_cast<int>(problem.inputs.size() + problem.steps.size() + sum);
}
inline int StoredPlace(const Problem& problem) { return SumPlace(problem, problem.sums.size()); }
inline int Places(const Problem& problem) {
  return StoredPlace(problem) + 1 + static_cast<int>(problem.inputs.size());
}
// Of a whole input. It is read where it lies, but a half type is widened to its value's place.
inline int TensorPlace(const Problem& problem, int input) {
  return problem.inputs[input].dtype == problem.arithmetic() ? input
                                                             : StoredPlace(problem) + 1 + input;
}

Program Compile(const Problem& problem);

}  // namespace tfops::pointwise

#endif  // TFOPS_CC_POINTWISE_PROGRAM_H_
