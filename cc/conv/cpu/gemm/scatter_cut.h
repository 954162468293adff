// How scatter.cc divides an input gradient into tasks. It follows from the problem alone.
#ifndef TFOPS_CC_CONV_CPU_GEMM_SCATTER_CUT_H_
#define TFOPS_CC_CONV_CPU_GEMM_SCATTER_CUT_H_

#include <cstdint>

#include "cc/base/integer.h"
#include "cc/conv/problem.h"

namespace tfops::conv {

// A task owns one box of pixels, in a few images, for a block of one group's input channels.
struct ScatterCut {
  int64_t images;
  Point box;
  int64_t channels;

  // Upper bounds: the outputs whose windows meet a box, and the pixels under those and the box.
  Point outputs;
  Point patch;

  Point BoxesIn(const Problem& problem) const;
};

// Fails if a window is too large to add up in scratch memory.
Result<ScatterCut> CutForScatter(const Problem& problem);

// The outputs whose windows meet these inputs.
Range OutputsMeeting(const Axis& axis, Range inputs);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_SCATTER_CUT_H_
