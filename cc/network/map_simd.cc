#include "cc/conv/epilogue.h"
#include "cc/network/map_kernel.h"
#include "cc/simd/exp.h"
#include "cc/simd/vec.h"

namespace tfops::network {
namespace {

using namespace simd;
using V = Vec<float>;

template <bool kScales, bool kAdds, typename Function>
[[gnu::noinline]] void MapRows(const MapBlock& block, Function function) {
  const auto [rows, columns, x, factor, term, curve, result] = block;
  for (int64_t row = 0; row < rows; ++row) {
    const float* xs = x.data + row * x.pitch;
    const float* factors = kScales ? factor.data + row * factor.pitch : nullptr;
    const float* terms = kAdds ? term.data + row * term.pitch : nullptr;
    const auto compute = [&](auto load) __attribute__((always_inline)) {
      if constexpr (kScales && kAdds) return function(Fma(load(xs), load(factors), load(terms)));
      if constexpr (kScales) return function(load(xs) * load(factors));
      if constexpr (kAdds) return function(load(xs) + load(terms));
      return function(load(xs));
    };
    float* to = result.data + row * result.pitch;
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + kLanes<float> <= columns; i += kLanes<float>) {
      Store(compute([i](const float* from) { return Load(from + i); }), to + i);
    }
    if (const int64_t rest = columns - i; rest > 0) {
      StoreFirst(compute([i, rest](const float* from) { return LoadFirst(from + i, rest); }),
                 to + i, rest);
    }
  }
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
      return map([](V x) { return x; });
    case Activation::kRelu:
      return map([gain](V x) { return Activate(conv::Activation::kRelu, x) * gain; });
    case Activation::kRelu6:
      return map([gain](V x) { return Activate(conv::Activation::kRelu6, x) * gain; });
    case Activation::kLeakyRelu:
      return map([slope, gain](V x) { return (x > 0 ? x : x * slope) * gain; });
    case Activation::kSigmoid:
      return map([gain](V x) { return gain / (1 + Exp(-x)); });
    case Activation::kSwish:
      return map([gain](V x) { return x * gain / (1 + Exp(-x)); });
    case Activation::kHardSwish:
      return map([gain](V x) { return x * (Activate(conv::Activation::kRelu6, x + 3) * gain); });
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
