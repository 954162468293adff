#include "cc/conv/cpu/gemm/scatter_cut.h"

#include <algorithm>

#include "cc/conv/cpu/cost.h"

namespace tfops::conv {
namespace {

// A few dozen windows of products stay in L2.
constexpr int64_t kWindowElements = 2 * kKiB;
// A task's sums are best kept in L2 too, and must leave room in its scratch memory in float64.
constexpr int64_t kWantedPatchElements = 32 * kKiB;
constexpr int64_t kMostPatchElements = 512 * kKiB;
constexpr int64_t kWantedTasks = 16;

int64_t MostOutputs(const Axis& axis, int64_t box) {
  return std::min((box + axis.span() - 2) / axis.stride + 1, axis.output);
}

// Windows that straddle two boxes are multiplied for both. A box of this size wastes a quarter.
int64_t LeastBox(const Axis& axis) { return std::max(4 * (axis.span() - 1), axis.stride); }

}  // namespace

Point ScatterCut::BoxesIn(const Problem& problem) const {
  Point counts;
  for (int i = 0; i < kAxes; ++i) counts[i] = CeilDiv(problem.axes[i].input, box[i]);
  return counts;
}

Result<ScatterCut> CutForScatter(const Problem& problem) {
  const auto too_large = [] { return Error("its window is too large to scatter"); };
  for (const Axis& axis : problem.axes) {
    if (axis.span() > kMostPatchElements) return too_large();
  }
  ScatterCut cut = {1,
                    problem.Each(&Axis::input),
                    EvenPart(problem.group_inputs, kWindowElements / problem.taps()),
                    {},
                    {}};
  const auto patch_elements = [&] {
    for (int i = 0; i < kAxes; ++i) {
      const Axis& axis = problem.axes[i];
      cut.outputs[i] = MostOutputs(axis, cut.box[i]);
      const int64_t whole =
          std::max(axis.pad_before + axis.input, (axis.output - 1) * axis.stride + axis.span());
      cut.patch[i] = std::min(cut.box[i] + 2 * (axis.span() - 1), whole);
    }
    return Times(cut.patch[0], cut.patch[1], cut.patch[2], cut.channels);
  };
  const auto tasks = [&] {
    return Times(CeilDiv(problem.batch, cut.images), Volume(cut.BoxesIn(problem)), problem.groups,
                 CeilDiv(problem.group_inputs, cut.channels));
  };

  // Outer axes are cut first, since whole rows are contiguous.
  for (int i = 0; i < kAxes; ++i) {
    while (cut.box[i] / 2 >= LeastBox(problem.axes[i]) &&
           (patch_elements() > kWantedPatchElements || (i < 2 && tasks() < kWantedTasks))) {
      cut.box[i] = CeilDiv(cut.box[i], 2);
    }
  }
  while (patch_elements() > kMostPatchElements && cut.channels > 1)
    cut.channels = CeilDiv(cut.channels, 2);
  if (patch_elements() > kMostPatchElements) return too_large();

  // Small images go several to a task, so that the product has rows enough for its tiles.
  constexpr int64_t kWantedRows = 96;
  const auto fitting = static_cast<int64_t>(kMostPatchElements / patch_elements());
  cut.images = EvenPart(problem.batch, std::min(kWantedRows / Volume(cut.outputs), fitting));
  return cut;
}

Range OutputsMeeting(const Axis& axis, Range inputs) {
  const int64_t end = std::min((inputs.end - 1 + axis.pad_before) / axis.stride + 1, axis.output);
  const int64_t distance = std::max<int64_t>(inputs.begin + axis.pad_before - axis.span() + 1, 0);
  return {std::min(CeilDiv(distance, axis.stride), end), end};
}

}  // namespace tfops::conv
