#include "cc/pool/problem.h"

namespace tfops::pool {

Result<Problem> MakeProblem(const Shape& input, const Attributes& attributes, DType dtype) {
  const auto& [window, strides, same] = attributes;
  if (input.size() != 4 || window.size() != 2) {
    return Error("pooling takes an input of rank 4 and a window of rank 2, got ", ToString(input),
                 " and ", ToString(window));
  }
  // Its windows move as those of a depthwise convolution do.
  const conv::Padding padding = same ? conv::Padding::kSame : conv::Padding::kValid;
  const Result<conv::Problem> twin = conv::MakeProblem(input, {window[0], window[1], 1, input[3]},
                                                       {strides, {1, 1}, padding, {}}, dtype);
  TFOPS_RETURN_IF_ERROR(twin.status());
  if (twin->input_elements() == 0) {
    return Error("pooling takes an input that has elements, got ", ToString(input));
  }
  return Problem{dtype, twin->batch, input[3], twin->axes[1], twin->axes[2]};
}

Shape OutputShape(const Problem& problem) {
  return {problem.batch, problem.height.output, problem.width.output, problem.channels};
}

Part WholeInput(const Problem& problem) {
  const auto& [dtype, batch, channels, height, width] = problem;
  return {{0, batch}, {0, height.input}, {0, width.input}, {0, channels}};
}

}  // namespace tfops::pool
