// Brings regions of a batch of images into scratch memory and back. A staged patch is channels-last
// and in the type of arithmetic, so no kernel knows of layouts or half types.
#ifndef TFOPS_CC_CONV_CPU_DRIVER_STAGING_H_
#define TFOPS_CC_CONV_CPU_DRIVER_STAGING_H_

#include <algorithm>
#include <cstdint>

#include "cc/base/integer.h"
#include "cc/conv/cpu/driver/bundles.h"
#include "cc/conv/cpu/driver/converter.h"

namespace tfops::conv {

// Kernels may read, but never use, up to a vector past the last staged channel.
inline constexpr int64_t kStagingSlack = 16;

inline int64_t Dot(const Point& a, const Point& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

// Which of `count` positions, `step` apart from `first` on, fall on an axis of `size`.
inline Range StepsInside(int64_t first, int64_t step, int64_t count, int64_t size) {
  const auto before = [&](int64_t position) {
    return std::min(CeilDiv(std::max<int64_t>(position - first, 0), step), count);
  };
  return {before(0), before(size)};
}

// A box of pixels, each with contiguous channels.
template <typename T>
struct Patch {
  T* data;
  Point size;
  Point pitch;

  T* At(const Point& pixel) const { return data + Dot(pixel, pitch); }
};

inline Point DensePitch(const Point& size, int64_t pixel_pitch) {
  return {size[1] * size[2] * pixel_pitch, size[2] * pixel_pitch, pixel_pitch};
}

// Room for `count` elements that keeps vectors aligned, and that is not an even number of cache
// lines: a column of rows with such a pitch would crowd into a few cache sets.
template <typename T>
int64_t PaddedPitch(int64_t count) {
  constexpr int64_t kLine = kCacheLineBytes / kSizeOf<T>;
  if (count <= kLine / 2) return count;
  const int64_t lines = CeilDiv(count, kLine);
  return (lines > 2 ? lines | 1 : lines) * kLine;
}

// How an algorithm takes its sources.
enum class Staging : uint8_t {
  // Copied, with the padding written out, and with one pitch for all the boxes of a task.
  kPadded,
  // The same, with no gap between pixels.
  kDense,
  // As kPadded, but the sources of a phase of one tap may be the tensor's own memory, and so may an
  // output gradient.
  kPaddedUnlessPointwise,
  // Without the padding, in the tensor's own memory where that can serve.
  kClipped,
};

template <typename T>
int64_t PixelPitch(Staging staging, int64_t channels) {
  return staging == Staging::kDense ? channels : PaddedPitch<T>(channels);
}

// The geometry of the problem's input or output tensor.
template <typename T>
class Images {
 public:
  static Images Inputs(const Problem& problem, simd::Isa isa);
  static Images Outputs(const Problem& problem, simd::Isa isa);

  // The same, behind a port. Each `tensor` below then points to the Port.
  Images Ported() const;

  // Whether a region without padding is a patch as it stands.
  bool native() const { return native_; }

  // Whether the region's pixels follow each other in the tensor, so closely that a walk down one
  // channel does not crowd into a few cache sets.
  bool IsCompactRun(const Region& region) const;

  // Removes a region's padding, and returns how much there was before it.
  Point Clip(Region& region) const;

  // The region as a patch: in place if `may_alias` and the tensor allows it, or else copied to
  // `room`, which then moves on past it.
  Patch<const T> Fetch(const void* tensor, const Region& region, Range channels, bool may_alias,
                       Patch<T>& room) const;

  template <typename Element>
  Patch<Element> InPlace(Element* tensor, const Region& region, Range channels) const {
    Patch<Element> patch{tensor + Offset(region, {}, channels.begin), region.size, {}};
    for (int i = 0; i < kAxes; ++i) patch.pitch[i] = Stride(region, i);
    return patch;
  }

  // Whether the share of nonzero values is below `density`, going by a sample that the shape fixes.
  bool IsSparse(const void* tensor, double density) const;

  void Anticipate(const void* tensor, Region region, Range channels, Lookahead& lookahead) const;
  void Write(const Patch<T>& from, void* tensor, const Region& region, Range channels) const;

 private:
  Images(const Problem& problem, const Point& size, int64_t channels, simd::Isa isa);

  void Read(const void* tensor, const Region& region, Range channels, const Patch<T>& to) const;
  void ClearPadding(const Region& region, const Patch<T>& to) const;

  bool Contains(const Region& region) const;
  // The indices of the region along `axis` that fall inside the image.
  Range Inside(const Region& region, int axis) const;
  int64_t Offset(const Region& region, const Point& index, int64_t channel) const;
  int64_t Stride(const Region& region, int axis) const;

  // Calls visit(matrix in the tensor, its place in the patch, its pitch there) for the region less
  // its padding.
  template <typename Visit>
  void ForEachRow(const Region& region, Range channels, const Patch<T>& patch, Visit visit) const;

  Converter<T> converter_;
  bool native_;
  bool ported_ = false;
  Point size_;
  Point strides_;
  int64_t channels_;
  int64_t image_stride_;
  int64_t elements_;
  int64_t channel_stride_;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_STAGING_H_
