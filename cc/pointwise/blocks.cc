#include "cc/pointwise/blocks.h"

#include <algorithm>
#include <numeric>

#include "cc/pointwise/kernels.h"

namespace tfops::pointwise {
namespace {

// The factors and the partial sums of a normalization's gradient then take half of a 32 KiB cache.
constexpr int64_t kBlockPoints = 512;
// A last axis up to this size stays whole even so, since then what varies only with the channel is
// the same in every block, and is computed once.
constexpr int64_t kMostChannels = 4096;

// Shapes are aligned at their last axes.
bool Varies(const Shape& tensor, size_t rank, size_t axis) {
  return axis + tensor.size() >= rank && tensor[axis + tensor.size() - rank] != 1;
}

}  // namespace

Blocks::Blocks(const Shape& shape, const std::vector<const Shape*>& tensors) {
  const size_t rank = shape.size();
  std::vector<size_t> origins;  // For each merged axis, one of those that it is made of.
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 1) continue;
    const auto merges = [&](const Shape* tensor) {
      return Varies(*tensor, rank, axis) == Varies(*tensor, rank, origins.back());
    };
    if (!origins.empty() && std::all_of(tensors.begin(), tensors.end(), merges)) {
      sizes_.back() *= shape[axis];
    } else {
      origins.push_back(axis);
      sizes_.push_back(shape[axis]);
    }
  }
  if (sizes_.empty()) sizes_ = {1};

  strides_.resize(tensors.size() * sizes_.size());
  for (size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    int64_t stride = 1;
    for (size_t axis = sizes_.size(); axis-- > 0;) {
      if (!origins.empty() && !Varies(*tensors[tensor], rank, origins[axis])) continue;
      strides_[tensor * sizes_.size() + axis] = stride;
      stride *= sizes_[axis];
    }
  }

  cut_ = sizes_.size() - 1;
  for (int64_t limit = kMostChannels; cut_ > 0 && slice_points_ * sizes_[cut_] <= limit;
       limit = kBlockPoints) {
    slice_points_ *= sizes_[cut_--];
  }
  // A block is whole waves, unless that would make it much too large.
  int64_t unit = kWavePoints / std::gcd(kWavePoints, slice_points_);
  if (unit * slice_points_ > 2 * kBlockPoints) unit = 1;
  slices_ = std::min(EvenPart(sizes_[cut_], kBlockPoints / slice_points_, unit), sizes_[cut_]);
  cuts_ = CeilDiv(sizes_[cut_], slices_);
  count_ = cuts_ * ElementsIn(sizes_, 0, cut_);
}

int64_t Blocks::Offset(size_t tensor, int64_t block) const {
  const int64_t* strides = StridesOf(tensor);
  int64_t offset = TakeDigit(block, cuts_) * slices_ * strides[cut_];
  for (size_t axis = cut_; axis-- > 0;) offset += TakeDigit(block, sizes_[axis]) * strides[axis];
  return offset;
}

int64_t Blocks::BlocksPerPart(size_t tensor) const {
  if (StridesOf(tensor)[0] == 0) return count_;
  return cut_ == 0 ? 1 : count_ / sizes_[0];
}

bool Blocks::IsDense(size_t tensor) const {
  const int64_t* strides = StridesOf(tensor);
  return std::all_of(strides + cut_ + (slices_ == 1 ? 1 : 0), strides + sizes_.size(),
                     [](int64_t stride) { return stride != 0; });
}

}  // namespace tfops::pointwise
