// The inner loop of epilogue_gradient.h.
#ifndef TFOPS_CC_CONV_CPU_EPILOGUE_GRADIENT_KERNEL_H_
#define TFOPS_CC_CONV_CPU_EPILOGUE_GRADIENT_KERNEL_H_

#include <cstdint>

#include "cc/conv/epilogue_gradient.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

// A matrix within the operands, in elements.
struct EpilogueGradientRows {
  int64_t offset;
  int64_t rows;
  int64_t pitch;
  int64_t columns;
};

struct EpilogueGradientKernels {
  // Masks the matrix, and adds its column sums to `sums`, which is of the type of arithmetic and
  // reaches to the end of its last vector. Indexed by DType.
  void (*mask_and_sum[4])(Activation activation, const EpilogueGradientOperands& operands,
                          EpilogueGradientRows matrix, void* sums);

  template <simd::Isa>
  static const EpilogueGradientKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_EPILOGUE_GRADIENT_KERNEL_H_
