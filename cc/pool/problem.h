// What a 2-D pooling is, channels last.
#ifndef TFOPS_CC_POOL_PROBLEM_H_
#define TFOPS_CC_POOL_PROBLEM_H_

#include <cstdint>

#include "cc/base/integer.h"
#include "cc/conv/problem.h"

namespace tfops::pool {

// The lists cover the height and the width.
struct Attributes {
  Shape window;
  Shape strides;
  bool same = false;  // Otherwise the padding is VALID.
};

struct Problem {
  DType dtype = DType::kFloat32;
  int64_t batch = 1;
  int64_t channels = 1;
  conv::Axis height;  // Its filter is the window.
  conv::Axis width;
};

// A box of a problem's input, or of its gradient, that a dense tensor holds. With these, a pooling
// can do the work of a Pad before it, and of the Slice behind its gradient.
struct Part {
  Range images;
  Range rows;
  Range columns;
  Range channels;
};

// The input of the result has elements, and no window lies wholly in the padding.
Result<Problem> MakeProblem(const Shape& input, const Attributes& attributes, DType dtype);

Shape OutputShape(const Problem& problem);

Part WholeInput(const Problem& problem);

}  // namespace tfops::pool

#endif  // TFOPS_CC_POOL_PROBLEM_H_
