// Builds the row pointers and offset tables through which the products read a task's patches.
#ifndef TFOPS_CC_CONV_CPU_GEMM_INDIRECTION_H_
#define TFOPS_CC_CONV_CPU_GEMM_INDIRECTION_H_

#include <array>
#include <cstdint>
#include <cstring>

#include "cc/conv/cpu/driver/block.h"
#include "cc/conv/cpu/gemm/gemm_kernel.h"

namespace tfops::conv {

// Calls visit(first source pixel read, target pixel) for the first target of each row of the box.
template <typename T, typename Visit>
void ForEachRow(const Phase& phase, const BoxPatch<T>& box, Visit visit) {
  for (int64_t d = 0; d < box.target.size[0]; ++d) {
    for (int64_t h = 0; h < box.target.size[1]; ++h) {
      visit(box.source.At({d * phase.axes[0].stride, h * phase.axes[1].stride, 0}),
            box.target.At({d, h, 0}));
    }
  }
}

// The same for every target.
template <typename T, typename Visit>
void ForEachTarget(const Phase& phase, const BoxPatch<T>& box, Visit visit) {
  const int64_t width = box.target.size[2];
  const int64_t source_step = phase.axes[2].stride * box.source.pitch[2];
  const int64_t target_step = box.target.pitch[2];
  ForEachRow(phase, box, [&](const auto* source, T* target) {
    for (int64_t i = 0; i < width; ++i) visit(source + i * source_step, target + i * target_step);
  });
}

// Appends `count` pointers, `step` apart, to a table. Returns its new end.
template <typename T>
T** AppendPointers(T** table, T* first, int64_t step, int64_t count) {
  // Two to a store, since a first layer's sums are so short that its tables take 5% of its time.
  using Pair [[gnu::vector_size(2 * sizeof(T*))]] = uintptr_t;
  const auto address = reinterpret_cast<uintptr_t>(first);
  const uintptr_t bytes = step * sizeof(T);
  Pair pair = {address, address + bytes};
#pragma GCC unroll 4
  for (int64_t i = 0; i + 1 < count; i += 2, pair += 2 * bytes) {
    std::memcpy(static_cast<void*>(table + i), &pair, sizeof(pair));
  }
  if (count % 2 != 0) table[count - 1] = first + (count - 1) * step;
  return table + count;
}

// Lists the first source pixel that each target of the boxes reads, and the target. Returns how
// many.
template <typename T>
int64_t ListPixels(const Phase& phase, BoxPatches<T> boxes, const T** sources, T** targets) {
  T** const first = targets;
  for (const BoxPatch<T>& box : boxes) {
    const int64_t width = box.target.size[2];
    ForEachRow(phase, box, [&](const T* source, T* target) {
      sources = AppendPointers(sources, source, phase.axes[2].stride * box.source.pitch[2], width);
      targets = AppendPointers(targets, target, box.target.pitch[2], width);
    });
  }
  return targets - first;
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

  // There is room for kSliceDepth stretches.
  void Append(int64_t first, int64_t count) {
    if (size_ == 0 || first != next_) stretches_[size_++] = {static_cast<int32_t>(first), 0};
    stretches_[size_ - 1].count += static_cast<int32_t>(count);
    depth_ += count;
    next_ = first + count * step_;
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
