// Puts a pixel's groups side by side, in one plane for each channel of a group.
#ifndef TFOPS_CC_CONV_CPU_DEPTHWISE_PLANES_H_
#define TFOPS_CC_CONV_CPU_DEPTHWISE_PLANES_H_

#include <algorithm>
#include <cstdint>

#include "cc/conv/cpu/driver/block.h"
#include "cc/layout/transpose.h"

namespace tfops::conv {

// Deals `count` runs of `planes` values into that many planes, and back.
template <typename T>
class Planes {
 public:
  explicit Planes(simd::Isa isa) : transpose_(layout::TransposeFor(isa, kSizeOf<T>)) {}

  void Split(const T* from, int64_t count, int64_t planes, T* to, int64_t pitch) const {
    transpose_(from, planes, to, pitch, count, planes);
  }
  void Merge(const T* from, int64_t pitch, int64_t count, int64_t planes, T* to) const {
    if (planes == 1) return void(std::copy_n(from, count, to));
    transpose_(from, pitch, to, planes, planes, count);
  }

  // Splits a task's dense sources, and points the boxes at their sources in the first plane.
  template <typename Target>
  void SplitSources(BoxPatches<Target> boxes, int64_t groups, int64_t planes, T* to,
                    int64_t pitch) const {
    if (planes == 1) return;
    const T* first = boxes[0].source.data;
    for (BoxPatch<Target>& box : boxes) {
      const Patch<const T> from = box.source;
      T* data = to + (from.data - first) / planes;
      box.source.data = data;
      for (int64_t& step : box.source.pitch) step /= planes;
      ForEachPoint({from.size[0], from.size[1], 1}, [&](const Point& row) {
        Split(from.At(row), from.size[2] * groups, planes, data + Dot(row, box.source.pitch),
              pitch);
      });
    }
  }

 private:
  layout::TransposeFunction transpose_;
};

template <typename T>
int64_t PlanePitch(int64_t pixels, int64_t groups) {
  return PaddedPitch<T>(pixels * groups + kStagingSlack);
}

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DEPTHWISE_PLANES_H_
