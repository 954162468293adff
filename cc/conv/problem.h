// What a convolution is, apart from how it is computed. This is the only place that validates
// shapes and works out padding: kernels and shape inference both come here.
#ifndef TFOPS_CC_CONV_PROBLEM_H_
#define TFOPS_CC_CONV_PROBLEM_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cc/base/dtype.h"
#include "cc/base/shape.h"
#include "cc/base/status.h"
#include "cc/conv/epilogue.h"

namespace tfops::conv {

enum class Layout : uint8_t { kChannelsLast, kChannelsFirst };
enum class Padding : uint8_t { kValid, kSame, kExplicit };
enum class Pass : uint8_t { kForward, kInputGradient, kFilterGradient };

// The largest stride, dilation, padding and filter size. The product of two fits in 64 bits.
inline constexpr int64_t kMaxAttribute = (int64_t{1} << 31) - 1;

// What a caller states besides the tensors. Lists cover the one to three spatial axes only.
struct Attributes {
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Padding padding = Padding::kValid;
  std::vector<int64_t> explicit_paddings;  // Before and after each axis, for kExplicit only.
  Layout layout = Layout::kChannelsLast;
};

// One spatial axis. The defaults describe an axis that is not there.
struct Axis {
  int64_t input = 1;
  int64_t filter = 1;
  int64_t output = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;

  // The input position that an output position reads through a tap. In the padding it is negative,
  // or `input` and up.
  constexpr int64_t Source(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - pad_before;
  }

  // The filter's size with its dilation.
  constexpr int64_t span() const { return (filter - 1) * dilation + 1; }

  // How far the last window reaches past the input.
  constexpr int64_t pad_after() const {
    return std::max<int64_t>(Source(output - 1, filter - 1) + 1 - input, 0);
  }

  constexpr bool is_padded() const { return pad_before + pad_after() != 0; }
};

// Depth, height and width. 1-D and 2-D problems lack the leading ones.
inline constexpr int kAxes = 3;
using Point = std::array<int64_t, kAxes>;

constexpr int64_t Volume(const Point& size) { return size[0] * size[1] * size[2]; }

// Visits every point of a box in row-major order.
template <typename Visit>
void ForEachPoint(const Point& size, Visit visit) {
  if (Volume(size) == 0) return;
  for (int64_t d = 0; d < size[0]; ++d) {
    for (int64_t h = 0; h < size[1]; ++h) {
      for (int64_t w = 0; w < size[2]; ++w) visit(Point{d, h, w});
    }
  }
}

// A validated convolution. The filter is [depth, height, width, group_inputs, output_channels].
struct Problem {
  DType dtype = DType::kFloat32;
  Layout layout = Layout::kChannelsLast;
  int64_t batch = 1;  // All leading axes together.
  int64_t groups = 1;
  int64_t group_inputs = 1;  // Channels in each group.
  int64_t group_outputs = 1;
  std::array<Axis, kAxes> axes;

  int64_t input_channels() const { return groups * group_inputs; }
  int64_t output_channels() const { return groups * group_outputs; }
  Point Each(int64_t Axis::* field) const {
    return {axes[0].*field, axes[1].*field, axes[2].*field};
  }
  int64_t taps() const { return Volume(Each(&Axis::filter)); }
  // Whether each output reads one pixel of the input, and no padding.
  bool IsPointwise() const {
    for (const Axis& axis : axes) {
      if (axis.filter != 1 || axis.is_padded()) return false;
    }
    return true;
  }
  int64_t input_pixels() const { return Volume(Each(&Axis::input)); }
  int64_t output_pixels() const { return Volume(Each(&Axis::output)); }
  int64_t input_elements() const { return batch * input_pixels() * input_channels(); }
  int64_t output_elements() const { return batch * output_pixels() * output_channels(); }
  int64_t filter_elements() const { return taps() * group_inputs * output_channels(); }
  int64_t result_elements(Pass pass) const {
    return pass == Pass::kForward         ? output_elements()
           : pass == Pass::kInputGradient ? input_elements()
                                          : filter_elements();
  }
};

// The dense tensors of one pass, all of the problem's dtype. Any that has no elements may be null.
//
//   pass              first            second           result
//   kForward          input            filter           output
//   kInputGradient    output gradient  filter           input gradient
//   kFilterGradient   input            output gradient  filter gradient
struct Operands {
  const void* first = nullptr;
  const void* second = nullptr;
  void* result = nullptr;
  Epilogue<void> epilogue = {};              // For kForward only.
  const std::byte* packed_filter = nullptr;  // Optional, on the CPU: see Plan::Pack.
};

Status CheckAttributes(const Attributes& attributes);

// Validates all that is known, and returns as much of the output's shape as follows from it.
Result<Shape> OutputShape(const Shape& input, const Shape& filter, const Attributes& attributes);

// These hold a further operand against the `output` that OutputShape returned.
Status CheckBias(const Shape& bias, const Shape& output, const Attributes& attributes);
Status CheckOutputGradient(const Shape& gradient, const Shape& output, const Shape& input,
                           const Shape& filter, const Attributes& attributes);

// For a dilation that stands for a space-to-batch: checks the padding as that would have. `cropped`
// holds how much of each output axis was cut off afterwards, and is empty for any other problem.
Status CheckBlocks(const Problem& problem, const Shape& cropped);

// Takes fully known shapes.
Result<Problem> MakeProblem(const Shape& input, const Shape& filter, const Attributes& attributes,
                            DType dtype);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_PROBLEM_H_
