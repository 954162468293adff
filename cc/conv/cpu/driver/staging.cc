#include "cc/conv/cpu/driver/staging.h"

#include <algorithm>
#include <random>
#include <type_traits>
#include <utility>

#include "cc/conv/cpu/port.h"

namespace tfops::conv {
namespace {

// Each channels-first plane is a stream of its own, and hardware prefetchers follow only so many.
constexpr int64_t kPlanesAtOnce = 16;
// At worst such pixels are 1 KiB apart, and a column of them still spreads over L2.
constexpr int64_t kCompactChannels = 256;
constexpr int64_t kShortRowBytes = 512;

template <typename T>
void MoveThrough(const void* port, const Strided& part, T* staged, int64_t pitch) {
  if constexpr (std::is_same_v<T, float>) static_cast<const Port*>(port)->Move(part, staged, pitch);
}

}  // namespace

template <typename T>
Images<T>::Images(const Problem& problem, const Point& size, int64_t channels, simd::Isa isa)
    : converter_(problem.dtype, isa),
      size_(size),
      channels_(channels),
      image_stride_(Volume(size) * channels),
      elements_(problem.batch * image_stride_) {
  const bool channels_last = problem.layout == Layout::kChannelsLast || channels == 1;
  native_ = channels_last && problem.dtype == kDTypeOf<T>;
  strides_ = DensePitch(size, channels_last ? channels : 1);
  channel_stride_ = channels_last ? 1 : Volume(size);
}

template <typename T>
Images<T> Images<T>::Inputs(const Problem& problem, simd::Isa isa) {
  return {problem, problem.Each(&Axis::input), problem.input_channels(), isa};
}

template <typename T>
Images<T> Images<T>::Outputs(const Problem& problem, simd::Isa isa) {
  return {problem, problem.Each(&Axis::output), problem.output_channels(), isa};
}

template <typename T>
Images<T> Images<T>::Ported() const {
  Images ported = *this;
  ported.native_ = false;
  ported.ported_ = true;
  return ported;
}

template <typename T>
Range Images<T>::Inside(const Region& region, int axis) const {
  return StepsInside(region.first[axis], region.step[axis], region.size[axis], size_[axis]);
}

template <typename T>
bool Images<T>::Contains(const Region& region) const {
  for (int i = 0; i < kAxes; ++i) {
    if (Inside(region, i).size() != region.size[i]) return false;
  }
  return true;
}

template <typename T>
bool Images<T>::IsCompactRun(const Region& region) const {
  const Point last = {region.size[0] - 1, region.size[1] - 1, region.size[2] - 1};
  return strides_[2] <= kCompactChannels && Contains(region) && region.step[2] == 1 &&
         Offset(region, last, 0) - Offset(region, {}, 0) == (Volume(region.size) - 1) * strides_[2];
}

template <typename T>
Point Images<T>::Clip(Region& region) const {
  Point margin;
  for (int i = 0; i < kAxes; ++i) {
    const Range inside = Inside(region, i);
    margin[i] = inside.begin;
    region.first[i] += inside.begin * region.step[i];
    region.size[i] = inside.size();
  }
  if (Volume(region.size) == 0) region.size = {};
  return margin;
}

template <typename T>
Patch<const T> Images<T>::Fetch(const void* tensor, const Region& region, Range channels,
                                bool may_alias, Patch<T>& room) const {
  if (may_alias && native_ && Volume(region.size) > 0 && Contains(region)) {
    // Only at the tensor's very end can the last vector of channels reach past it.
    const Point last = {region.size[0] - 1, region.size[1] - 1, region.size[2] - 1};
    if (Offset(region, last, channels.begin) + RoundUp(channels.size(), kStagingSlack) <=
        elements_) {
      return InPlace(static_cast<const T*>(tensor), region, channels);
    }
  }
  Read(tensor, region, channels, room);
  const Patch<const T> patch = {room.data, region.size, room.pitch};
  room.data += region.size[0] * room.pitch[0];
  return patch;
}

template <typename T>
bool Images<T>::IsSparse(const void* tensor, double density) const {
  // These take a few microseconds, and typically miss the share by 0.04.
  constexpr int kRuns = 16;
  constexpr int64_t kRunChannels = 16;
  if (density <= 0) return false;
  const int64_t run = std::min(kRunChannels, channels_);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): runs must repeat.
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  int64_t zeros = 0;
  for (int i = 0; i < kRuns; ++i) {
    if (i == 2 && zeros == 0) return false;  // Most tensors that get here have no zeros at all.
    const Region pixel = {below(elements_ / image_stride_),
                          {below(size_[0]), below(size_[1]), below(size_[2])},
                          {1, 1, 1},
                          {1, 1, 1}};
    const int64_t first = below(channels_ / run) * run;
    T values[kRunChannels + kStagingSlack];
    Read(tensor, pixel, {first, first + run}, {values, pixel.size, {run, run, run}});
    zeros += std::count(values, values + run, T{0});
  }
  return 1 - static_cast<double>(zeros) / static_cast<double>(kRuns * run) < density;
}

