// Sizes that depend on data, as after tf.boolean_mask.
//
// XLA keeps such a tensor at an upper bound, with junk beyond the real size. It does not clear that
// junk for a custom call, nor for its own filter gradient of a grouped convolution. So a kernel
// works on whole tensors that are padded with zeros, and then gives its results their real sizes.
#ifndef TFOPS_CC_TENSORFLOW_XLA_SIZES_H_
#define TFOPS_CC_TENSORFLOW_XLA_SIZES_H_

#include <algorithm>
#include <optional>
#include <vector>

#include "xla/hlo/builder/lib/constants.h"
#include "xla/hlo/builder/xla_builder.h"
#include "xla/shape_util.h"

namespace tfops {

// For each axis, an int32 scalar if its size depends on data.
using DynamicSizes = std::vector<std::optional<xla::XlaOp>>;

inline bool IsDynamic(const DynamicSizes& sizes) {
  return std::any_of(sizes.begin(), sizes.end(), [](const auto& size) { return size.has_value(); });
}

inline DynamicSizes DynamicSizesOf(xla::XlaOp value, const xla::Shape& shape) {
  DynamicSizes sizes(shape.dimensions().size());
  for (int axis = 0; axis < static_cast<int>(sizes.size()); ++axis) {
    if (shape.is_dynamic_dimension(axis)) sizes[axis] = xla::GetDimensionSize(value, axis);
  }
  return sizes;
}

inline xla::XlaOp PadToBounds(xla::XlaOp value, const xla::Shape& shape,
                              const DynamicSizes& sizes) {
  if (shape.is_static()) return value;
  const xla::Shape positions = xla::ShapeUtil::MakeShape(xla::S32, shape.dimensions());
  xla::XlaOp inside = xla::ConstantR0(value.builder(), true);
  for (int axis = 0; axis < static_cast<int>(sizes.size()); ++axis) {
    if (const auto& size = sizes[axis]) {
      value = xla::RemoveDynamicDimension(value, axis);
      inside = inside & xla::Lt(xla::Iota(value.builder(), positions, axis), *size);
    }
  }
  return xla::Select(inside, value, xla::ZerosLike(value));
}

inline xla::XlaOp CropToSizes(xla::XlaOp value, const DynamicSizes& sizes) {
  for (int axis = 0; axis < static_cast<int>(sizes.size()); ++axis) {
    if (const auto& size = sizes[axis]) value = xla::SetDimensionSize(value, *size, axis);
  }
  return value;
}

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_XLA_SIZES_H_
