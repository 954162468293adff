// The ops that _TfopsChain can stand for, in the terms of cc/network. The pass and the kernel both
// read them through here, so they agree.
#ifndef TFOPS_CC_TENSORFLOW_SWAPPED_CHAIN_LINKS_H_
#define TFOPS_CC_TENSORFLOW_SWAPPED_CHAIN_LINKS_H_

#include <vector>

#include "cc/network/graph.h"
#include "cc/tensorflow/adapter.h"
#include "tensorflow/core/framework/node_def.pb.h"

namespace tfops {

// The pass notes on a node the values of its one integer input, which must be constant. A Reshape's
// may also begin with its own input's batch.
inline constexpr char kIntegersAttr[] = "_tfops_integers";
inline constexpr char kKeepsBatchAttr[] = "_tfops_keeps_batch";

// A node is one or more links. Each but the first takes the result of the one before, and then
// `inputs`, which are indices of the node's.
struct Link {
  network::Operation operation;
  std::vector<int> inputs = {};
};

// Empty if a chain cannot take the node. Its types are for the caller to check.
std::vector<Link> LinksOf(const tf::NodeDef& node);

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_SWAPPED_CHAIN_LINKS_H_
