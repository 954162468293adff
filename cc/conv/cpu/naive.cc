#include "cc/conv/cpu/naive.h"

#include <algorithm>
#include <array>

#include "cc/base/integer.h"
#include "cc/base/tensor_view.h"

namespace tfops::conv {
namespace {

// Finds the input pixel that `output` reads through `tap`. False if that is padding.
bool FindInput(const Problem& p, const Point& output, const Point& tap, Point& input) {
  for (int i = 0; i < kAxes; ++i) {
    input[i] = p.axes[i].Source(output[i], tap[i]);
    if (input[i] < 0 || input[i] >= p.axes[i].input) return false;
  }
  return true;
}

// Finds the output pixel that reads `input` through `tap`. False if there is none.
bool FindOutput(const Problem& p, const Point& input, const Point& tap, Point& output) {
  for (int i = 0; i < kAxes; ++i) {
    const Axis& axis = p.axes[i];
    const int64_t distance = input[i] - axis.Source(0, tap[i]);
    output[i] = distance / axis.stride;
    if (distance < 0 || distance % axis.stride != 0 || output[i] >= axis.output) return false;
  }
  return true;
}

// Visits the taps that can read `input`. Along an undilated axis that is only one in each stride.
template <typename Visit>
void ForEachTapNear(const Problem& p, const Point& input, Visit visit) {
  if (p.output_elements() == 0) return;
  Point first = {};
  Point step = {1, 1, 1};
  Point count = p.Each(&Axis::filter);
  for (int i = 0; i < kAxes; ++i) {
    const Axis& axis = p.axes[i];
    if (axis.dilation != 1) continue;
    first[i] = (input[i] + axis.pad_before) % axis.stride;
    step[i] = axis.stride;
    count[i] = (axis.filter - first[i] + axis.stride - 1) / axis.stride;
  }
  ForEachPoint(count, [&](const Point& n) {
    visit(Point{first[0] + n[0] * step[0], first[1] + n[1] * step[1], first[2] + n[2] * step[2]});
  });
}

// A batch of images in either layout. images(image, pixel) is a function of the channel.
template <typename T>
auto Images(T* data, const Problem& p, const Point& size, int64_t channels) {
  const TensorView<T, 5> last(data, {p.batch, size[0], size[1], size[2], channels});
  const TensorView<T, 5> first(data, {p.batch, channels, size[0], size[1], size[2]});
  const bool is_last = p.layout == Layout::kChannelsLast;
  return [=](int64_t n, const Point& at) {
    T* pixel = is_last ? &last(n, at[0], at[1], at[2], 0) : &first(n, 0, at[0], at[1], at[2]);
    return [pixel, step = is_last ? 1 : Volume(size)](int64_t c) -> T& { return pixel[c * step]; };
  };
}

template <typename T>
auto Inputs(T* data, const Problem& p) {
  return Images(data, p, p.Each(&Axis::input), p.input_channels());
}

template <typename T>
auto Outputs(T* data, const Problem& p) {
  return Images(data, p, p.Each(&Axis::output), p.output_channels());
}

// filter(tap) is a matrix of (input channel within the group, output channel).
template <typename T>
auto Filter(T* data, const Problem& p) {
  const Point size = p.Each(&Axis::filter);
  const TensorView<T, 5> view(data,
                              {size[0], size[1], size[2], p.group_inputs, p.output_channels()});
  return [=](const Point& tap) {
    return MatrixView<T>(&view(tap[0], tap[1], tap[2], 0, 0), {view.sizes()[3], view.sizes()[4]});
  };
}

template <typename T>
double Widen(T value) {
  return static_cast<Accumulator<T>>(value);
}

template <typename T>
T Round(double value) {
  return static_cast<T>(static_cast<Accumulator<T>>(value));
}

// The sum for one channel of a result.
struct Sum {
  int64_t channel;
  int64_t group;
  int64_t place;  // Of the channel within its group.
  double value;
};

// Finding a pixel costs more than a product, so neighbouring channels share the search.
struct Block {
  static constexpr int64_t kMostSums = 16;

  Sum* begin() { return sums.data(); }
  Sum* end() { return sums.data() + count; }

