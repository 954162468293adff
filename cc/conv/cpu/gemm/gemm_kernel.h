// The two register-tiled products on which the fast algorithms run, but for strip_kernel.h.
//
// A is never laid out as a matrix. Its element (m, k) is a[m][offset of k]: one pointer for each
// row, and one list of offsets for all rows. With pixels as rows and taps as offsets that is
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

// The offsets first, first + step, and so on. A loop that counts them needs no load to find them.
struct Stretch {
  int32_t first;
  int32_t count;  // At least 1.
};

template <typename T>
struct Product {
  int64_t rows;
  int64_t columns;

  const T* const* a;
  int64_t a_offset = 0;  // Added to every row's pointer, as is c_offset.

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
  const Stretch* stretches;
  int64_t stretch_count;
  int64_t a_step = 1;
  int64_t panel_width;
  Lookahead* lookahead;
  // B comes from memory, and what follows it there is needed next, so the product fetches ahead.
  bool streams = false;
};

// As above, but each element is itself a row of `lanes` values, multiplied lane by lane: one small
// product for each group of a grouped convolution, all at once. A and B are read to the end of
// their last vector, and C is written exactly. The bias has the shape of one k of B.
template <typename T>
struct LanewiseGemm : Product<T> {
  int64_t depth;
  const int32_t* depth_offsets;
  int64_t lanes;
  int64_t c_pitch;  // From one column to the next.
};

// KC, the terms that a product sums in one call if B is to stay in the cache. A panel of 64-byte
// rows then takes half of a 32 KiB L1. It sets the order of a long sum, so it is the same on every
// machine.
inline constexpr int64_t kSliceDepth = 256;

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

  // About how many tiles a product takes.
  int64_t Tiles(int64_t rows, int64_t columns) const {
    return CeilDiv(rows, 6) * CeilDiv(columns, best_panel * vector_lanes);
  }

  template <simd::Isa>
  static const GemmKernels& For();
};

// The panel that covers `columns` in the fewest cycles. One vector wide, a tile waits on its loads;
// wider than best_panel, it is little faster, but may divide the columns better. A caller that
// has a reason of its own gets the widest, where there is one beyond best_panel.
template <typename T>
int64_t ChoosePanelWidth(const GemmKernels<T>& kernels, int64_t columns,
                         bool prefers_widest = false) {
  if (prefers_widest && kernels.widest_panel > kernels.best_panel)
    return kernels.widest_panel * kernels.vector_lanes;
  const int64_t vectors = CeilDiv(columns, kernels.vector_lanes);
  int64_t width = kernels.best_panel;
  if (vectors % width == 1 && vectors < 8 * width) {
    for (int64_t other = 2; other <= kernels.widest_panel; ++other) {
      if (vectors % other != 1) width = other;
    }
  }
  return (vectors < width ? vectors : width) * kernels.vector_lanes;
}

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_GEMM_KERNEL_H_
