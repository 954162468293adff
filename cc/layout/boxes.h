// Copies that cut, pad or join tensors along an inner axis. They know no types, only bytes.
#ifndef TFOPS_CC_LAYOUT_BOXES_H_
#define TFOPS_CC_LAYOUT_BOXES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cc/base/executor.h"
#include "cc/base/shape.h"

namespace tfops::layout {

// The output's element i is the input's i + `origin`, or zero where the input has none. The three
// have one rank, of at least 1, and both tensors have elements.
struct Crop {
  Shape input;
  Shape output;
  Shape origin;
  int64_t element_bytes;

  // The last axis along which it cuts or pads, or else 0. A row is all from there on.
  size_t RowAxis() const;
};

void Copy(const Crop& crop, const void* input, void* output, Executor& executor);

struct Columns {
  const void* data;
  int64_t row_bytes;
};

// Each row of the output is that row of each of the parts, end to end. It is not empty.
void Join(const std::vector<Columns>& parts, int64_t rows, void* output, Executor& executor);

}  // namespace tfops::layout

#endif  // TFOPS_CC_LAYOUT_BOXES_H_
