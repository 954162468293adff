// The activations that a network applies on the way to or from a convolution.
#ifndef TFOPS_CC_NETWORK_CURVE_H_
#define TFOPS_CC_NETWORK_CURVE_H_

#include <cstdint>

namespace tfops::network {

enum class Activation : uint8_t {
  kNone,
  kRelu,
  kRelu6,
  kLeakyRelu,
  kSigmoid,
  kSwish,
  kHardSwish,  // x * relu6(x + 3). Its division by 6 is left to the gain.
};

// gain * activation(x).
struct Curve {
  Activation activation = Activation::kNone;
  float slope = 0;  // Of a leaky relu.
  float gain = 1;   // Always 1 without an activation.
};

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_CURVE_H_
