#include "cc/network/reshapes.h"

#include <algorithm>

namespace tfops::network {

Result<std::vector<bool>> MarkAxes(const Shape& axes, size_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t given : axes) {
    const size_t axis = given < 0 ? given + rank : given;
    if (axis >= rank || marked[axis]) return Error("bad axes ", ToString(axes), " at rank ", rank);
    marked[axis] = true;
  }
  return marked;
}

Result<Shape> Reshaped(const Shape& input, const op::Reshape& reshape) {
  Shape result = reshape.sizes;
  if (reshape.keeps_batch) {
    if (input.empty()) return Error("a scalar has no batch");
    result.insert(result.begin(), input[0]);
  }
  TFOPS_RETURN_IF_ERROR(CheckShape("result", result));
  if (const auto open = std::find(result.begin(), result.end(), -1); open != result.end()) {
    *open = 1;
    if (Elements(result) > 0) *open = Elements(input) / Elements(result);
  }
  if (IsKnown(result) && Elements(result) == Elements(input)) return result;
  return Error("cannot reshape ", ToString(input), " to ", ToString(reshape.sizes));
}

Result<Shape> Reshaped(const Shape& input, const op::Squeeze& squeeze) {
  const Result<std::vector<bool>> marked = MarkAxes(squeeze.axes, input.size());
  TFOPS_RETURN_IF_ERROR(marked.status());
  Shape result;
  for (size_t i = 0; i < input.size(); ++i) {
    const bool drops = squeeze.axes.empty() ? input[i] == 1 : (*marked)[i];
    if (drops && input[i] != 1) return Error("cannot squeeze axis ", i, " of ", ToString(input));
    if (!drops) result.push_back(input[i]);
  }
  return result;
}

Result<Shape> Reshaped(const Shape& input, const op::ExpandDims& expand) {
  const Result<std::vector<bool>> marked = MarkAxes({expand.axis}, input.size() + 1);
  TFOPS_RETURN_IF_ERROR(marked.status());
  Shape result = input;
  result.insert(
      result.begin() + (std::find(marked->begin(), marked->end(), true) - marked->begin()), 1);
  return result;
}

}  // namespace tfops::network
