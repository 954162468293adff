#include <cfloat>
#include <type_traits>

#include "cc/pool/kernels.h"
#include "cc/simd/half.h"

namespace tfops::pool {
namespace {

using namespace simd;

TFOPS_INLINE int64_t Length(Range range) { return range.end - range.begin; }

TFOPS_INLINE bool Holds(Range outer, Range inner) {
  return outer.begin <= inner.begin && inner.end <= outer.end;
}

// Where a pixel's channel lies in the tensor that holds `part`.
TFOPS_INLINE int64_t OffsetIn(const Part& part, int64_t image, int64_t y, int64_t x,
                              int64_t channel) {
  const int64_t row = (image - part.images.begin) * Length(part.rows) + y - part.rows.begin;
  const int64_t pixel = row * Length(part.columns) + x - part.columns.begin;
  return pixel * Length(part.channels) + channel - part.channels.begin;
}

// The positions of the input that a window holds.
TFOPS_INLINE Range PixelsOf(const conv::Axis& axis, int64_t window) {
  const int64_t begin = window * axis.stride - axis.pad_before;
  const int64_t end = begin + axis.filter;
  return {begin < 0 ? 0 : begin, end < axis.input ? end : axis.input};
}

// The part of a window that lies in the image.
template <typename T>
struct Window {
  const T* first;
  int64_t rows;
  int64_t row_pitch;
  int64_t columns;
  int64_t column_pitch;
  float start;  // Of the maximum or the sum.
  float count;
};

// Only a lone vector may have fewer `lanes` than all.
template <bool kAverages, int kVectors, typename T>
TFOPS_INLINE void PoolChannels(const Window<T>& window, int64_t channel, int64_t lanes, T* to) {
  const bool whole = lanes == kLanes<float>;
  Vec<float> results[kVectors];
  TFOPS_UNROLL
  for (Vec<float>& result : results) result = Broadcast(window.start);
  for (int64_t row = 0; row < window.rows; ++row) {
    for (int64_t column = 0; column < window.columns; ++column) {
      const T* from =
          window.first + row * window.row_pitch + column * window.column_pitch + channel;
      TFOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<float> x = whole ? Load(from + v * kLanes<float>) : LoadSome(from, lanes);
        results[v] = kAverages ? results[v] + x : AtLeast(x, results[v]);
      }
    }
  }
  TFOPS_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Vec<float> result = kAverages ? results[v] / window.count : results[v];
    whole ? Store(result, to + channel + v * kLanes<float>)
          : StoreSome(result, to + channel, lanes);
  }
}

template <bool kAverages, typename T>
void PoolWindow(const Window<T>& window, int64_t channels, T* to) {
  constexpr int kVectors = 4;  // Enough to hide the latency of an addition.
  int64_t channel = 0;
  for (; channel + kVectors * kLanes<float> <= channels; channel += kVectors * kLanes<float>) {
    PoolChannels<kAverages, kVectors>(window, channel, kLanes<float>, to);
  }
  for (; channel + kLanes<float> <= channels; channel += kLanes<float>) {
    PoolChannels<kAverages, 1>(window, channel, kLanes<float>, to);
  }
  if (channel < channels) PoolChannels<kAverages, 1>(window, channel, channels - channel, to);
}

template <typename T>
void PoolRowsOf(const Forward& forward, const ForwardOperands& operands, Range output_rows) {
  constexpr float kLowest = std::is_same_v<T, Float16>    ? -0x1.ffcp15f
                            : std::is_same_v<T, BFloat16> ? -0x1.fep127f
                                                          : -FLT_MAX;
  const auto& [dtype, batch, channels, height, width] = forward.problem;
  const auto& [input, input_pitch, output, output_pitch] = operands;
  T* to = static_cast<T*>(output) + output_rows.begin * width.output * output_pitch;
  for (int64_t row = output_rows.begin; row < output_rows.end; ++row) {
    const int64_t first_row = row / height.output * height.input;
    const Range rows = PixelsOf(height, row % height.output);
    for (int64_t column = 0; column < width.output; ++column, to += output_pitch) {
      const Range columns = PixelsOf(width, column);
      Window<T> window = {static_cast<const T*>(input),
                          rows.end - rows.begin,
                          width.input * input_pitch,
                          columns.end - columns.begin,
                          input_pitch,
                          0,
                          0};
      const int64_t inside =
          window.rows > 0 && window.columns > 0 ? window.rows * window.columns : 0;
      const int64_t count = forward.pads_with_zeros ? height.filter * width.filter : inside;
      if (inside > 0)
        window.first += (first_row + rows.begin) * window.row_pitch + columns.begin * input_pitch;
      window.start = forward.averages || count > inside ? 0 : kLowest;
      window.count = static_cast<float>(count);
      (forward.averages ? PoolWindow<true, T> : PoolWindow<false, T>)(window, channels, to);
    }
  }
}

