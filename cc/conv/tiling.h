// Cuts a phase into boxes of pixels, and deals the boxes into batches that each make a cache-sized
// piece of work. A large image gives many boxes; small images and lattices go several to a batch.
#ifndef TFOPS_CC_CONV_TILING_H_
#define TFOPS_CC_CONV_TILING_H_

#include <cstdint>
#include <vector>

#include "cc/base/integer.h"
#include "cc/conv/phase.h"

namespace tfops::conv {

// Pixels first + index * step of one image. Those outside the image are padding.
struct Window {
  int64_t image;
  Point first;
  Point step;
  Point size;
};

struct Box {
  Window source;  // Enough for the target rounded up to whole granules.
  Window target;  // Never outside the image.
};

class Tiling {
 public:
  // A batch has about `pixels` targets, and boxes start at multiples of `granule`.
  Tiling(const Phase& phase, int64_t images, int64_t pixels, const Point& granule);

  const Phase& phase() const { return phase_; }
  int64_t batches() const { return CeilDiv(boxes_, batch_boxes_); }
  std::vector<Box> Batch(int64_t index) const;  // No box is empty, but a batch may be.

  // Upper bounds, in whole granules.
  int64_t batch_pixels() const { return batch_boxes_ * Volume(box_size_); }
  Point source_size() const { return phase_.SourceSize(box_size_); }
  int64_t source_pixels() const;  // Of a batch.

 private:
  Box BoxAt(int64_t index) const;

  Phase phase_;
  Point granule_;
  Point box_size_;
  Point cuts_;  // Boxes along each axis of a lattice.
  int64_t boxes_;
  int64_t batch_boxes_;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_TILING_H_
