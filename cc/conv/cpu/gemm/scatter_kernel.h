// The second half of scatter.cc: adding each window of products to the pixels that it covers.
#ifndef TFOPS_CC_CONV_CPU_GEMM_SCATTER_KERNEL_H_
#define TFOPS_CC_CONV_CPU_GEMM_SCATTER_KERNEL_H_

#include <cstdint>

#include "cc/simd/isa.h"

namespace tfops::conv {

// windows[m][run_offsets[r] + i] += products[m * pitch + r * run_length + i], in order of m.
// Windows may overlap. Both sides are read, and windows written back unchanged, to the end of a
// vector.
template <typename T>
struct Scatter {
  int64_t rows;
  const T* products;
  int64_t pitch;
  T* const* windows;
  int64_t runs;
  const int32_t* run_offsets;
  int64_t run_length;
};

template <typename T>
struct ScatterKernels {
  void (*add)(const Scatter<T>&);

  template <simd::Isa>
  static const ScatterKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_SCATTER_KERNEL_H_
