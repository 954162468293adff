// The products of a 1 x 1 layer that has few channels on one side. It uses each element of its
// tensors only a few times, so packing them would not pay, and memory must never fall idle. These
// kernels read the tensors as they lie, and prefetch further rows at an even pace, past the ends
// too.
#ifndef TFOPS_CC_CONV_CPU_GEMM_THIN_KERNEL_H_
#define TFOPS_CC_CONV_CPU_GEMM_THIN_KERNEL_H_

#include <cstdint>

#include "cc/conv/epilogue.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

// A product finishes this many rows, in all panels, before it starts the next. It is a multiple of
// every tile height: 4, 6 and 8.
inline constexpr int64_t kThinRowUnit = 24;

// C[m][n] = sum over k of A[m][k] * B(k, n), as one chain of multiply-adds. B is in panels of
// `panel_width` columns, one behind the other, and the last has only the vectors that it needs. It
// and the bias are read to the end of a vector.
struct ThinProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const float* a;
  int64_t a_pitch;
  const float* b;
  int64_t panel_width;
  float* c;
  int64_t c_pitch;
  Epilogue<float> epilogue;
};

// A reduction with a multiple of this depth has only whole slices.
inline constexpr int64_t kThinDepthUnit = 192;

// C[m][n] += sum over k of A[k][m] * B[k][n], with one chain of multiply-adds for each slice of k.
struct ThinReduction {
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
  void (*reduce)(const ThinReduction& reduction);

  template <simd::Isa>
  static const ThinKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_THIN_KERNEL_H_
