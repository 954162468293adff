// Cuts a phase into boxes of pixels, and deals the boxes into bundles that each make a cache-sized
// amount of work. A large image gives many boxes; small images and lattices go several to a bundle.
#ifndef TFOPS_CC_CONV_CPU_DRIVER_BUNDLES_H_
#define TFOPS_CC_CONV_CPU_DRIVER_BUNDLES_H_

#include <cstdint>

#include "cc/base/integer.h"
#include "cc/conv/phase.h"

namespace tfops::conv {

// Pixels first + index * step of one image. Those outside the image are padding.
struct Region {
  int64_t image;
  Point first;
  Point step;
  Point size;
};

struct Box {
  Region source;  // Enough for the target rounded up to whole granules.
  Region target;  // Never outside the image.

  // Later lattices and phases can be one pixel shorter, which may leave their last box empty.
  bool empty() const { return Volume(target.size) == 0; }
};

class Bundles {
 public:
  // A bundle has about `pixels` targets, and boxes start at multiples of `granule`.
  Bundles(const Phase& phase, int64_t images, int64_t pixels, const Point& granule);

  // The same cuts through another phase, which has as many lattices and no more targets.
  Bundles Through(const Phase& phase) const;

  const Phase& phase() const { return phase_; }
  int64_t count() const { return CeilDiv(boxes_, bundle_boxes_); }
  Range BoxesOf(int64_t bundle) const { return PartOf(boxes_, bundle_boxes_, bundle); }
  Box BoxAt(int64_t index) const;

  // Upper bounds, in whole granules: for a box,
  Point source_size() const { return phase_.SourceSize(box_size_); }
  // and for a bundle.
  int64_t boxes() const { return bundle_boxes_; }
  int64_t target_pixels() const { return bundle_boxes_ * Volume(box_size_); }
  int64_t source_pixels() const;

 private:
  Phase phase_;
  Point granule_;
  Point box_size_;
  Point cuts_;  // Boxes along each axis of a lattice.
  int64_t boxes_;
  int64_t bundle_boxes_;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_BUNDLES_H_
