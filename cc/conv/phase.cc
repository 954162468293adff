#include "cc/conv/phase.h"

#include <algorithm>
#include <numeric>
#include <utility>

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

AxisPhase Backward(const Axis& axis, int64_t residue) {
  const StridePhase stride = MakeStridePhase(axis, residue);
  AxisPhase phase;
  phase.targets = stride.targets;
  phase.taps = stride.taps;
  phase.first_tap = stride.first_tap;
  phase.tap_step = stride.tap_step;
  phase.source.first = stride.first_source;
  phase.target = {residue, axis.stride};
  return SplitIntoLattices(phase, 1, stride.source_step);
}

// The x in [0, modulus) for which x * value is 1 modulo `modulus`, by Euclid's algorithm.
int64_t ModularInverse(int64_t value, int64_t modulus) {
  int64_t x = 0;
  int64_t next_x = 1;
  for (int64_t a = modulus, b = value % modulus; b != 0; a = std::exchange(b, a % b)) {
    x = std::exchange(next_x, x - a / b * next_x);
  }
  return (x + modulus) % modulus;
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

StridePhase MakeStridePhase(const Axis& axis, int64_t residue) {
  // A tap reaches these inputs if tap * dilation equals residue + padding, modulo the stride. Such
  // taps are `period` apart.
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t period = axis.stride / common;
  const int64_t padded = residue + axis.pad_before;
  StridePhase phase = {
      CeilDiv(axis.input - residue, axis.stride), 0, 0, -period, 0, axis.dilation / common};
  const int64_t lowest =
      padded / common % period * ModularInverse(phase.source_step, period) % period;
  if (padded % common != 0 || lowest >= axis.filter) return phase;
  phase.taps = CeilDiv(axis.filter - lowest, period);
  phase.first_tap = lowest + (phase.taps - 1) * period;
  phase.first_source = (residue - axis.Source(0, phase.first_tap)) / axis.stride;
  return phase;
}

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