template <typename Visit>
TFOPS_INLINE void VisitSingleOrHalf(DType dtype, Visit visit) {
  VisitDType(dtype, [&](auto zero) {
    if constexpr (sizeof(zero) <= sizeof(float)) visit(zero);
  });
}

void PoolRows(const Forward& forward, const ForwardOperands& operands, Range rows) {
  VisitSingleOrHalf(forward.problem.dtype,
                    [&](auto zero) { PoolRowsOf<decltype(zero)>(forward, operands, rows); });
}

// The windows that hold a position of the input.
TFOPS_INLINE Range WindowsOf(const conv::Axis& axis, int64_t position) {
  const int64_t padded = position + axis.pad_before;
  const int64_t end = padded / axis.stride + 1;
  return {padded < axis.filter ? 0 : (padded - axis.filter) / axis.stride + 1,
          end < axis.output ? end : axis.output};
}

// Gives one pixel its share of the gradient of each of its windows.
template <int kVectors, typename T>
TFOPS_INLINE void CollectShares(const Problem& problem, const T* gradient, Range rows,
                                Range columns, int64_t lanes, T* to) {
  const bool whole = lanes == kLanes<float>;
  Vec<float> sums[kVectors] = {};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      const Range ys = PixelsOf(problem.height, row);
      const Range xs = PixelsOf(problem.width, column);
      const float share = 1 / static_cast<float>((ys.end - ys.begin) * (xs.end - xs.begin));
      const T* from = gradient + (row * problem.width.output + column) * problem.channels;
      TFOPS_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[v] += (whole ? Load(from + v * kLanes<float>) : LoadSome(from, lanes)) * share;
    }
  }
  TFOPS_UNROLL
  for (int v = 0; v < kVectors; ++v)
    whole ? Store(sums[v], to + v * kLanes<float>) : StoreSome(sums[v], to, lanes);
}

template <typename T>
void AverageGradientOf(const Problem problem, const T* gradient, const Part wanted, T* result,
                       Range wanted_rows) {
  constexpr int kVectors = 8;  // Enough to pay for working out a share.
  const auto& [dtype, batch, pitch, height, width] = problem;
  const int64_t channels = Length(wanted.channels);
  T* to = result + wanted_rows.begin * Length(wanted.columns) * channels;
  for (int64_t row = wanted_rows.begin; row < wanted_rows.end; ++row) {
    const int64_t image = wanted.images.begin + row / Length(wanted.rows);
    const T* from = gradient + image * height.output * width.output * pitch + wanted.channels.begin;
    const Range rows = WindowsOf(height, wanted.rows.begin + row % Length(wanted.rows));
    for (int64_t x = wanted.columns.begin; x < wanted.columns.end; ++x, to += channels) {
      const Range columns = WindowsOf(width, x);
      int64_t i = 0;
      for (; i + kVectors * kLanes<float> <= channels; i += kVectors * kLanes<float>)
        CollectShares<kVectors>(problem, from + i, rows, columns, kLanes<float>, to + i);
      for (; i + kLanes<float> <= channels; i += kLanes<float>)
        CollectShares<1>(problem, from + i, rows, columns, kLanes<float>, to + i);
      if (i < channels) CollectShares<1>(problem, from + i, rows, columns, channels - i, to + i);
    }
  }
}

void AverageGradientOfRows(const Problem& problem, const void* gradient, const Part& wanted,
                           void* result, Range rows) {
  VisitSingleOrHalf(problem.dtype, [&](auto zero) {
    using T = decltype(zero);
    AverageGradientOf(problem, static_cast<const T*>(gradient), wanted, static_cast<T*>(result),
                      rows);
  });
}

// Calls visit(position, windows) for each position, with the windows that hold it.
template <typename Visit>
TFOPS_INLINE void ForEachPosition(const conv::Axis& axis, const Extent& extent, Visit visit) {
  Range held = {extent.windows.begin, extent.windows.begin};
  for (int64_t position = extent.pixels.begin; position < extent.pixels.end; ++position) {
    while (held.end < extent.windows.end && PixelsOf(axis, held.end).begin <= position) ++held.end;
    while (held.begin < held.end && PixelsOf(axis, held.begin).end <= position) ++held.begin;
    visit(position, held);
  }
}

// It first finds the winners, and then has each pixel collect from the windows that it won. So
// every result is written once, and no two boxes write the same.
template <typename Storage>
class BoxGradient {
 public:
  BoxGradient(const Problem& problem, const Operands& operands, const Box& box, std::byte* scratch)
      : height_(problem.height),
        width_(problem.width),
        box_(box),
        channels_(problem.channels),
        pitch_((box.channels.end - box.channels.begin + kWidth - 1) / kWidth * kWidth),
        winners_(reinterpret_cast<Index*>(scratch)),
        stored_(operands.stored),
        wanted_(operands.wanted),
        input_(static_cast<const Storage*>(operands.input)),
        gradient_(static_cast<const Storage*>(operands.output_gradient) +
                  box.image * height_.output * width_.output * channels_ + box.channels.begin),
        result_(static_cast<Storage*>(operands.input_gradient)) {}

