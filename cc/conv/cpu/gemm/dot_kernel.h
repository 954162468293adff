// The product of dot.cc, whose vectors run along the sum and not along the columns.
#ifndef TFOPS_CC_CONV_CPU_GEMM_DOT_KERNEL_H_
#define TFOPS_CC_CONV_CPU_GEMM_DOT_KERNEL_H_

#include <cstdint>

#include "cc/conv/epilogue.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

// c[m][n] = sum over t and i of a[m][run_offsets[t] + i] * b[(n * runs + t) * run_length + i].
// A run is at least a vector long, and nothing beyond one is read.
template <typename T>
struct Dots {
  int64_t rows;
  int64_t columns;
  const T* const* a;
  const T* b;
  T* const* c;
  int64_t runs;
  const int32_t* run_offsets;
  int64_t run_length;
  Epilogue<T> epilogue = {};
};

// 12 sums, a vector for each column and one of A fill 16 registers.
inline constexpr int kDotRows = 4;
inline constexpr int kDotColumns = 3;

template <typename T>
struct DotKernels {
  void (*multiply)(const Dots<T>&);

  template <simd::Isa>
  static const DotKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_DOT_KERNEL_H_
