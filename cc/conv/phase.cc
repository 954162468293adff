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

// The first zone of the phase's targets from `begin` on, among `sources` real ones.
AxisPhase ZoneFrom(AxisPhase phase, int64_t begin, int64_t sources) {
  const int64_t stride = phase.source.shift;
  const int64_t dilation = phase.source.step;
  const int64_t first = phase.source.first + begin * stride;
  const auto taps_before = [&](int64_t source) {
    return std::min(CeilDiv(std::max<int64_t>(source - first, 0), dilation), phase.taps);
  };
  Range taps = {taps_before(0), taps_before(sources)};

  // The zone ends where another tap enters the image, or its last one leaves.
  phase.targets -= begin;
  const auto end_where = [&](int64_t tap, int64_t source) {
    phase.targets = std::min(phase.targets, CeilDiv(source - first - tap * dilation, stride));
  };
  if (taps.begin > 0) end_where(taps.begin - 1, 0);
  if (taps.size() > 0) end_where(taps.end - 1, sources);

  // Targets that meet only padding keep a tap, so that they still get their epilogue.
  if (taps.size() == 0) taps = {0, std::min<int64_t>(phase.taps, 1)};
  phase.taps = taps.size();
  phase.first_tap += taps.begin * phase.tap_step;
  phase.source.first = first + taps.begin * dilation;
  phase.target.first += begin * phase.target.shift;
  return SplitIntoLattices(phase, stride, dilation);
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

std::optional<std::vector<Phase>> MakeZones(const Problem& problem, Pass pass, int64_t most) {
  if (CountPhases(problem, pass) > most) return std::nullopt;
  const Point sources = problem.Each(pass == Pass::kInputGradient ? &Axis::output : &Axis::input);
  std::vector<Phase> zones = MakePhases(problem, pass);
  for (int i = 0; i < kAxes; ++i) {
    for (const Phase& whole : std::exchange(zones, {})) {
      for (int64_t begin = 0; begin < whole.axes[i].targets;
           begin += zones.back().axes[i].targets) {
        if (static_cast<int64_t>(zones.size()) == most) return std::nullopt;
        zones.emplace_back(whole).axes[i] = ZoneFrom(whole.axes[i], begin, sources[i]);
      }
    }
  }
  return zones;
}

}  // namespace tfops::conv
