// What each node could be to a chain.
#ifndef TFOPS_CC_TENSORFLOW_GRAPH_CHAIN_ROLES_H_
#define TFOPS_CC_TENSORFLOW_GRAPH_CHAIN_ROLES_H_

#include <cstdint>
#include <vector>

#include "cc/tensorflow/graph/editor.h"

namespace tfops::graph {

enum class Role : uint8_t {
  kNone,
  kWeight,       // Follows from constants, and from variables that the graph only reads.
  kLayer,        // Works on what changes from call to call.
  kConvolution,  // A layer that makes a chain worth while.
  kSize,         // Helps a Reshape to the size of its input's batch.
};

// By id. `order` has every node, each after its inputs.
std::vector<Role> FindRoles(const Editor& editor, const std::vector<Node*>& order);

// Whether a chain can compute a weight itself.
bool CanTakeIn(const Node* weight);

// The node as the chain's kernel wants it: see swapped/chain_links.h.
tf::NodeDef MemberDef(const Node* node);

}  // namespace tfops::graph

#endif  // TFOPS_CC_TENSORFLOW_GRAPH_CHAIN_ROLES_H_
