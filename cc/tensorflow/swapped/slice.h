// Reads the arguments of a stock Slice, for the ops that do its work.
#ifndef TFOPS_CC_TENSORFLOW_SWAPPED_SLICE_H_
#define TFOPS_CC_TENSORFLOW_SWAPPED_SLICE_H_

#include <optional>

#include "cc/layout/boxes.h"
#include "cc/tensorflow/adapter.h"

namespace tfops {

// Fills in the crop's origin and output. Gives nothing for a call that is not valid.
inline std::optional<layout::Crop> ReadSlice(const tf::Tensor& begin, const tf::Tensor& size,
                                             layout::Crop crop) {
  const tf::TensorShape vector({static_cast<int64_t>(crop.input.size())});
  if (begin.shape() != vector || size.shape() != vector) return std::nullopt;
  crop.origin = IntegersOf(begin);
  crop.output = IntegersOf(size);
  for (size_t i = 0; i < crop.input.size(); ++i) {
    if (crop.origin[i] < 0) return std::nullopt;
    const int64_t rest = crop.input[i] - crop.origin[i];
    if (crop.output[i] == -1) crop.output[i] = rest;
    if (crop.output[i] < 0 || crop.output[i] > rest) return std::nullopt;
  }
  return crop;
}

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_SWAPPED_SLICE_H_
