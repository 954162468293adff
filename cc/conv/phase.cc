#include "cc/conv/phase.h"

#include <algorithm>
#include <numeric>

#include "cc/base/integer.h"

namespace tfops::conv {
namespace {

// Takes a phase whose targets are `target.shift` apart, and read sources `stride` apart with taps
// `dilation` apart. Targets whose sources lie a whole number of dilations apart share a lattice.
AxisPhase SplitIntoLattices(AxisPhase phase, int64_t stride, int64_t dilation) {
  if (phase.taps <= 1) dilation = stride;  // A lone tap reads nothing in between.
  const int64_t common = std::gcd(stride, dilation);
  phase.lattices = std::min(dilation / common, phase.targets);
  phase.stride = phase.lattices < phase.targets ? stride / common : 1;
  phase.source.shift = stride;
  phase.source.step = dilation;
  phase.target.step = phase.target.shift * phase.lattices;
  return phase;
}

AxisPhase Forward(const Axis& axis) {
  AxisPhase phase;
  phase.targets = axis.output;
  phase.taps = axis.filter;
  phase.source.first = axis.Source(0, 0);
  phase.target.shift = 1;
  return SplitIntoLattices(phase, axis.stride, axis.dilation);
}

// The gradient of inputs residue, residue + stride, and so on. Its taps run backwards.
AxisPhase Backward(const Axis& axis, int64_t residue) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t period = axis.stride / common;
  AxisPhase phase;
  phase.targets = CeilDiv(axis.input - residue, axis.stride);
  phase.taps = 0;
  phase.tap_step = -period;
  phase.target = {residue, axis.stride};
  for (int64_t tap = axis.filter - 1; tap >= std::max<int64_t>(axis.filter - period, 0); --tap) {
    const int64_t distance = residue - axis.Source(0, tap);
    if (distance % axis.stride != 0) continue;
    phase.taps = tap / period + 1;
    phase.first_tap = tap;
    phase.source.first = distance / axis.stride;
    break;
  }
  return SplitIntoLattices(phase, 1, axis.dilation / common);
}

Point PhasesByAxis(const Problem& problem, Pass pass) {
  Point counts = {1, 1, 1};
  if (pass != Pass::kInputGradient) return counts;
  for (int i = 0; i < kAxes; ++i) {
    counts[i] = std::min(problem.axes[i].stride, problem.axes[i].input);
  }
  return counts;
}

}  // namespace

Point Phase::LatticeSize() const {
  Point size;
  for (int i = 0; i < kAxes; ++i) size[i] = CeilDiv(axes[i].targets, axes[i].lattices);
  return size;
}

Point Phase::SourceSize(const Point& targets) const {
  Point size;
  for (int i = 0; i < kAxes; ++i) size[i] = (targets[i] - 1) * axes[i].stride + axes[i].taps;
  return size;
}

int64_t Phase::FilterTap(const Problem& problem, int64_t index) const {
  int64_t tap = 0;
  int64_t pitch = 1;
  for (int i = kAxes - 1; i >= 0; --i) {
    tap += (axes[i].first_tap + TakeDigit(index, axes[i].taps) * axes[i].tap_step) * pitch;
    pitch *= problem.axes[i].filter;
  }
  return tap;
}

int64_t CountPhases(const Problem& problem, Pass pass) {
  return Volume(PhasesByAxis(problem, pass));
}

std::vector<Phase> MakePhases(const Problem& problem, Pass pass) {
  std::vector<Phase> phases;
  ForEachPoint(PhasesByAxis(problem, pass), [&](const Point& residue) {
    Phase& phase = phases.emplace_back();
    for (int i = 0; i < kAxes; ++i) {
      const Axis& axis = problem.axes[i];
      phase.axes[i] = pass == Pass::kInputGradient ? Backward(axis, residue[i]) : Forward(axis);
    }
  });
  return phases;
}

}  // namespace tfops::conv
