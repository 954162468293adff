#include "cc/conv/cpu/reshape.h"

#include <utility>

namespace tfops::conv {
namespace {

// Whether each input is under exactly one window.
bool WindowsAbut(const Axis& axis) {
  return axis.pad_before == 0 && axis.span() == axis.filter &&
         (axis.stride == axis.filter || axis.output == 1) && axis.input % axis.filter == 0 &&
         axis.input / axis.filter == axis.output;
}

Axis Pointwise(int64_t size) { return {size, 1, size}; }

}  // namespace

Problem FlattenPointwise(Problem problem) {
  for (const Axis& axis : problem.axes) {
    if (axis.filter != 1 || !WindowsAbut(axis)) return problem;
  }
  int64_t pixels = problem.input_pixels();
  if (problem.layout == Layout::kChannelsLast) pixels *= std::exchange(problem.batch, 1);
  problem.axes = {Axis{}, Axis{}, Pointwise(pixels)};
  return problem;
}

Problem FoldWindows(Problem problem, int64_t most_channels) {
  const bool window_is_contiguous = problem.layout == Layout::kChannelsLast && problem.groups == 1;
  for (int axis = 0; axis < kAxes; ++axis) {
    Axis& row = problem.axes[2];
    const bool fits = window_is_contiguous && problem.group_inputs <= most_channels / row.filter;
    if (!WindowsAbut(row) || (row.filter > 1 && !fits)) break;
    problem.group_inputs *= row.filter;
    row = Pointwise(row.output);
    if (row.output > 1) break;
    problem.axes = {Axis{}, problem.axes[0], problem.axes[1]};
  }
  return problem;
}

Problem StrideOverLoneWindows(Problem problem, Pass pass) {
  // Each tap becomes a phase, which has to be planned, and found in every image. That takes so many
  // pixels to pay for.
  constexpr int64_t kMostTaps = 4096;
  constexpr int64_t kLeastPixels = 16;
  if (pass != Pass::kInputGradient || problem.groups == 1 || problem.taps() > kMostTaps ||
      problem.output_pixels() < kLeastPixels)
    return problem;
  for (Axis& axis : problem.axes) {
    if (axis.output == 1 && WindowsAbut(axis)) axis.stride = axis.filter;
  }
  return problem;
}

Problem StackImages(Problem problem) {
  constexpr int64_t kShortLattice = 4;
  const Axis& row = problem.axes[2];
  const Axis& depth = problem.axes[0];
  if (problem.layout == Layout::kChannelsLast && depth.input == 1 && depth.filter == 1 &&
      WindowsAbut(depth) && row.filter > 1 && row.dilation > 1 &&
      row.output <= kShortLattice * row.dilation) {
    problem.axes[0] = Pointwise(std::exchange(problem.batch, 1));
  }
  return problem;
}

}  // namespace tfops::conv
