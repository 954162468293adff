// The product of a filter gradient that has few channels on one side. It uses each element too
// seldom to pay for packing it, so it reads both operands as they lie, in short slices.
#ifndef TFOPS_CC_CONV_CPU_GEMM_THIN_KERNEL_H_
#define TFOPS_CC_CONV_CPU_GEMM_THIN_KERNEL_H_

#include <cstdint>

#include "cc/simd/isa.h"

namespace tfops::conv {

// Products of a multiple of this depth have only whole slices.
inline constexpr int64_t kThinDepthUnit = 192;

// C[m][n] += sum over k of A[k][m] * B[k][n], with one chain of multiply-adds for each slice of k.
// Meanwhile it prefetches further rows of A and B, past their ends too.
struct ThinProduct {
  int64_t rows;
  int64_t width;  // In vectors.
  int64_t depth;
  const float* a;
  int64_t a_pitch;
  const float* b;
  int64_t b_pitch;
  float* c;
  int64_t c_pitch;
};

struct ThinKernels {
  int64_t vector_lanes;
  void (*multiply)(const ThinProduct& product);

  template <simd::Isa>
  static const ThinKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_THIN_KERNEL_H_
