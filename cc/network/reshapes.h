// The results of the operations that change only a shape. Each takes an input that has elements.
#ifndef TFOPS_CC_NETWORK_RESHAPES_H_
#define TFOPS_CC_NETWORK_RESHAPES_H_

#include <cstddef>
#include <vector>

#include "cc/network/graph.h"

namespace tfops::network {

// For each of `rank` axes, whether it is one of `axes`, which may count from the end.
Result<std::vector<bool>> MarkAxes(const Shape& axes, size_t rank);

Result<Shape> Reshaped(const Shape& input, const op::Reshape& reshape);
Result<Shape> Reshaped(const Shape& input, const op::Squeeze& squeeze);
Result<Shape> Reshaped(const Shape& input, const op::ExpandDims& expand);

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_RESHAPES_H_
