// The epilogue: what happens to the forward pass's sums on their way to memory. The CPU, CUDA and
// XLA all read this one description.
//
// Whatever depends on the activation is a switch without a default, and whoever applies an epilogue
// binds all of its fields by name. So a new activation or step does not compile until every device
// handles it.
#ifndef TFOPS_CC_CONV_EPILOGUE_H_
#define TFOPS_CC_CONV_EPILOGUE_H_

#include <cstdint>

namespace tfops::conv {

enum class Activation : uint8_t { kNone, kRelu, kRelu6 };

// result = activation(sum + bias). T is void where the dtype is known only at run time.
template <typename T>
struct Epilogue {
  const T* bias = nullptr;  // One for each channel, or null.
  Activation activation = Activation::kNone;

  // The same epilogue, with the channels counted from `channel`.
  constexpr Epilogue From(int64_t channel) const {
    return {bias != nullptr ? bias + channel : nullptr, activation};
  }

  template <typename Element>
  constexpr Epilogue<Element> As() const {
    return {static_cast<const Element*>(bias), activation};
  }
};

// V is a number or a vector of them. Comparisons keep a NaN, which min and max would swallow.
template <typename V>
[[gnu::always_inline]] constexpr V Activate(Activation activation, V x) {
  const V zero = {};
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return x < zero ? zero : x;
    case Activation::kRelu6:
      x = x < zero ? zero : x;
      return x > zero + 6 ? zero + 6 : x;
  }
  return x;
}

// The gradient of x, from the activation's result y and its gradient dy. At a corner it is zero, as
// in TensorFlow's ReluGrad and Relu6Grad.
template <typename V>
[[gnu::always_inline]] constexpr V ActivationGradient(Activation activation, V y, V dy) {
  const V zero = {};
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return y > zero ? dy : zero;
    case Activation::kRelu6:
      dy = y > zero ? dy : zero;
      return y < zero + 6 ? dy : zero;
  }
  return dy;
}

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_EPILOGUE_H_
