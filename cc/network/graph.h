// A network for inference in float32, as its caller describes it. It has no shapes: those come with
// each call.
#ifndef TFOPS_CC_NETWORK_GRAPH_H_
#define TFOPS_CC_NETWORK_GRAPH_H_

#include <cstdint>
#include <variant>
#include <vector>

#include "cc/conv/algorithm.h"
#include "cc/conv/problem.h"
#include "cc/layout/problem.h"
#include "cc/pointwise/kernels.h"
#include "cc/pool/problem.h"

namespace tfops::network {

// Each operation means what TensorFlow's op does. A filter follows from weights alone.
namespace op {

struct Convolution {  // Of an input and a filter.
  conv::Attributes attributes;
  conv::Algorithm algorithm = conv::Algorithm::kAuto;
  bool depthwise = false;  // The filter is then [height, width, channels, multiplier].
  bool insists = false;    // Otherwise an algorithm that cannot serve it gives way to kAuto.
  Shape cropped = {};      // See CheckBlocks.
};
struct Dense {};  // Of a matrix and a filter.
struct BiasAdd {
  conv::Layout layout;
};
struct Normalize {  // Of an input, and its scale, offset, mean and variance.
  conv::Layout layout;
  float epsilon;
};
struct Elementwise {  // Of one or two operands.
  pointwise::Op op;
  bool broadcasts = true;
};
struct LeakyRelu {
  float slope;
};
struct Pool {
  pool::Attributes attributes;
  bool averages;
};
struct Pad {  // With zeros, before and after each of four axes.
  Shape paddings;
};
struct Mean {
  Shape axes;
  bool keep_dims;
};
struct Concat {
  int64_t axis;
};
struct Reshape {
  Shape sizes;               // One may be -1.
  bool keeps_batch = false;  // The input's first size then comes before these.
};
struct Squeeze {
  Shape axes;
};
struct ExpandDims {
  int64_t axis;
};
struct Transpose {
  layout::Direction direction;
  size_t rank;
};
struct Identity {};

}  // namespace op

using Operation =
    std::variant<op::Convolution, op::Dense, op::BiasAdd, op::Normalize, op::Elementwise,
                 op::LeakyRelu, op::Pool, op::Pad, op::Mean, op::Concat, op::Reshape, op::Squeeze,
                 op::ExpandDims, op::Transpose, op::Identity>;

struct Node {
  Operation operation;
  std::vector<int> inputs;
};

// Tensors are numbered: first the inputs, then the weights, and then the result of each node.
struct Graph {
  int inputs = 0;
  std::vector<Node> nodes;  // In topological order.
  std::vector<int> outputs;
};

struct Weight {
  const float* data;
  Shape shape;
};

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_GRAPH_H_
