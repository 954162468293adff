// The inner loop of moments.h. It touches no memory beyond its matrix.
#ifndef TFOPS_CC_POINTWISE_MOMENTS_KERNEL_H_
#define TFOPS_CC_POINTWISE_MOMENTS_KERNEL_H_

#include <cstdint>

#include "cc/base/dtype.h"
#include "cc/simd/isa.h"

namespace tfops::pointwise {

inline constexpr int64_t kColumnUnit = 16;

// With d = x[row][column] - origins[column] in float64, adds d to sums[column] and d^2 to
// squares[column], row by row. Those three arrays reach to a multiple of kColumnUnit.
struct Deviations {
  const void* x;
  DType dtype;
  int64_t rows;
  int64_t columns;
  const double* origins;
  double* sums;
  double* squares;
};

struct MomentsKernels {
  void (*add)(const Deviations& deviations);

  template <simd::Isa>
  static const MomentsKernels& For();
};

}  // namespace tfops::pointwise

#endif  // TFOPS_CC_POINTWISE_MOMENTS_KERNEL_H_
