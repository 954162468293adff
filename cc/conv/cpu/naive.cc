#include "cc/conv/cpu/naive.h"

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

// A batch of images in either layout, as a function of (image, pixel, channel).
template <typename T>
auto Images(T* data, const Problem& p, const Point& size, int64_t channels) {
  const TensorView<T, 5> last(data, {p.batch, size[0], size[1], size[2], channels});
  const TensorView<T, 5> first(data, {p.batch, channels, size[0], size[1], size[2]});
  return [=, layout = p.layout](int64_t n, const Point& at, int64_t c) -> T& {
    return layout == Layout::kChannelsLast ? last(n, at[0], at[1], at[2], c)
                                           : first(n, c, at[0], at[1], at[2]);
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

// The filter as a function of (tap, input channel within the group, output channel).
template <typename T>
auto Filter(T* data, const Problem& p) {
  const Point size = p.Each(&Axis::filter);
  const TensorView<T, 5> view(data,
                              {size[0], size[1], size[2], p.group_inputs, p.output_channels()});
  return [=](const Point& tap, int64_t c, int64_t k) -> T& {
    return view(tap[0], tap[1], tap[2], c, k);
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

template <typename T>
void Forward(const Problem& p, const Operands& operands, Executor& executor) {
  if (p.output_elements() == 0) return;
  const auto x = Inputs(static_cast<const T*>(operands.first), p);
  const auto w = Filter(static_cast<const T*>(operands.second), p);
  const auto y = Outputs(static_cast<T*>(operands.result), p);
  const Point taps = p.input_elements() > 0 ? p.Each(&Axis::filter) : Point{};

  executor.ParallelFor(p.batch * p.output_channels(), [&](int64_t task, int) {
    const int64_t n = task / p.output_channels();
    const int64_t k = task % p.output_channels();
    const int64_t first_c = k / p.group_outputs * p.group_inputs;
    ForEachPoint(p.Each(&Axis::output), [&](const Point& out) {
      const auto [bias, activation] = operands.epilogue.As<T>();
      double sum = bias != nullptr ? Widen(VectorView<const T>(bias, {p.output_channels()})(k)) : 0;
      ForEachPoint(taps, [&](const Point& tap) {
        Point in;
        if (!FindInput(p, out, tap, in)) return;
        for (int64_t c = 0; c < p.group_inputs; ++c) {
          sum += Widen(x(n, in, first_c + c)) * Widen(w(tap, c, k));
        }
      });
      y(n, out, k) = Round<T>(Activate(activation, sum));
    });
  });
}

template <typename T>
void InputGradient(const Problem& p, const Operands& operands, Executor& executor) {
  if (p.input_elements() == 0) return;
  const auto dy = Outputs(static_cast<const T*>(operands.first), p);
  const auto w = Filter(static_cast<const T*>(operands.second), p);
  const auto dx = Inputs(static_cast<T*>(operands.result), p);

  executor.ParallelFor(p.batch * p.input_channels(), [&](int64_t task, int) {
    const int64_t n = task / p.input_channels();
    const int64_t c = task % p.input_channels();
    const int64_t first_k = c / p.group_inputs * p.group_outputs;
    ForEachPoint(p.Each(&Axis::input), [&](const Point& in) {
      double sum = 0;
      ForEachTapNear(p, in, [&](const Point& tap) {
        Point out;
        if (!FindOutput(p, in, tap, out)) return;
        for (int64_t k = first_k; k < first_k + p.group_outputs; ++k) {
          sum += Widen(dy(n, out, k)) * Widen(w(tap, c % p.group_inputs, k));
        }
      });
      dx(n, in, c) = Round<T>(sum);
    });
  });
}

template <typename T>
void FilterGradient(const Problem& p, const Operands& operands, Executor& executor) {
  const auto x = Inputs(static_cast<const T*>(operands.first), p);
  const auto dy = Outputs(static_cast<const T*>(operands.second), p);
  const auto dw = Filter(static_cast<T*>(operands.result), p);
  const int64_t images = p.output_elements() > 0 ? p.batch : 0;

  executor.ParallelFor(p.group_inputs * p.output_channels(), [&](int64_t task, int) {
    const int64_t c = task / p.output_channels();
    const int64_t k = task % p.output_channels();
    const int64_t first_c = k / p.group_outputs * p.group_inputs;
    ForEachPoint(p.Each(&Axis::filter), [&](const Point& tap) {
      double sum = 0;
      for (int64_t n = 0; n < images; ++n) {
        ForEachPoint(p.Each(&Axis::output), [&](const Point& out) {
          Point in;
          if (FindInput(p, out, tap, in)) {
            sum += Widen(x(n, in, first_c + c)) * Widen(dy(n, out, k));
          }
        });
      }
      dw(tap, c, k) = Round<T>(sum);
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