  void Run() const {
    for (int64_t row = box_.rows.windows.begin; row < box_.rows.windows.end; ++row) {
      for (int64_t column = box_.columns.windows.begin; column < box_.columns.windows.end;
           ++column) {
        const Range ys = PixelsOf(height_, row);
        const Range xs = PixelsOf(width_, column);
        if (IsStored(ys, xs)) {
          FindWinners<true>(ys, xs, WinnersOf(row, column));
        } else {
          FindWinners<false>(ys, xs, WinnersOf(row, column));
        }
      }
    }
    ForEachPosition(height_, box_.rows, [&](int64_t y, Range rows) {
      ForEachPosition(width_, box_.columns, [&](int64_t x, Range columns) {
        Collect(y * width_.input + x, rows, columns,
                result_ + OffsetIn(wanted_, box_.image, y, x, box_.channels.begin));
      });
    });
  }

 private:
  using T = Accumulator<Storage>;
  using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;  // Of a pixel in its image.
  static constexpr int64_t kWidth = kLanes<T>;

  TFOPS_INLINE Index* WinnersOf(int64_t row, int64_t column) const {
    const Range& columns = box_.columns.windows;
    const int64_t before = (row - box_.rows.windows.begin) * (columns.end - columns.begin);
    return winners_ + (before + column - columns.begin) * pitch_;
  }

  // Calls visit(channel, load, store) for each vector of a pixel, counting from the box's first
  // channel.
  template <typename Visit>
  TFOPS_INLINE void ForEachVector(Visit visit) const {
    const int64_t count = box_.channels.end - box_.channels.begin;
    int64_t channel = 0;
    for (; channel + kWidth <= count; channel += kWidth) {
      visit(
          channel, [](const Storage* from) { return Load(from); },
          [](Vec<T> v, Storage* to) { Store(v, to); });
    }
    if (const int64_t rest = count - channel; rest > 0) {
      visit(
          channel, [rest](const Storage* from) { return LoadSome(from, rest); },
          [rest](Vec<T> v, Storage* to) { StoreSome(v, to, rest); });
    }
  }

  TFOPS_INLINE bool IsStored(Range rows, Range columns) const {
    return Holds(stored_.rows, rows) && Holds(stored_.columns, columns);
  }

  template <bool kAllStored>
  TFOPS_INLINE void FindWinners(Range rows, Range columns, Index* winners) const {
    const int64_t origin = OffsetIn(stored_, box_.image, 0, 0, box_.channels.begin);
    const int64_t row_pixels = Length(stored_.columns);
    ForEachVector([&](int64_t channel, auto load, auto) {
      const auto value_at = [&](int64_t y, int64_t x) {
        if (!kAllStored && !IsStored({y, y + 1}, {x, x + 1})) return Vec<T>{};
        return load(input_ + (origin + (y * row_pixels + x) * channels_ + channel));
      };
      Vec<T> best = value_at(rows.begin, columns.begin);
      Vec<Index> winner = Broadcast(static_cast<Index>(rows.begin * width_.input + columns.begin));
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        for (int64_t x = columns.begin; x < columns.end; ++x) {
          const int64_t pixel = y * width_.input + x;
          const Vec<T> value = value_at(y, x);
          const auto wins = best < value;
          winner = wins ? Broadcast(static_cast<Index>(pixel)) : winner;
          best = wins ? value : best;
        }
      }
      Store(winner, winners + channel);
    });
  }

  TFOPS_INLINE void Collect(int64_t pixel, Range rows, Range columns, Storage* to) const {
    const Vec<Index> own = Broadcast(static_cast<Index>(pixel));
    ForEachVector([&](int64_t channel, auto load, auto store) {
      Vec<T> sum = {};
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t column = columns.begin; column < columns.end; ++column) {
          const Vec<T> term =
              load(gradient_ + (row * width_.output + column) * channels_ + channel);
          sum += Load(WinnersOf(row, column) + channel) == own ? term : Vec<T>{};
        }
      }
      store(sum, to + channel);
    });
  }

  conv::Axis height_;
  conv::Axis width_;
  Box box_;
  int64_t channels_;
  int64_t pitch_;  // Between the winners of two windows.
  Index* winners_;
  Part stored_;
  Part wanted_;
  const Storage* input_;
  const Storage* gradient_;
  Storage* result_;
};

void MaxGradientOfBox(const Problem& problem, const Operands& operands, const Box& box,
                      std::byte* scratch) {
  VisitDType(problem.dtype, [&](auto zero) {
    BoxGradient<decltype(zero)>(problem, operands, box, scratch).Run();
  });
}

}  // namespace

template <Isa>
const Kernels& Kernels::For() {
  static constexpr Kernels kKernels = {PoolRows, AverageGradientOfRows, MaxGradientOfBox};
  return kKernels;
}
template const Kernels& Kernels::For<kIsa>();

}  // namespace tfops::pool
