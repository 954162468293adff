// The transforms of Winograd's F(m x m, r x r), which computes a tile of m x m outputs from n x n
// inputs, n = m + r - 1, with n x n multiplications in place of m x m x r x r.
//
// With E for evaluating a polynomial at n points, S for a diagonal scale, and B for the transposed
// interpolation, each applied along both axes:
//
//   output          = E' (B input * S E filter)
//   filter gradient = E' S (B input * E output gradient)
//
// A filter of one row or one column has F(m, r), which applies each along that axis alone.
//
// A transformed tile has n x n, or n, *positions*, each a row of channels. Every transform reads
// its channels to the end of their last vector, and writes transformed tiles likewise.
#ifndef TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_KERNEL_H_
#define TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_KERNEL_H_

#include <cstdint>

#include "cc/base/integer.h"
#include "cc/conv/cpu/gemm/gemm_kernel.h"
#include "cc/conv/problem.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

// A rectangle of pixels, or of taps.
template <typename T>
struct Rectangle {
  T* data;
  int64_t row_pitch;
  int64_t column_pitch;
};

// A rectangle of which only these rows and columns exist. `data` is the first pixel that does.
template <typename T>
struct ClippedRectangle : Rectangle<T> {
  Range rows;
  Range columns;
  int64_t ahead = 0;  // To the rectangle that comes next, which the transform prefetches; or 0.
};

template <typename T>
struct WinogradTransforms {
  // What does not exist counts as zero.
  using ToPositions = void (*)(const ClippedRectangle<const T>& from, int64_t channels, T* to,
                               int64_t position_pitch);

  Point outputs;  // m on each axis that is transformed, and otherwise 1.
  Point taps;     // r
  // Each axis that is transformed multiplies a direct sum's rounding error by the root of this.
  double amplification;

  ToPositions from_input;
  ToPositions from_filter;
  ToPositions from_output_gradient;
  // Writes exactly `channels`, in the pixels that exist.
  void (*to_output)(const T* from, int64_t position_pitch, int64_t channels, Epilogue<T> epilogue,
                    const ClippedRectangle<T>& to);
  void (*to_filter_gradient)(const T* from, int64_t position_pitch, int64_t channels,
                             Rectangle<T> to);

  Point inputs() const { return {1, outputs[1] + taps[1] - 1, outputs[2] + taps[2] - 1}; }
  bool is_square() const { return taps[1] == taps[2]; }
  int64_t positions() const { return Volume(inputs()); }
};

inline constexpr int kWinogradVariants = 18;

template <typename T>
struct WinogradKernels {
  WinogradTransforms<T> variants[kWinogradVariants];

  template <simd::Isa>
  static const WinogradKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_KERNEL_H_
