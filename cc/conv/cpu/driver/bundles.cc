#include "cc/conv/cpu/driver/bundles.h"

#include <algorithm>

namespace tfops::conv {
namespace {

// Whole rows where they fit, since they are contiguous. A box is also tall enough that the rows it
// shares with the next add at most half to what is staged, unless that leaves rows too short for
// the kernels' tiles.
Point ChooseBox(const Phase& phase, int64_t pixels, const Point& granule) {
  constexpr int64_t kShortestRow = 28;
  const Point lattice = phase.LatticeSize();
  const int64_t shared_rows = CeilDiv(phase.axes[1].taps, phase.axes[1].stride) - 1;
  const int64_t wanted_rows =
      std::min(2 * shared_rows, pixels / std::max(kShortestRow, 4 * granule[2]));
  const int64_t least_rows = std::min(std::max(wanted_rows, granule[1]), lattice[1]);
  Point box;
  box[2] = EvenPart(lattice[2], pixels / least_rows, granule[2]);
  box[1] = EvenPart(lattice[1], pixels / box[2], granule[1]);
  box[0] = EvenPart(lattice[0], pixels / (box[1] * box[2]), granule[0]);
  return box;
}

Point WholeGranules(const Point& size, const Point& granule) {
  Point rounded;
  for (int i = 0; i < kAxes; ++i) rounded[i] = RoundUp(size[i], granule[i]);
  return rounded;
}

}  // namespace

Bundles::Bundles(const Phase& phase, int64_t images, int64_t pixels, const Point& granule)
    : phase_(phase), granule_(granule), box_size_(ChooseBox(phase, pixels, granule)) {
  const Point lattice = phase.LatticeSize();
  for (int i = 0; i < kAxes; ++i) cuts_[i] = CeilDiv(lattice[i], box_size_[i]);
  boxes_ = images * Volume(phase.Each(&AxisPhase::lattices)) * Volume(cuts_);
  bundle_boxes_ = EvenPart(boxes_, pixels / Volume(box_size_));
}

// Huge strides over huge padding could overflow. The cap is far past what any plan accepts.
int64_t Bundles::source_pixels() const {
  auto pixels = static_cast<double>(bundle_boxes_);
  for (const int64_t size : source_size()) pixels *= static_cast<double>(size);
  return static_cast<int64_t>(std::min(pixels, 0x1p30));
}

Bundles Bundles::Through(const Phase& phase) const {
  Bundles other = *this;
  other.phase_ = phase;
  return other;
}

Box Bundles::BoxAt(int64_t index) const {
  Box box;
  for (int i = kAxes - 1; i >= 0; --i) {
    const AxisPhase& axis = phase_.axes[i];
    const int64_t lattice = TakeDigit(index, axis.lattices);
    const int64_t begin = TakeDigit(index, cuts_[i]) * box_size_[i];
    const int64_t length = CeilDiv(axis.targets - lattice, axis.lattices);
    box.target.size[i] = std::min(box_size_[i], length - begin);
    box.target.first[i] = axis.target.At(lattice, begin);
    box.target.step[i] = axis.target.step;
    box.source.first[i] = axis.source.At(lattice, begin * axis.stride);
    box.source.step[i] = axis.source.step;
  }
  box.source.size = phase_.SourceSize(WholeGranules(box.target.size, granule_));
  box.source.image = box.target.image = index;
  return box;
}

}  // namespace tfops::conv
