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
  std::string activation = "none";
  std::vector<int64_t> cropped;  // See swapped/conv.cc.

  std::vector<Value> inputs;   // In the stock op's order, and then the bias.
  std::vector<Node*> members;  // The nodes that it stands for. The last gives its result.
};

bool IsConvolution(const Node* node);

// Takes such a node, and says why not if tfops cannot serve it.
Result<Convolution> ReadConvolution(Node* node);

// tf.nn.convolution dilates by moving each lattice into the batch, and back. If that is round this
// convolution, with constant paddings, it becomes a dilation again.
void TakeInSpaceToBatch(Editor& editor, Convolution& convolution);

// Afterwards, a SpaceToBatchND may be left whose shape is still taken, though nothing reads that.
void RemoveUnreadSpaceToBatch(Editor& editor);

}  // namespace tfops::graph

#endif  // TFOPS_CC_TENSORFLOW_GRAPH_CONVOLUTION_H_
