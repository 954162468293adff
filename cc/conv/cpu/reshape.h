// Other views of the same tensors, under which a problem is the same sum in a shape that suits the
// kernels better. No element moves.
#ifndef TFOPS_CC_CONV_CPU_RESHAPE_H_
#define TFOPS_CC_CONV_CPU_RESHAPE_H_

#include <cstdint>

#include "cc/conv/problem.h"

namespace tfops::conv {

// When every pixel maps to itself, the problem is a plain GEMM: its pixels form one long row.
Problem FlattenPointwise(Problem problem);

// Windows that lie side by side along a row, as patches do or a filter as wide as the input, are
// pixels with more channels, up to `most_channels`. A row that is then one pixel long is dropped,
// and the next axis is tried.
Problem FoldWindows(Problem problem, int64_t most_channels);

// Along an axis with one window, an input meets one tap, but an input gradient would sum them all,
// the others over padding. With a stride as long as the filter, each input is a phase of one tap.
// Only a grouped layer needs that, since `scatter` serves the others well.
Problem StrideOverLoneWindows(Problem problem, Pass pass);

// A wide dilation leaves lattices of a few pixels, which take longer to find than to multiply. With
// the images as the planes of one, a lattice runs through the whole batch.
Problem StackImages(Problem problem);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_RESHAPE_H_
