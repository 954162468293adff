// Reduces every pass to one primitive, so that no algorithm need know of dilation or of transposed
// strides. Along each axis the primitive is a dense correlation:
//
//   target[j] = sum over t of source[j * stride + t] * filter[t]
//
// where target and source are evenly spaced subsets of the real tensors.
//
// - A strided input gradient has one *phase* for each position modulo the stride. Each uses its own
//   subset of the taps, so no zero is ever multiplied. The other passes have a single phase.
// - A dilated phase falls apart into interleaved *lattices*, on each of which the filter is dense.
#ifndef TFOPS_CC_CONV_PHASE_H_
#define TFOPS_CC_CONV_PHASE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "cc/conv/problem.h"

namespace tfops::conv {

// Along one axis, the gradient of the inputs residue, residue + stride, and so on. The j-th of them
// sums, over t below `taps`, output gradient first_source + j + t * source_step times filter tap
// first_tap + t * tap_step. The GPU's kernels take their phases from here too.
struct StridePhase {
  int64_t targets;
  int64_t taps;  // May be 0: then the targets are zero.
  int64_t first_tap;
  int64_t tap_step;  // Negative: later sources meet earlier taps.
  int64_t first_source;
  int64_t source_step;
};

StridePhase MakeStridePhase(const Axis& axis, int64_t residue);

// Where the lattices lie in a tensor.
struct Placement {
  int64_t first = 0;
  int64_t shift = 0;  // From one lattice to the next.
  int64_t step = 1;   // Within a lattice.

  int64_t At(int64_t lattice, int64_t index) const {
    return first + lattice * shift + index * step;
  }
};

struct AxisPhase {
  int64_t targets = 1;  // Over all lattices, which take turns.
  int64_t lattices = 1;
  int64_t stride = 1;
  int64_t taps = 1;  // May be 0: then the targets are zero.
  int64_t first_tap = 0;
  int64_t tap_step = 1;
  Placement source;
  Placement target;
};

struct Phase {
  std::array<AxisPhase, kAxes> axes;

  Point Each(int64_t AxisPhase::* field) const {
    return {axes[0].*field, axes[1].*field, axes[2].*field};
  }
  Point taps() const { return Each(&AxisPhase::taps); }
  // Where the stride is longer than the filter, some phases have none, and only write zeros.
  bool HasTaps() const { return Volume(taps()) > 0; }

  // The size of the largest lattice.
  Point LatticeSize() const;

  // How much source a box of targets reads.
  Point SourceSize(const Point& targets) const;

  // The filter's row-major tap number for the phase's tap number `index`.
  int64_t FilterTap(const Problem& problem, int64_t index) const;
};

// The filter gradient reads the forward pass's phase: its sources are inputs and its targets are
// output gradients. The problem must not be empty.
int64_t CountPhases(const Problem& problem, Pass pass);
std::vector<Phase> MakePhases(const Problem& problem, Pass pass);

// The phases, cut into *zones*: phases whose targets all have the same taps inside the image, and
// which keep only those taps. Nothing if there would be more than `most`.
std::optional<std::vector<Phase>> MakeZones(const Problem& problem, Pass pass, int64_t most);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_PHASE_H_
