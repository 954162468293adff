// Builds the row pointers and offset tables through which the products read a task's patches.
#ifndef TFOPS_CC_CONV_CPU_GEMM_INDIRECTION_H_
#define TFOPS_CC_CONV_CPU_GEMM_INDIRECTION_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "cc/conv/cpu/driver/block.h"
#include "cc/conv/cpu/gemm/gemm_kernel.h"

namespace tfops::conv {

// Calls visit(first source pixel read, target pixel) for each target of the box, row by row.
template <typename T, typename Visit>
void ForEachTarget(const Phase& phase, const BoxPatch<T>& box, Visit visit) {
  Point step;
  for (int i = 0; i < kAxes; ++i) step[i] = phase.axes[i].stride * box.source.pitch[i];
  const Patch<T> targets = box.target;  // A copy, which the visitor's stores cannot alias.
  ForEachPoint({targets.size[0], targets.size[1], 1}, [&](const Point& row) {
    const T* source = box.source.data + Dot(row, step);
    T* target = targets.At(row);
    for (int64_t i = 0; i < targets.size[2]; ++i)
      visit(source + i * step[2], target + i * targets.pitch[2]);
  });
}

// The same for the first target of each row.
template <typename T, typename Visit>
void ForEachRow(const Phase& phase, BoxPatch<T> box, Visit visit) {
  box.target.size[2] = 1;
  ForEachTarget(phase, box, visit);
}

// Calls visit(offset) for each (tap, channel) of a window, in the filter's order.
template <typename Visit>
void ForEachTerm(const Phase& phase, const Point& pitch, int64_t channels, int64_t channel_pitch,
                 Visit visit) {
  ForEachPoint(phase.taps(), [&](const Point& tap) {
    const int64_t offset = Dot(tap, pitch);
    for (int64_t channel = 0; channel < channels; ++channel) {
      visit(offset + channel * channel_pitch);
    }
  });
}

// The offsets of one slice of a sum, in as few stretches as it takes.
class Slice {
 public:
  explicit Slice(int64_t step) : step_(step) {}

  int64_t depth() const { return depth_; }

  // Up to kSliceDepth offsets in all.
  void Append(int64_t first, int64_t count) {
    // A burst of prefetches for every 32 steps keeps up with the narrowest tile's use of A.
    constexpr int64_t kLongest = 32;
    depth_ += count;
    while (count > 0) {
      if (size_ == 0 || first != next_ || stretches_[size_ - 1].count == kLongest) {
        stretches_[size_++] = {static_cast<int32_t>(first), 0};
      }
      const int64_t taken = std::min(count, kLongest - stretches_[size_ - 1].count);
      stretches_[size_ - 1].count += static_cast<int32_t>(taken);
      next_ = first += taken * step_;
      count -= taken;
    }
  }

  void Clear() { size_ = depth_ = 0; }

  template <typename T>
  void AttachTo(Gemm<T>& gemm) const {
    gemm.stretches = stretches_.data();
    gemm.stretch_count = size_;
    gemm.a_step = step_;
  }

 private:
  int64_t step_;
  int64_t size_ = 0;
  int64_t depth_ = 0;
  int64_t next_ = 0;  // The offset that would continue the last stretch.
  std::array<Stretch, kSliceDepth> stretches_;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_INDIRECTION_H_
