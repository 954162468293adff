#include "cc/pointwise/moments.h"

#include <algorithm>
#include <cmath>

#include "cc/base/integer.h"
#include "cc/pointwise/moments_kernel.h"

namespace tfops::pointwise {
namespace {

// The one-pass kernel has a channel in each lane, so fewer would leave much of a vector idle.
constexpr int64_t kLeastChannels = 16;

constexpr int64_t kTaskElements = 32 * kKiB;  // Less does not pay for waking a thread.
constexpr int64_t kTaskRows = 64;             // Each task has sums of its own to clear and add.
constexpr int64_t kMostTasks = 32;

// Each addition may lose 2^-53 of a sum, so after this many it is still good to float32's last bit.
constexpr double kMostAdditions = 0x1p27;

Status InTwoTrips(const Input& x, const Shape& kept, const Moments& moments, simd::Isa isa,
                  Host& host) {
  Problem problem = {x.shape, {x}, {}, {}, {}, kept, true};
  const DType dtype = problem.arithmetic();
  problem.sums = {{0, moments.mean, dtype}};
  TFOPS_RETURN_IF_ERROR(Evaluate(problem, isa, host));
  problem.inputs.push_back({moments.mean, kept, dtype});
  problem.steps = {{Op::kSubtract, 0, 1, dtype}, {Op::kMultiply, 2, 2, dtype}};
  problem.sums = {{2, moments.rest, dtype}, {3, moments.squares, dtype}};
  return Evaluate(problem, isa, host);
}

// Sums each element's distance from its channel's first, and the square of that. The variance is
// the mean square less the square of the mean distance, so an outlier in first place magnifies the
// sums' rounding. Where it may then show, this starts again in two trips.
Status InOneTrip(const Input& x, const Shape& kept, const Moments& moments, simd::Isa isa,
                 Host& host) {
  const int64_t channels = kept.back();
  const int64_t rows = Elements(x.shape) / channels;
  const int64_t tasks = std::max<int64_t>(
      std::min({kMostTasks, rows * channels / kTaskElements, rows / kTaskRows}), 1);
  const int64_t pitch = RoundUp(channels, kColumnUnit);
  const Result<std::byte*> workspace = host.Workspace((1 + 2 * tasks) * pitch * kSizeOf<double>);
  TFOPS_RETURN_IF_ERROR(workspace.status());
  auto* origins = reinterpret_cast<double*>(*workspace);
  double* sums = origins + pitch;  // For each task, and then its squares.

  std::fill(origins + channels, sums, 0.0);
  VisitDType(x.dtype, [&](auto zero) {
    const auto* first = static_cast<const decltype(zero)*>(x.data);
    std::transform(first, first + channels, origins, [](auto element) {
      const auto origin = static_cast<float>(element);
      return std::isfinite(origin) ? origin : 0;  // An infinite mean must not become NaN.
    });
  });
  host.ParallelFor(tasks, [&](int64_t task, int) {
    const Range part = {task * rows / tasks, (task + 1) * rows / tasks};
    double* own = sums + 2 * task * pitch;
    std::fill_n(own, 2 * pitch, 0.0);
    simd::KernelsFor<MomentsKernels>(isa).add(
        {static_cast<const std::byte*>(x.data) + part.begin * channels * SizeOf(x.dtype), x.dtype,
         part.size(), channels, origins, own, own + pitch});
  });
  for (int64_t task = 1; task < tasks; ++task)
    simd::KernelsFor<Kernels>(isa).add(sums + 2 * task * pitch, sums, 2 * pitch);

  const auto additions = static_cast<double>(CeilDiv(rows, tasks) + tasks);
  for (int64_t i = 0; i < channels; ++i) {
    const double shift = sums[i] / static_cast<double>(rows);
    const double mean_square = sums[pitch + i] / static_cast<double>(rows);
    const double variance = mean_square - shift * shift;
    if (additions * mean_square > kMostAdditions * variance)
      return InTwoTrips(x, kept, moments, isa, host);
    const auto mean = static_cast<float>(origins[i] + shift);
    const double rest = origins[i] - mean + shift;
    static_cast<float*>(moments.mean)[i] = mean;
    static_cast<float*>(moments.squares)[i] = static_cast<float>(variance + rest * rest);
    static_cast<float*>(moments.rest)[i] = static_cast<float>(rest);
  }
  return {};
}

}  // namespace

Status FindMoments(const Input& x, const Shape& kept, const Moments& moments, simd::Isa isa,
                   Host& host) {
  const int64_t channels = Elements(kept);
  const bool has_rows =
      channels >= kLeastChannels && channels == kept.back() && Elements(x.shape) > 0;
  // One trip needs sums that are wider than the results.
  return (has_rows && x.dtype != DType::kFloat64 ? InOneTrip : InTwoTrips)(x, kept, moments, isa,
                                                                           host);
}

}  // namespace tfops::pointwise
