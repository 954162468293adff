// A 3 x 3 filter on a picture: one channel or three, in float. Its sums of 9 or 27 terms are so
// short that the general product's padded copy and tables of pointers would take a sixth of the
// time. This kernel reads the picture in place, at offsets that are known when it is compiled.
#ifndef TFOPS_CC_CONV_CPU_GEMM_PICTURE_KERNEL_H_
#define TFOPS_CC_CONV_CPU_GEMM_PICTURE_KERNEL_H_

#include <cstdint>

#include "cc/base/integer.h"
#include "cc/conv/epilogue.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

inline constexpr int kPictureTaps = 3;
inline constexpr int kColours = 3;
inline constexpr int kMostPictureStride = 2;

// One row of targets. Source pixels have no gap between them, and at most one pixel of padding lies
// on either side. The filter is [tap][source][target].
struct PictureRow {
  int64_t sources;  // 1 or kColours.
  int64_t targets;  // At least a vector.
  int64_t stride;

  Range filter_rows;    // Those that meet the source, which at least one does.
  const float* source;  // The row that the first of them meets.
  int64_t source_row_pitch;
  int64_t source_width;
  int64_t margin;  // The pixels of padding before the source.

  const float* filter;
  float* target;
  int64_t target_pitch;
  int64_t target_width;
  Epilogue<float> epilogue;
};

struct PictureKernels {
  // Reads and writes exactly the row's elements.
  void (*correlate)(const PictureRow& row);

  template <simd::Isa>
  static const PictureKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_PICTURE_KERNEL_H_
