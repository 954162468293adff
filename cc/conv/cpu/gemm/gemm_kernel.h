// The two register-tiled products on which all three passes of every fast algorithm run.
//
// A is never laid out as a matrix. Its element (m, k) is a[m][depth_offsets[k]]: one pointer for
// each row, and one table of offsets for all rows. With pixels as rows and taps as offsets that is
// a convolution; with taps as rows and pixels as offsets it is the filter gradient.
//
// Each element of C is one chain of multiply-adds in order of k, whatever tile it falls in.
#ifndef TFOPS_CC_CONV_CPU_GEMM_GEMM_KERNEL_H_
#define TFOPS_CC_CONV_CPU_GEMM_GEMM_KERNEL_H_

#include <cstdint>

#include "cc/conv/cpu/driver/lookahead.h"
#include "cc/conv/epilogue.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

template <typename T>
struct Product {
  int64_t rows;
  int64_t columns;
  int64_t depth;

  const T* const* a;
  int64_t a_offset = 0;  // Added to every row's pointer, as is c_offset.
  const int32_t* depth_offsets;

  const T* b;
  int64_t b_step;   // From one k to the next.
  int64_t b_pitch;  // From one panel, or one lanewise column, to the next.

  T* const* c;
  int64_t c_offset = 0;
  bool accumulate = false;  // Adds what C holds, before the epilogue.
  Epilogue<T> epilogue;     // Its bias is read to the end of its last vector.
};

// C[m][n] = sum over k of A(m, k) * B(k, n). B is cut into panels of `panel_width` columns, and is
// read to the end of its last vector.
template <typename T>
struct Gemm : Product<T> {
  int64_t panel_width;
  Lookahead* lookahead;
};

// As above, but each element is itself a row of `lanes` values, multiplied lane by lane: one small
// product for each group of a grouped convolution, all at once. A and B are read to the end of
// their last vector, and C is written exactly. The bias has the shape of one k of B.
template <typename T>
struct LanewiseGemm : Product<T> {
  int64_t lanes;
  int64_t c_pitch;  // From one column to the next.
};

inline constexpr int64_t kWidestPanelColumns = 64;  // In any instruction set.

template <typename T>
struct GemmKernels {
  int64_t vector_lanes;
  // A panel is 1 to `widest_panel` vectors wide, and fastest from `best_panel` on.
  int64_t best_panel;
  int64_t widest_panel;
  void (*multiply)(const Gemm<T>&);
  void (*multiply_lanewise)(const LanewiseGemm<T>&);

  // For float, where simd::MultipliesPairs. Each word of A and B holds the bfloat16 values of two
  // successive k, so the sum takes half the steps. `pair` makes such words of floats that were
  // widened from bfloat16, and reads and writes to the end of its last vector.
  void (*multiply_pairs)(const Gemm<T>&) = nullptr;
  void (*pair)(const T* first, const T* second, T* words, int64_t count) = nullptr;

  template <simd::Isa>
  static const GemmKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_GEMM_KERNEL_H_
