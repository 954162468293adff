// Cuts a shape into blocks of neighbouring points, each small enough for its broadcast values to
// stay in the level 1 cache, and finds a block in a tensor that is broadcast or reduced along some
// axes.
#ifndef TFOPS_CC_POINTWISE_BLOCKS_H_
#define TFOPS_CC_POINTWISE_BLOCKS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cc/base/integer.h"
#include "cc/base/shape.h"

namespace tfops::pointwise {

// A block is some slices along one axis, the cut axis, with all of the axes after it.
class Blocks {
 public:
  // `shape` has elements, and each of `tensors` broadcasts to it. They are then named by index.
  Blocks(const Shape& shape, const std::vector<const Shape*>& tensors);

  int64_t count() const { return count_; }
  int64_t most_points() const { return slices_ * slice_points_; }

  // Calls visit(points, count, offsets) for `count` blocks at a time, where `points` are the first
  // block's. That is one block or, if `together`, all neighbours along the cut axis that have the
  // same size. For each tensor, `offsets` gets the place of the first point's element.
  template <typename Visit>
  void Walk(Range blocks, bool together, int64_t* offsets, Visit visit) const {
    const size_t tensors = strides_.size() / sizes_.size();
    const int64_t full_cuts = together ? sizes_[cut_] / slices_ : 0;
    for (int64_t block = blocks.begin; block < blocks.end;) {
      for (size_t tensor = 0; tensor < tensors; ++tensor) offsets[tensor] = Offset(tensor, block);
      const int64_t row = block / cuts_ * sizes_[cut_];
      for (int64_t cut = block % cuts_; cut < cuts_ && block < blocks.end;) {
        const Range slices = PartOf(sizes_[cut_], slices_, cut);
        const int64_t count = std::clamp<int64_t>(full_cuts - cut, 1, blocks.end - block);
        visit(Range{(row + slices.begin) * slice_points_, (row + slices.end) * slice_points_},
              count, offsets);
        for (size_t tensor = 0; tensor < tensors; ++tensor) {
          offsets[tensor] += count * slices_ * StridesOf(tensor)[cut_];
        }
        cut += count;
        block += count;
      }
    }
  }

  // Whether blocks that differ only along the cut axis have the same elements of the tensor.
  bool Repeats(size_t tensor) const { return StridesOf(tensor)[cut_] == 0; }

  // How many blocks in a row belong to elements of the tensor that no other block does.
  int64_t BlocksPerPart(size_t tensor) const;

  // Whether each point of a block has an element of its own, next to the last.
  bool IsDense(size_t tensor) const;

  // Calls visit(point, offset, count, repeats) for each run of a block that has `points`. From
  // `point` on, `count` points have the elements from `offset` on or, if `repeats`, all that one.
  template <typename Visit>
  void ForEachRun(size_t tensor, int64_t points, Visit visit) const {
    VisitRuns(StridesOf(tensor), cut_, points / slice_points_, slice_points_, 0, 0, visit);
  }

 private:
  int64_t Offset(size_t tensor, int64_t block) const;
  const int64_t* StridesOf(size_t tensor) const { return &strides_[tensor * sizes_.size()]; }

  template <typename Visit>
  void VisitRuns(const int64_t* strides, size_t axis, int64_t slices, int64_t slice_points,
                 int64_t point, int64_t offset, Visit& visit) const {
    if (axis + 1 == sizes_.size()) return visit(point, offset, slices, strides[axis] == 0);
    const int64_t inner_slices = sizes_[axis + 1];
    const int64_t inner_points = slice_points / inner_slices;
    for (int64_t i = 0; i < slices; ++i) {
      VisitRuns(strides, axis + 1, inner_slices, inner_points, point + i * slice_points,
                offset + i * strides[axis], visit);
    }
  }

  Shape sizes_;                   // With axes merged where every tensor allows it.
  std::vector<int64_t> strides_;  // For each tensor and axis. It is 0 where the tensor has size 1.
  size_t cut_;
  int64_t slice_points_ = 1;
  int64_t slices_;  // In each block but the last along the cut axis.
  int64_t cuts_;    // The blocks along that axis.
  int64_t count_;
};

}  // namespace tfops::pointwise

#endif  // TFOPS_CC_POINTWISE_BLOCKS_H_
