#include "cc/conv/epilogue.h"
#include "cc/pointwise/kernels.h"
#include "cc/simd/vec.h"

namespace tfops::pointwise {
namespace {

using namespace simd;
using conv::Activation;
using V = Vec<float>;

// TensorFlow multiplies by the slope, so a gradient that is not finite shows even where that is 0.
TFOPS_INLINE V Slope(Activation activation, V y) {
  return conv::ActivationGradient(activation, y, Broadcast(1.0f));
}

// To about a unit in the last place, as 2^n * e^r with |r| <= ln(2) / 2. Below the least normal
// number it gives about that number, which no sum with 1 can tell from 0.
TFOPS_INLINE V Exp(V x) {
  x = x < -87.0f ? Broadcast(-87.0f) : x;
  x = x > 89.0f ? Broadcast(89.0f) : x;  // Then n is 128, whose power is infinity.
  // A float of this size has no fraction, so adding it rounds, and leaves n in the lowest bits.
  constexpr float kRounder = 0x1.8p23f;
  const V rounded = Fma(x, Broadcast(1.44269504f), Broadcast(kRounder));
  const V n = rounded - kRounder;
  // ln(2) is in two parts, of which the first is so short that its product with n is exact.
  const V r = Fma(n, Broadcast(2.12194440e-4f), Fma(n, Broadcast(-0.693359375f), x));
  V series = Broadcast(1.0f / 5040);
  constexpr float kTaylor[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
  TFOPS_UNROLL
  for (const float coefficient : kTaylor) series = Fma(series, r, Broadcast(coefficient));
  return series * V((Vec<uint32_t>(rounded) + 127) << 23);
}

void Apply(Op op, const float* first, const float* second, float* result, int64_t count,
           const float* ahead) {
  const auto map = [=](auto function) {
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i + kLanes<float> <= count; i += kLanes<float>) {
      __builtin_prefetch(ahead + i);
      Store(function(Load(first + i), Load(second + i)), result + i);
    }
    if (const int64_t rest = count - i; rest > 0) {
      const V last = function(LoadFirst(first + i, rest), LoadFirst(second + i, rest));
      StoreFirst(last, result + i, rest);
    }
  };
  switch (op) {
    case Op::kCopy:
      return map([](V x, V) { return x; });
    case Op::kAdd:
      return map([](V a, V b) { return a + b; });
    case Op::kSubtract:
      return map([](V a, V b) { return a - b; });
    case Op::kMultiply:
      return map([](V a, V b) { return a * b; });
    case Op::kDivide:
      return map([](V a, V b) { return a / b; });
    case Op::kSquaredDifference:
      return map([](V a, V b) { return (a - b) * (a - b); });
    case Op::kRelu:
      return map([](V x, V) { return conv::Activate(Activation::kRelu, x); });
    case Op::kRelu6:
      return map([](V x, V) { return conv::Activate(Activation::kRelu6, x); });
    case Op::kSigmoid:
      return map([](V x, V) { return 1 / (1 + Exp(-x)); });
    case Op::kSwish:
      return map([](V x, V) { return x / (1 + Exp(-x)); });
    case Op::kReluGradient:
      return map([](V dy, V y) { return dy * Slope(Activation::kRelu, y); });
    case Op::kRelu6Gradient:
      return map([](V dy, V y) { return dy * Slope(Activation::kRelu6, y); });
  }
}

void Accumulate(const float* terms, double* sums, int64_t count, const float* ahead) {
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kLanes<float> <= count; i += kLanes<float>) {
    __builtin_prefetch(ahead + i);
    const int64_t half = i + kLanes<double>;
    Store(Load(sums + i) + LoadAsDoubles(terms + i), sums + i);
    Store(Load(sums + half) + LoadAsDoubles(terms + half), sums + half);
  }
  for (; i < count; ++i) sums[i] += terms[i];
}

void Fill(float value, float* result, int64_t count) {
  const V values = Broadcast(value);
  int64_t i = 0;
  for (; i + kLanes<float> <= count; i += kLanes<float>) Store(values, result + i);
  StoreFirst(values, result + i, count - i);
}

}  // namespace

template <Isa>
const Kernels& Kernels::For() {
  static constexpr Kernels kKernels = {Apply, Accumulate, Fill};
  return kKernels;
}
template const Kernels& Kernels::For<kIsa>();

}  // namespace tfops::pointwise
