#include "cc/conv/cpu/epilogue_simd.h"
#include "cc/conv/epilogue.h"
#include "cc/pointwise/kernels.h"
#include "cc/simd/sigmoid.h"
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

// Lane by lane, since networks take the root of a variance, and seldom of an image.
TFOPS_INLINE V SquareRoot(V x) {
  for (int lane = 0; lane < kLanes<float>; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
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
    case Op::kMaximum:  // Either operand's NaN is kept.
      return map([](V a, V b) { return a < b ? b : a >= b ? a : a + b; });
    case Op::kMinimum:
      return map([](V a, V b) { return a > b ? b : a <= b ? a : a + b; });
    case Op::kSquareRoot:
      return map([](V x, V) { return SquareRoot(x); });
    case Op::kInverseSquareRoot:
      return map([](V x, V) { return 1 / SquareRoot(x); });
    case Op::kRelu:
      return map([](V x, V) { return Activate<Activation::kRelu>(x); });
    case Op::kRelu6:
      return map([](V x, V) { return Activate<Activation::kRelu6>(x); });
    case Op::kSigmoid:
      return map([](V x, V) { return 1 / InvertedSigmoid(x); });
    case Op::kSwish:
      return map([](V x, V) { return x / InvertedSigmoid(x); });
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