template <typename T>
int64_t Images<T>::Offset(const Region& region, const Point& index, int64_t channel) const {
  int64_t offset = region.image * image_stride_ + channel * channel_stride_;
  for (int i = 0; i < kAxes; ++i) {
    offset += (region.first[i] + index[i] * region.step[i]) * strides_[i];
  }
  return offset;
}

// A step past the image's size is never taken, and could overflow.
template <typename T>
int64_t Images<T>::Stride(const Region& region, int axis) const {
  return std::min(region.step[axis], size_[axis]) * strides_[axis];
}

template <typename T>
template <typename Visit>
void Images<T>::ForEachRow(const Region& region, Range channels, const Patch<T>& patch,
                           Visit visit) const {
  const Range planes = Inside(region, 0);
  Range rows = Inside(region, 1);
  const Range columns = Inside(region, 2);
  if (rows.size() == 0 || columns.size() == 0) return;
  // Where pixels follow each other without a gap, here and in the patch, a plane is one matrix.
  if (channel_stride_ == 1 && Stride(region, 2) == channels.size() &&
      patch.pitch[2] == channels.size()) {
    for (int64_t d = planes.begin; d < planes.end; ++d) {
      const Point first = {d, rows.begin, columns.begin};
      visit({Offset(region, first, channels.begin), rows.size(), Stride(region, 1),
             columns.size() * channels.size(), 1},
            patch.At(first), patch.pitch[1]);
    }
    return;
  }
  // Rows that run on into each other, here and in the patch, are one.
  int64_t run = columns.size();
  if (run * Stride(region, 2) == Stride(region, 1) && run * patch.pitch[2] == patch.pitch[1]) {
    run *= rows.size();
    rows.end = rows.begin + 1;
  }
  const int64_t chunk = channel_stride_ == 1 ? channels.size() : kPlanesAtOnce;
  for (int64_t c = 0; c < channels.size(); c += chunk) {
    for (int64_t d = planes.begin; d < planes.end; ++d) {
      for (int64_t h = rows.begin; h < rows.end; ++h) {
        const Point first = {d, h, columns.begin};
        const Strided row = {Offset(region, first, channels.begin + c), run, Stride(region, 2),
                             std::min(chunk, channels.size() - c), channel_stride_};
        visit(row, patch.At(first) + c, patch.pitch[2]);
      }
    }
  }
}

template <typename T>
void Images<T>::ClearPadding(const Region& region, const Patch<T>& to) const {
  if (Contains(region)) return;
  // Short rows are cleared sooner in one sweep than their two ends are one by one.
  if (to.pitch[1] * kSizeOf<T> <= kShortRowBytes) {
    std::fill_n(to.data, region.size[0] * to.pitch[0], T{0});
    return;
  }
  const Range planes = Inside(region, 0);
  const Range rows = Inside(region, 1);
  const Range columns = Inside(region, 2);
  ForEachPoint({region.size[0], region.size[1], 1}, [&](const Point& at) {
    const bool inside =
        at[0] >= planes.begin && at[0] < planes.end && at[1] >= rows.begin && at[1] < rows.end;
    const Range filled = inside ? columns : Range{};
    T* row = to.At(at);
    std::fill(row, row + filled.begin * to.pitch[2], T{0});
    std::fill(row + filled.end * to.pitch[2], row + region.size[2] * to.pitch[2], T{0});
  });
}

template <typename T>
void Images<T>::Read(const void* tensor, const Region& region, Range channels,
                     const Patch<T>& to) const {
  ClearPadding(region, to);
  ForEachRow(region, channels, to, [&](const Strided& row, T* staged, int64_t pitch) {
    ported_ ? MoveThrough(tensor, row, staged, pitch) : converter_.Load(tensor, row, staged, pitch);
  });
}

template <typename T>
void Images<T>::Write(const Patch<T>& from, void* tensor, const Region& region,
                      Range channels) const {
  ForEachRow(region, channels, from, [&](const Strided& row, T* staged, int64_t pitch) {
    ported_ ? MoveThrough(tensor, row, staged, pitch)
            : converter_.Store(staged, pitch, tensor, row);
  });
}

template <typename T>
void Images<T>::Anticipate(const void* tensor, Region region, Range channels,
                           Lookahead& lookahead) const {
  Clip(region);
  // Whole rows run on into each other.
  if (region.size[2] == size_[2] && region.step[1] == 1) {
    region.size[2] *= std::exchange(region.size[1], 1);
  }
  ForEachPoint({region.size[0], region.size[1], std::min<int64_t>(region.size[2], 1)},
               [&](const Point& row) {
                 const Strided part = {Offset(region, row, channels.begin), region.size[2],
                                       Stride(region, 2), channels.size(), channel_stride_};
                 ported_ ? static_cast<const Port*>(tensor)->Anticipate(part, lookahead)
                         : converter_.Anticipate(tensor, part, lookahead);
               });
}

template class Images<float>;
template class Images<double>;

}  // namespace tfops::conv
