// Turns a graph into steps, and checks its shapes as TensorFlow's ops would.
#ifndef TFOPS_CC_NETWORK_LOWER_H_
#define TFOPS_CC_NETWORK_LOWER_H_

#include <vector>

#include "cc/network/steps.h"
#include "cc/simd/isa.h"

namespace tfops::network {

// It also refuses some valid calls, such as one with an empty tensor. The steps point into
// `weights`.
Result<Steps> Lower(const Graph& graph, const std::vector<Shape>& inputs,
                    const std::vector<Weight>& weights, simd::Isa isa);

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_LOWER_H_
