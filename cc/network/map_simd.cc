#include <type_traits>

#include "cc/conv/cpu/epilogue_simd.h"
#include "cc/network/map_kernel.h"
#include "cc/simd/exponential.h"
#include "cc/simd/vec.h"

namespace tfops::network {
namespace {

using namespace simd;
using V = Vec<float>;

// `function` changes an array of vectors.
template <bool kScales, bool kAdds, typename Function>
[[gnu::noinline]] void MapRows(const MapBlock& block, Function function) {
  const MapBlock b = block;
  for (int64_t row = 0; row < b.rows; ++row) {
    const float* xs = b.x.data + row * b.x.pitch;
    const float* factors = kScales ? b.factor.data + row * b.factor.pitch : nullptr;
    const float* terms = kAdds ? b.term.data + row * b.term.pitch : nullptr;
    float* results = b.result.data + row * b.result.pitch;
    // Takes so many vectors from `first` on, of which each has `lanes`.
    const auto map = [&](auto count, int64_t first, int64_t lanes) __attribute__((always_inline)) {
      const bool whole = lanes == kLanes<float>;
      constexpr int kCount = decltype(count)::value;
      V values[kCount];
      TFOPS_UNROLL
      for (int v = 0; v < kCount; ++v) {
        const auto load = [&](const float* from) __attribute__((always_inline)) {
          return whole ? Load(from + first + v * kLanes<float>) : LoadFirst(from + first, lanes);
        };
        const V x = load(xs);
        values[v] = kScales && kAdds ? Fma(x, load(factors), load(terms))
                    : kScales        ? x * load(factors)
                    : kAdds          ? x + load(terms)
                                     : x;
      }
      function(values);
      TFOPS_UNROLL
      for (int v = 0; v < kCount; ++v) {
        whole ? Store(values[v], results + first + v * kLanes<float>)
              : StoreFirst(values[v], results + first, lanes);
      }
    };
    int64_t i = 0;
    for (; i + 4 * kLanes<float> <= b.columns; i += 4 * kLanes<float>)
      map(std::integral_constant<int, 4>(), i, kLanes<float>);
    for (; i + kLanes<float> <= b.columns; i += kLanes<float>)
      map(std::integral_constant<int, 1>(), i, kLanes<float>);
    if (i < b.columns) map(std::integral_constant<int, 1>(), i, (b.columns - i) % kLanes<float>);
  }
}

template <typename Function>
TFOPS_INLINE auto Each(Function function) {
  return [function](auto& values) __attribute__((always_inline)) {
    TFOPS_UNROLL
    for (V& value : values) value = function(value);
  };
}

// function(x) * sigmoid(x).
template <typename Function>
TFOPS_INLINE auto Gated(Function function) {
  return [function](auto& values) __attribute__((always_inline)) {
    constexpr int kCount = sizeof(values) / sizeof(V);
    V divisors[kCount];
    TFOPS_UNROLL
    for (int v = 0; v < kCount; ++v) divisors[v] = values[v];
    InvertedSigmoid(divisors);
    TFOPS_UNROLL
    for (int v = 0; v < kCount; ++v) values[v] = function(values[v]) / divisors[v];
  };
}

void Apply(const MapBlock& block) {
  const auto map = [&](auto function) {
    if (block.factor.data == nullptr) {
      return block.term.data == nullptr ? MapRows<false, false>(block, function)
                                        : MapRows<false, true>(block, function);
    }
    return block.term.data == nullptr ? MapRows<true, false>(block, function)
                                      : MapRows<true, true>(block, function);
  };
  const float slope = block.curve.slope;
  const float gain = block.curve.gain;
  switch (block.curve.activation) {
    case Activation::kNone:
      return map(Each([](V x) { return x; }));
    case Activation::kRelu:
      return map(Each([gain](V x) { return Activate<conv::Activation::kRelu>(x) * gain; }));
    case Activation::kRelu6:
      return map(Each([gain](V x) { return Activate<conv::Activation::kRelu6>(x) * gain; }));
    case Activation::kLeakyRelu:
      return map(Each([slope, gain](V x) { return (x > 0 ? x : x * slope) * gain; }));
    case Activation::kSigmoid:
      return map(Gated([gain](V) { return Broadcast(gain); }));
    case Activation::kSwish:
      return map(Gated([gain](V x) { return x * gain; }));
    case Activation::kHardSwish:
      return map(
          Each([gain](V x) { return x * (Activate<conv::Activation::kRelu6>(x + 3) * gain); }));
  }
}

}  // namespace

template <Isa>
const MapKernels& MapKernels::For() {
  static constexpr MapKernels kKernels = {Apply};
  return kKernels;
}
template const MapKernels& MapKernels::For<kIsa>();

}  // namespace tfops::network
