// What a layout conversion is, apart from how it is computed: a batch of matrix transposes.
#ifndef TFOPS_CC_LAYOUT_PROBLEM_H_
#define TFOPS_CC_LAYOUT_PROBLEM_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "cc/base/shape.h"
#include "cc/base/status.h"

namespace tfops::layout {

enum class Direction : uint8_t { kNchwToNhwc, kNhwcToNchw };

// From [batch, rows, columns] to [batch, columns, rows].
struct Problem {
  int64_t batch = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t element_bytes = 4;  // 1, 2, 4, 8 or 16.

  // If not, the output can be the input's memory under another shape.
  bool moves_bytes() const { return batch > 0 && rows > 1 && columns > 1; }
};

// The conversion that a transpose with this order of axes is, if any.
std::optional<Direction> DirectionOf(const std::vector<int64_t>& order);

// Sizes may be unknown.
Result<Shape> OutputShape(const Shape& input, Direction direction);

// Takes a fully known shape.
Result<Problem> MakeProblem(const Shape& input, Direction direction, int64_t element_bytes);

}  // namespace tfops::layout

#endif  // TFOPS_CC_LAYOUT_PROBLEM_H_
