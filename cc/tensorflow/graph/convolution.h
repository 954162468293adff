// A stock convolution in the terms of tfops. It grows as it takes in the nodes around it.
#ifndef TFOPS_CC_TENSORFLOW_GRAPH_CONVOLUTION_H_
#define TFOPS_CC_TENSORFLOW_GRAPH_CONVOLUTION_H_

#include <string>
#include <vector>

#include "cc/conv/problem.h"
#include "cc/tensorflow/graph/editor.h"

namespace tfops::graph {

struct Convolution {
  conv::Pass pass = conv::Pass::kForward;
  bool depthwise = false;
  conv::Attributes attributes;
  conv::Algorithm algorithm = conv::Algorithm::kAuto;
  std::string activation = "none";
  std::vector<int64_t> cropped;  // See swapped/conv.cc.

  bool has_stock_inputs = true;  // So that the stock kernel could take a call.
  std::vector<Value> inputs;     // In the stock op's order, and then the bias.
  std::vector<Node*> members;    // The nodes that it stands for. The last gives its result.
};

// A stock list has `each` entries for every axis, and `neutral` ones for the batch and the
// channels. Any other comes back empty, which no check passes.
Shape SpatialPart(Shape list, size_t spatial_rank, conv::Layout layout, int64_t each,
                  int64_t neutral);

bool IsConvolution(const Node* node);

// Takes such a node, and says why not if tfops cannot serve it.
Result<Convolution> ReadConvolution(Node* node);

// Puts an op of swapped/conv.cc in the place of its members. That gets the name of `node`, by which
// a user knows it.
void Swap(Editor& editor, Node* node, const Convolution& convolution);

// tf.nn.convolution dilates by moving each lattice into the batch, and back. If that is round this
// convolution, with constant paddings, it becomes a dilation again.
void TakeInSpaceToBatch(Editor& editor, Convolution& convolution);

// The same for a constant Pad before it.
void TakeInPad(Convolution& convolution);

}  // namespace tfops::graph

#endif  // TFOPS_CC_TENSORFLOW_GRAPH_CONVOLUTION_H_
