#include "cc/pool/max_gradient.h"

#include <algorithm>
#include <limits>

#include "cc/pool/kernels.h"

namespace tfops::pool {
namespace {

constexpr int64_t kThreadElements = 32 * kKiB;  // Less does not pay for waking a thread.

// Two boxes each search the windows that straddle their border, so a box is many windows long.
int64_t BoxSide(const conv::Axis& axis) {
  return EvenPart(axis.input, std::max<int64_t>(8 * axis.filter, 32), axis.stride);
}

int64_t MostWindows(const conv::Axis& axis, int64_t side) {
  return std::min(CeilDiv(side + axis.filter - 1, axis.stride), axis.output);
}

// Takes the next digit of `task`.
Extent TakeExtent(int64_t& task, const conv::Axis& axis, int64_t side) {
  const Range pixels = PartOf(axis.input, side, TakeDigit(task, CeilDiv(axis.input, side)));
  const auto first_from = [&](int64_t start) {
    const int64_t distance = std::max<int64_t>(start + axis.pad_before, 0);
    return std::min(CeilDiv(distance, axis.stride), axis.output);
  };
  return {pixels, {first_from(pixels.begin - axis.filter + 1), first_from(pixels.end)}};
}

}  // namespace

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
  // The kernel numbers an image's pixels in 32 bits.
  if (twin->input_pixels() > std::numeric_limits<int32_t>::max() || twin->input_elements() == 0) {
    return Error("pooling takes an input that has elements, and images of under 2^31 pixels, got ",
                 ToString(input));
  }
  return Problem{dtype, twin->batch, input[3], twin->axes[1], twin->axes[2]};
}

Shape OutputShape(const Problem& problem) {
  return {problem.batch, problem.height.output, problem.width.output, problem.channels};
}

Status MaxGradient(const Problem& problem, const Operands& operands, simd::Isa isa, Host& host) {
  const conv::Axis& height = problem.height;
  const conv::Axis& width = problem.width;
  const int64_t rows = BoxSide(height);
  const int64_t columns = BoxSide(width);
  const int64_t tasks = problem.batch * CeilDiv(height.input, rows) * CeilDiv(width.input, columns);
  const int64_t elements = problem.batch * height.input * width.input * problem.channels;
  const int workers = static_cast<int>(
      std::min<int64_t>({host.threads(), tasks, CeilDiv(elements, kThreadElements)}));

  const int64_t lane_bytes = std::max(SizeOf(problem.dtype), kSizeOf<float>);
  const int64_t scratch_bytes = MostWindows(height, rows) * MostWindows(width, columns) *
                                RoundUp(problem.channels * lane_bytes, kCacheLineBytes);
  const Result<std::byte*> workspace = host.Workspace(workers * scratch_bytes);
  TFOPS_RETURN_IF_ERROR(workspace.status());

  const Kernels& kernels = simd::KernelsFor<Kernels>(isa);
  const auto run = [&](int64_t task, int worker) {
    Box box;
    box.columns = TakeExtent(task, width, columns);
    box.rows = TakeExtent(task, height, rows);
    box.image = task;
    kernels.max_gradient(problem, operands, box, *workspace + worker * scratch_bytes);
  };
  host.ParallelFor(workers, 0, run, tasks, run);
  return {};
}

}  // namespace tfops::pool