  std::array<Sum, kMostSums> sums;
  int64_t count;
};

// Calls visit(i, block) in parallel, for each i below `count` and each block of the channels.
template <typename Visit>
void ForEachBlock(Executor& executor, int64_t count, int64_t groups, int64_t group_size,
                  Visit visit) {
  const int64_t blocks = CeilDiv(groups * group_size, Block::kMostSums);
  executor.ParallelFor(count * blocks, [&](int64_t task, int) {
    int64_t channel = task % blocks * Block::kMostSums;
    Block block = {{}, std::min(Block::kMostSums, groups * group_size - channel)};
    for (Sum& sum : block) {
      sum = {channel, channel / group_size, channel % group_size, 0};
      ++channel;
    }
    visit(task / blocks, block);
  });
}

template <typename T>
void Forward(const Problem& p, const Operands& operands, Executor& executor) {
  if (p.output_elements() == 0) return;
  const auto x = Inputs(static_cast<const T*>(operands.first), p);
  const auto w = Filter(static_cast<const T*>(operands.second), p);
  const auto y = Outputs(static_cast<T*>(operands.result), p);
  const Point taps = p.input_elements() > 0 ? p.Each(&Axis::filter) : Point{};

  ForEachBlock(executor, p.batch, p.groups, p.group_outputs, [&](int64_t n, Block& block) {
    ForEachPoint(p.Each(&Axis::output), [&](const Point& out) {
      const auto [bias, activation] = operands.epilogue.As<T>();
      for (Sum& sum : block) {
        sum.value = bias != nullptr ? Widen(bias[sum.channel]) : 0;
      }
      ForEachPoint(taps, [&](const Point& tap) {
        Point in;
        if (!FindInput(p, out, tap, in)) return;
        const auto pixel = x(n, in);
        const auto weights = w(tap);
        for (int64_t c = 0; c < p.group_inputs; ++c) {
          for (Sum& sum : block) {
            sum.value +=
                Widen(pixel(sum.group * p.group_inputs + c)) * Widen(weights(c, sum.channel));
          }
        }
      });
      const auto result = y(n, out);
      for (const Sum& sum : block) {
        result(sum.channel) = Round<T>(Activate(activation, sum.value));
      }
    });
  });
}

template <typename T>
void InputGradient(const Problem& p, const Operands& operands, Executor& executor) {
  if (p.input_elements() == 0) return;
  const auto dy = Outputs(static_cast<const T*>(operands.first), p);
  const auto w = Filter(static_cast<const T*>(operands.second), p);
  const auto dx = Inputs(static_cast<T*>(operands.result), p);

  ForEachBlock(executor, p.batch, p.groups, p.group_inputs, [&](int64_t n, Block& block) {
    ForEachPoint(p.Each(&Axis::input), [&](const Point& in) {
      for (Sum& sum : block) sum.value = 0;
      ForEachTapNear(p, in, [&](const Point& tap) {
        Point out;
        if (!FindOutput(p, in, tap, out)) return;
        const auto pixel = dy(n, out);
        const auto weights = w(tap);
        for (int64_t place = 0; place < p.group_outputs; ++place) {
          for (Sum& sum : block) {
            const int64_t k = sum.group * p.group_outputs + place;
            sum.value += Widen(pixel(k)) * Widen(weights(sum.place, k));
          }
        }
      });
      const auto result = dx(n, in);
      for (const Sum& sum : block) result(sum.channel) = Round<T>(sum.value);
    });
  });
}

template <typename T>
void FilterGradient(const Problem& p, const Operands& operands, Executor& executor) {
  const auto x = Inputs(static_cast<const T*>(operands.first), p);
  const auto dy = Outputs(static_cast<const T*>(operands.second), p);
  const auto dw = Filter(static_cast<T*>(operands.result), p);
  const int64_t images = p.output_elements() > 0 ? p.batch : 0;

  ForEachBlock(executor, p.group_inputs, p.groups, p.group_outputs, [&](int64_t c, Block& block) {
    ForEachPoint(p.Each(&Axis::filter), [&](const Point& tap) {
      for (Sum& sum : block) sum.value = 0;
      for (int64_t n = 0; n < images; ++n) {
        ForEachPoint(p.Each(&Axis::output), [&](const Point& out) {
          Point in;
          if (!FindInput(p, out, tap, in)) return;
          const auto pixel = x(n, in);
          const auto gradient = dy(n, out);
          for (Sum& sum : block) {
            sum.value +=
                Widen(pixel(sum.group * p.group_inputs + c)) * Widen(gradient(sum.channel));
          }
        });
      }
      for (const Sum& sum : block) dw(tap)(c, sum.channel) = Round<T>(sum.value);
    });
  });
}

}  // namespace

void RunNaive(const Problem& problem, Pass pass, const Operands& operands, Executor& executor) {
  VisitDType(problem.dtype, [&](auto zero) {
    using T = decltype(zero);
    switch (pass) {
      case Pass::kForward:
        return Forward<T>(problem, operands, executor);
      case Pass::kInputGradient:
        return InputGradient<T>(problem, operands, executor);
      case Pass::kFilterGradient:
        return FilterGradient<T>(problem, operands, executor);
    }
  });
}

}  // namespace tfops::conv
