#include "cc/cuda/window.h"

#include <algorithm>

#include "cc/base/integer.h"
#include "cc/conv/phase.h"

namespace tfops::cuda {
namespace {

// Kernels add up to eight coordinates, and round counts up to whole tiles, in 32 bits.
constexpr int64_t kMaxCoordinate = int64_t{1} << 27;
constexpr int64_t kMaxCount = (int64_t{1} << 31) - (int64_t{1} << 20);

// A stride or dilation that is never stepped over may be huge, and must not cost the fast kernels.
conv::Axis Tamed(conv::Axis axis) {
  if (axis.output == 1) axis.stride = std::min(axis.stride, axis.input);
  if (axis.filter == 1) axis.dilation = 1;
  return axis;
}

int Narrow(int64_t value) { return static_cast<int>(value); }

Walk ForwardWalk(const conv::Axis& axis) {
  Walk walk{};
  walk.positions = axis.output;
  walk.taps = axis.filter;
  walk.source_size = Narrow(axis.input);
  walk.origin = Narrow(axis.Source(0, 0));
  walk.stride = Narrow(axis.stride);
  walk.dilation = Narrow(axis.dilation);
  walk.filter_size = Narrow(axis.filter);
  walk.target_size = Narrow(axis.output);
  walk.tap_step = walk.target_step = 1;
  return walk;
}

// Only the phases that have taps, since the stride may be huge. Each has one of the first few.
std::vector<Walk> PhaseWalks(const conv::Axis& axis) {
  std::vector<Walk> walks;
  const int64_t period = -conv::MakeStridePhase(axis, 0).tap_step;
  for (int64_t tap = 0; tap < std::min(period, axis.filter); ++tap) {
    const int64_t residue = (axis.Source(0, tap) % axis.stride + axis.stride) % axis.stride;
    if (residue >= axis.input) continue;
    const conv::StridePhase phase = conv::MakeStridePhase(axis, residue);
    Walk& walk = walks.emplace_back();
    walk.positions = phase.targets;
    walk.taps = phase.taps;
    walk.source_size = Narrow(axis.output);
    walk.origin = Narrow(phase.first_source);
    walk.stride = 1;
    walk.dilation = Narrow(phase.source_step);
    walk.filter_size = Narrow(axis.filter);
    walk.first_tap = Narrow(phase.first_tap);
    walk.tap_step = Narrow(phase.tap_step);
    walk.target_size = Narrow(axis.input);
    walk.first_target = Narrow(residue);
    walk.target_step = Narrow(axis.stride);
  }
  return walks;
}

Window Combine(int64_t batch, const Walk& d, const Walk& h, const Walk& w) {
  return {Narrow(batch * d.positions.value() * h.positions.value() * w.positions.value()),
          d.taps.value() * h.taps.value() * w.taps.value(),
          {d, h, w}};
}

}  // namespace

Status CheckFitsWindow(const conv::Problem& p) {
  for (const conv::Axis& given : p.axes) {
    const conv::Axis axis = Tamed(given);
    const int64_t reach = std::max({axis.input, axis.pad_before, axis.output * axis.stride,
                                    axis.filter * axis.dilation, axis.stride * axis.dilation});
    if (reach > kMaxCoordinate) {
      return Error("an axis spans ", reach, " with its stride, dilation and padding, past ",
                   kMaxCoordinate);
    }
  }
  const int64_t count = std::max({p.batch * p.input_pixels(), p.batch * p.output_pixels(),
                                  p.taps() * p.input_channels(), p.taps() * p.output_channels()});
  if (count > kMaxCount) {
    return Error("it has ", count, " pixels, or taps times channels, past ", kMaxCount);
  }
  return {};
}

Window ForwardWindow(const conv::Problem& p) {
  return Combine(p.batch, ForwardWalk(Tamed(p.axes[0])), ForwardWalk(Tamed(p.axes[1])),
                 ForwardWalk(Tamed(p.axes[2])));
}

Phases InputGradientPhases(const conv::Problem& p) {
  const std::vector<Walk> walks[] = {PhaseWalks(Tamed(p.axes[0])), PhaseWalks(Tamed(p.axes[1])),
                                     PhaseWalks(Tamed(p.axes[2]))};
  Phases phases;
  int64_t covered = 0;
  for (const Walk& d : walks[0]) {
    for (const Walk& h : walks[1]) {
      for (const Walk& w : walks[2]) {
        covered += phases.windows.emplace_back(Combine(p.batch, d, h, w)).positions;
      }
    }
  }
  phases.cover_input = covered == p.batch * p.input_pixels();
  return phases;
}

}  // namespace tfops::cuda
