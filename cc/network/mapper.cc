#include "cc/network/mapper.h"

#include <algorithm>
#include <array>

namespace tfops::network {

void Mapper::Run(int64_t pixels, Executor& executor) const {
  const int64_t merged = HasNarrowRows() ? pixels / kMergedPixels * kMergedPixels : 0;
  if (merged > 0) RunMerged(merged, executor);
  RunRows({merged, pixels}, executor);
}

void Mapper::RunRows(Range pixels, Executor& executor) const {
  constexpr int64_t kTaskElements = 8 * kKiB;
  const int64_t task_pixels = CeilDiv(kTaskElements, call_.channels);
  executor.ParallelFor(CeilDiv(pixels.size(), task_pixels), [&](int64_t task, int) {
    const Range part = PartOf(pixels.size(), task_pixels, task);
    Apply({pixels.begin + part.begin, 1, part.size(), {0, call_.channels}}, {});
  });
}

bool Mapper::HasNarrowRows() const {
  return call_.channels < kNarrowChannels && call_.x.pitch == call_.channels &&
         call_.result.pitch == call_.channels && call_.map.factor.shared_by == kMaxElements &&
         call_.map.term.shared_by == kMaxElements;
}

void Mapper::RunMerged(int64_t pixels, Executor& executor) const {
  using Row = std::array<float, kMergedPixels * kNarrowChannels>;
  Mapper merged = *this;
  MapCall& call = merged.call_;
  call.channels = call.x.pitch = call.result.pitch = kMergedPixels * call_.channels;
  const auto repeat = [&](Rows<const float>& operand, Row& row) {
    if (operand.data == nullptr) return;
    for (int64_t i = 0; i < call.channels; ++i) row[i] = operand.data[i % call_.channels];
    operand.data = row.data();
  };
  Row factors, terms;
  repeat(call.factor, factors);
  repeat(call.term, terms);
  merged.RunRows({0, pixels / kMergedPixels}, executor);
}

// Calls visit(pixels, their offset among the staged, their pitch there). A convolution may have
// merged pixels into longer rows, and then have cut those anywhere.
template <typename Visit>
void Mapper::ForEachPixels(const conv::Strided& part, int64_t pitch, Visit visit) const {
  const int64_t channels = call_.channels;
  if (const int64_t channel = part.offset % channels;
      part.row_stride % channels == 0 && channel + part.columns <= channels) {
    return visit(Pixels{part.offset / channels,
                        part.row_stride / channels,
                        part.rows,
                        {channel, channel + part.columns}},
                 0, pitch);
  }
  for (int64_t row = 0; row < part.rows; ++row) {
    for (int64_t done = 0; done < part.columns;) {
      const int64_t offset = part.offset + row * part.row_stride + done;
      const int64_t channel = offset % channels;
      const int64_t width = std::min(channels - channel, part.columns - done);
      const int64_t count = width == channels ? (part.columns - done) / channels : 1;
      visit(Pixels{offset / channels, 1, count, {channel, channel + width}}, row * pitch + done,
            channels);
      done += count * width;
    }
  }
}

void Mapper::Move(const conv::Strided& part, float* staged, int64_t pitch) const {
  ForEachPixels(part, pitch, [&](const Pixels& pixels, int64_t offset, int64_t staged_pitch) {
    Apply(pixels, {staged + offset, staged_pitch});
  });
}

void Mapper::Anticipate(const conv::Strided& part, conv::Lookahead& lookahead) const {
  ForEachPixels(part, 0, [&](const Pixels& pixels, int64_t, int64_t) {
    const auto add = [&](auto rows) {
      if (rows.data == nullptr) return;
      const float* first = rows.data + pixels.first * rows.pitch + pixels.channels.begin;
      lookahead.Add(reinterpret_cast<const std::byte*>(first), pixels.count,
                    pixels.step * rows.pitch * kSizeOf<float>,
                    pixels.channels.size() * kSizeOf<float>);
    };
    add(call_.x);
    if (call_.map.factor.shared_by == 1) add(call_.factor);
    if (call_.map.term.shared_by == 1) add(call_.term);
    add(call_.result);
  });
}

void Mapper::Apply(Pixels pixels, Rows<float> staged) const {
  while (pixels.count > 0) {
    // A block ends where an operand that pixels share moves on to its next.
    int64_t count = pixels.count;
    const auto at = [&](auto rows, int64_t shared_by) -> decltype(rows) {
      if (rows.data == nullptr) return rows;
      if (shared_by == 1)
        return {rows.data + pixels.first * rows.pitch + pixels.channels.begin,
                pixels.step * rows.pitch};
      if (count > 1)
        count = std::min(count, CeilDiv(shared_by - pixels.first % shared_by, pixels.step));
      return {rows.data + pixels.first / shared_by * rows.pitch + pixels.channels.begin, 0};
    };
    const Rows<const float> factor = at(call_.factor, call_.map.factor.shared_by);
    const Rows<const float> term = at(call_.term, call_.map.term.shared_by);
    kernels_.apply(
        {count, pixels.channels.size(),
         call_.x.data != nullptr ? at(call_.x, 1) : Rows<const float>{staged.data, staged.pitch},
         factor, term, call_.map.curve,
         call_.result.data != nullptr ? at(call_.result, 1) : staged});
    pixels.first += count * pixels.step;
    pixels.count -= count;
    staged.data += count * staged.pitch;
  }
}

}  // namespace tfops::network
