// The state of tfops.enable(), which holds for the whole process.
#ifndef TFOPS_CC_TENSORFLOW_GRAPH_SWITCH_H_
#define TFOPS_CC_TENSORFLOW_GRAPH_SWITCH_H_

#include <optional>

#include "cc/conv/algorithm.h"

namespace tfops::graph {

// The algorithm that it was given, or nothing while it is off.
std::optional<conv::Algorithm> Enabled();

}  // namespace tfops::graph

#endif  // TFOPS_CC_TENSORFLOW_GRAPH_SWITCH_H_
