#include "cc/layout/problem.h"

#include <algorithm>

namespace tfops::layout {
namespace {

// The axes between the batch and this one trade places with the rest.
Shape::const_iterator Pivot(const Shape& input, Direction direction) {
  return direction == Direction::kNchwToNhwc ? input.begin() + 2 : input.end() - 1;
}

}  // namespace

Result<Shape> OutputShape(const Shape& input, Direction direction) {
  if (input.size() < 3 || input.size() > 5) {
    return Error("the input must have rank 3, 4 or 5 (",
                 direction == Direction::kNchwToNhwc ? "NCW, NCHW or NCDHW" : "NWC, NHWC or NDHWC",
                 "), got shape ", ToString(input));
  }
  TFOPS_RETURN_IF_ERROR(CheckShape("input", input));
  Shape output = input;
  std::rotate_copy(input.begin() + 1, Pivot(input, direction), input.end(), output.begin() + 1);
  return output;
}

Result<Problem> MakeProblem(const Shape& input, Direction direction, int64_t element_bytes) {
  TFOPS_RETURN_IF_ERROR(OutputShape(input, direction).status());
  if (!IsKnown(input)) return Error("every size must be known, got shape ", ToString(input));
  if (element_bytes < 1 || element_bytes > 16 || (element_bytes & (element_bytes - 1)) != 0) {
    return Error("elements must have 1, 2, 4, 8 or 16 bytes, got ", element_bytes);
  }
  Problem problem{input[0], 1, 1, element_bytes};
  for (auto size = input.begin() + 1; size != input.end(); ++size) {
    (size < Pivot(input, direction) ? problem.rows : problem.columns) *= *size;
  }
  return problem;
}

}  // namespace tfops::layout
