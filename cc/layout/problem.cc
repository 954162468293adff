#include "cc/layout/problem.h"

#include <algorithm>
#include <numeric>

namespace tfops::layout {
namespace {

// The axes between the batch and this one trade places with the rest.
int64_t Pivot(const Shape& input, Direction direction) {
  return direction == Direction::kNchwToNhwc ? 2 : static_cast<int64_t>(input.size()) - 1;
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
  std::rotate_copy(input.begin() + 1, input.begin() + Pivot(input, direction), input.end(),
                   output.begin() + 1);
  return output;
}

std::optional<Direction> DirectionOf(const std::vector<int64_t>& order) {
  if (order.size() < 3 || order.size() > 5) return std::nullopt;
  for (const Direction direction : {Direction::kNchwToNhwc, Direction::kNhwcToNchw}) {
    Shape axes(order.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::rotate(axes.begin() + 1, axes.begin() + Pivot(axes, direction), axes.end());
    if (axes == order) return direction;
  }
  return std::nullopt;
}

Result<Problem> MakeProblem(const Shape& input, Direction direction, int64_t element_bytes) {
  TFOPS_RETURN_IF_ERROR(OutputShape(input, direction).status());
  if (!IsKnown(input)) return Error("every size must be known, got shape ", ToString(input));
  if (element_bytes < 1 || element_bytes > 16 || (element_bytes & (element_bytes - 1)) != 0) {
    return Error("elements must have 1, 2, 4, 8 or 16 bytes, got ", element_bytes);
  }
  const int64_t pivot = Pivot(input, direction);
  return Problem{input[0], ElementsIn(input, 1, pivot), ElementsIn(input, pivot, input.size()),
                 element_bytes};
}

}  // namespace tfops::layout
