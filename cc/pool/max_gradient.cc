#include "cc/pool/max_gradient.h"

#include <algorithm>
#include <limits>

#include "cc/pool/kernels.h"

namespace tfops::pool {
namespace {

constexpr int64_t kThreadElements = 32 * kKiB;  // Less does not pay for waking a thread.
// A box takes as many channels as keep its winners in the level 2 cache, in whole cache lines.
constexpr int64_t kWinnerBytes = 256 * kKiB;
constexpr int64_t kMostScratchBytes = 8 * kMiB;

// Two boxes each search the windows that straddle their border, so a box is many windows long.
int64_t BoxSide(const conv::Axis& axis) {
  return EvenPart(axis.input, std::max<int64_t>(8 * axis.filter, 32), axis.stride);
}

int64_t MostWindowsInBox(const Problem& problem) {
  const auto along = [](const conv::Axis& axis) {
    return std::clamp<int64_t>(axis.output, 1,
                               CeilDiv(BoxSide(axis) + axis.filter - 1, axis.stride));
  };
  return along(problem.height) * along(problem.width);
}

// Takes the next digit of `task`, which selects `side` of the `wanted` positions.
Range TakeRange(int64_t& task, Range wanted, int64_t side) {
  const Range part = PartOf(wanted.size(), side, TakeDigit(task, CeilDiv(wanted.size(), side)));
  return {wanted.begin + part.begin, wanted.begin + part.end};
}

Extent ExtentOf(Range pixels, const conv::Axis& axis) {
  const auto first_from = [&](int64_t start) {
    const int64_t distance = std::max<int64_t>(start + axis.pad_before, 0);
    return std::min(CeilDiv(distance, axis.stride), axis.output);
  };
  return {pixels, {first_from(pixels.begin - axis.filter + 1), first_from(pixels.end)}};
}

}  // namespace

Status CheckGradientLimits(const Problem& problem) {
  const auto& [dtype, batch, channels, height, width] = problem;
  // The kernel numbers an image's pixels in 32 bits.
  if (height.input * width.input > std::numeric_limits<int32_t>::max()) {
    return Error("pooling takes images of under 2^31 pixels, got ", height.input, " x ",
                 width.input);
  }
  if (MostWindowsInBox(problem) * kCacheLineBytes > kMostScratchBytes) {
    return Error("too many windows of ", ToString({height.filter, width.filter}),
                 " overlap at strides ", ToString({height.stride, width.stride}));
  }
  return {};
}

Status MaxGradient(const Problem& problem, const Operands& operands, simd::Isa isa, Host& host) {
  const conv::Axis& height = problem.height;
  const conv::Axis& width = problem.width;
  const int64_t rows = BoxSide(height);
  const int64_t columns = BoxSide(width);
  const int64_t windows = MostWindowsInBox(problem);
  const int64_t lane_bytes = std::max(SizeOf(problem.dtype), kSizeOf<float>);
  const Part& wanted = operands.wanted;
  const int64_t channels = EvenPart(wanted.channels.size(), kWinnerBytes / (windows * lane_bytes),
                                    kCacheLineBytes / lane_bytes);

  const int64_t tasks = wanted.images.size() * CeilDiv(wanted.rows.size(), rows) *
                        CeilDiv(wanted.columns.size(), columns) *
                        CeilDiv(wanted.channels.size(), channels);
  const int64_t elements = problem.batch * height.input * width.input * problem.channels;
  const int workers = static_cast<int>(
      std::min<int64_t>({host.threads(), tasks, CeilDiv(elements, kThreadElements)}));
  const int64_t scratch_bytes = windows * channels * lane_bytes;
  const Result<std::byte*> workspace = host.Workspace(workers * scratch_bytes);
  TFOPS_RETURN_IF_ERROR(workspace.status());

  const Kernels& kernels = simd::KernelsFor<Kernels>(isa);
  const auto run = [&](int64_t task, int worker) {
    Box box;
    box.channels = TakeRange(task, wanted.channels, channels);
    box.columns = ExtentOf(TakeRange(task, wanted.columns, columns), width);
    box.rows = ExtentOf(TakeRange(task, wanted.rows, rows), height);
    box.image = wanted.images.begin + task;
    kernels.max_gradient(problem, operands, box, *workspace + worker * scratch_bytes);
  };
  host.ParallelFor(workers, 0, run, tasks, run);
  return {};
}

}  // namespace tfops::pool
