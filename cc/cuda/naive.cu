// The definition of convolution: a thread for each element of the result, with 64-bit coordinates
// and double precision. It serves the problems that fit no window, and the empty ones.
#include "cc/cuda/conv_kernels.h"
#include "cc/cuda/element.cuh"
#include "cc/cuda/launch.cuh"

namespace tfops::cuda {
namespace {

using conv::Pass;

// A batch of images in either layout.
struct Images {
  struct Element {
    int64_t image, pixel, channel;
  };

  __device__ int64_t Offset(int64_t image, int64_t pixel, int64_t channel) const {
    return image * pixels * channels + pixel * pixel_step + channel * channel_step;
  }
  __device__ Element At(int64_t offset) const {
    return {offset / (pixels * channels), offset / pixel_step % pixels,
            offset / channel_step % channels};
  }

  int64_t pixels, channels, pixel_step, channel_step;
};

Images ImagesOf(conv::Layout layout, int64_t pixels, int64_t channels) {
  return layout == conv::Layout::kChannelsLast ? Images{pixels, channels, channels, 1}
                                               : Images{pixels, channels, 1, pixels};
}

// The input pixel that `output` reads through `tap`, or -1 if that is padding.
__device__ __noinline__ int64_t FindInput(const conv::Problem& p, int64_t output, int64_t tap) {
  int64_t input = 0;
  int64_t step = 1;
#pragma unroll 1
  for (int i = conv::kAxes - 1; i >= 0; --i) {
    const conv::Axis& axis = p.axes[i];
    const int64_t source = axis.Source(output % axis.output, tap % axis.filter);
    if (source < 0 || source >= axis.input) return -1;
    input += source * step;
    step *= axis.input;
    output /= axis.output;
    tap /= axis.filter;
  }
  return input;
}

// The output pixel that reads `input` through `tap`, or -1 if there is none.
__device__ __noinline__ int64_t FindOutput(const conv::Problem& p, int64_t input, int64_t tap) {
  int64_t output = 0;
  int64_t step = 1;
#pragma unroll 1
  for (int i = conv::kAxes - 1; i >= 0; --i) {
    const conv::Axis& axis = p.axes[i];
    const int64_t distance = input % axis.input - axis.Source(0, tap % axis.filter);
    const int64_t position = distance / axis.stride;
    if (distance < 0 || distance % axis.stride != 0 || position >= axis.output) return -1;
    output += position * step;
    step *= axis.output;
    input /= axis.input;
    tap /= axis.filter;
  }
  return output;
}

template <typename T>
struct Naive : Kernel {
  __device__ static double Widen(T value) { return static_cast<Accumulator<T>>(value); }

  // The sum of `count` products, of elements of `first` and `second` at even steps.
  __device__ double Dot(int64_t count, int64_t a, int64_t a_step, int64_t b, int64_t b_step) const {
    double sum = 0;
#pragma unroll 1
    for (int64_t i = 0; i < count; ++i) {
      sum += Widen(first[a + i * a_step]) * Widen(second[b + i * b_step]);
    }
    return sum;
  }

  __device__ double Forward(int64_t index) const {
    const Images::Element at = y.At(index);
    const int64_t first_c = at.channel / p.group_outputs * p.group_inputs;
    const auto [bias, activation] = epilogue;
    double sum = bias != nullptr ? Widen(bias[at.channel]) : 0;
    for (int64_t tap = 0; tap < terms; ++tap) {
      const int64_t input = FindInput(p, at.pixel, tap);
      if (input < 0) continue;
      sum += Dot(p.group_inputs, x.Offset(at.image, input, first_c), x.channel_step,
                 tap * p.group_inputs * y.channels + at.channel, y.channels);
    }
    return Activate(activation, sum);
  }

  __device__ double InputGradient(int64_t index) const {
    const Images::Element at = x.At(index);
    const int64_t first_k = at.channel / p.group_inputs * p.group_outputs;
    double sum = 0;
    for (int64_t tap = 0; tap < terms; ++tap) {
      const int64_t output = FindOutput(p, at.pixel, tap);
      if (output < 0) continue;
      sum += Dot(p.group_outputs, y.Offset(at.image, output, first_k), y.channel_step,
                 (tap * p.group_inputs + at.channel % p.group_inputs) * y.channels + first_k, 1);
    }
    return sum;
  }

  __device__ double FilterGradient(int64_t index) const {
    const int64_t k = index % y.channels;
    const int64_t c = k / p.group_outputs * p.group_inputs + index / y.channels % p.group_inputs;
    const int64_t tap = index / y.channels / p.group_inputs;
    double sum = 0;
    for (int64_t output = 0; output < terms; ++output) {
      const int64_t input = FindInput(p, output, tap);
      if (input < 0) continue;
      sum += Dot(p.batch, x.Offset(0, input, c), x.Offset(1, 0, 0), y.Offset(0, output, k),
                 y.Offset(1, 0, 0));
    }
    return sum;
  }

  __device__ void operator()(Shared&) const {
    const int64_t index = ThreadInGrid();
    if (index >= size) return;
    const double sum = pass == Pass::kForward         ? Forward(index)
                       : pass == Pass::kInputGradient ? InputGradient(index)
                                                      : FilterGradient(index);
    result[index] = static_cast<T>(static_cast<Accumulator<T>>(sum));
  }

  conv::Problem p;
  Pass pass;
  Images x, y;
  const T *first, *second;
  conv::Epilogue<T> epilogue;
  T* result;
  int64_t size;
  int64_t terms;  // Taps, or output pixels for the filter gradient; none if a tensor is empty.
};

}  // namespace

Status RunNaive(const conv::Problem& p, Pass pass, const conv::Operands& operands,
                Context& context) {
  const int64_t size = pass == Pass::kForward         ? p.output_elements()
                       : pass == Pass::kInputGradient ? p.input_elements()
                                                      : p.filter_elements();
  const bool is_empty = p.input_elements() == 0 || p.output_elements() == 0;
  const int64_t terms = pass == Pass::kFilterGradient ? p.output_pixels() : p.taps();
  return VisitElement(p.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Naive<T> kernel = {{},
                             p,
                             pass,
                             ImagesOf(p.layout, p.input_pixels(), p.input_channels()),
                             ImagesOf(p.layout, p.output_pixels(), p.output_channels()),
                             static_cast<const T*>(operands.first),
                             static_cast<const T*>(operands.second),
                             operands.epilogue.As<T>(),
                             static_cast<T*>(operands.result),
                             size,
                             is_empty ? 0 : terms};
    return LaunchThreads(context, kernel, size);
  });
}

}  // namespace tfops::cuda
