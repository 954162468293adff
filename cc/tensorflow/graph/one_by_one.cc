// On a few cores, each large op of a training step fills them all. Ops that run side by side then
// only take turns on the cores, and wake threads that have nothing to do.
#include <algorithm>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "cc/tensorflow/graph/rules.h"
#include "cc/tensorflow/swapped/inlined.h"
#include "tensorflow/core/platform/cpu_info.h"

namespace tfops::graph {
namespace {

// One pass of a small layer cannot fill more cores, so there its gradients should run side by side.
constexpr int kMostCores = 4;

bool TrainsOnTfops(const tf::Graph& graph) {
  bool trains = false;
  int convolutions = 0;
  int products = 0;
  for (const Node* node : graph.op_nodes()) {
    const std::string& op = node->type_string();
    trains |= IsOurConvolution(node) && absl::EndsWith(op, "Filter");
    convolutions += IsOurConvolution(node) ? 1 : 0;
    products += absl::StrContains(op, "MatMul") || op == "Einsum" ? 1 : 0;
  }
  // The graph of an eager call has one op. And where dense layers or attention do the work, their
  // stock kernels need the threads that tfops would keep.
  return trains && convolutions > std::max(products, 1);
}

}  // namespace

void RunOneByOne(Editor& editor) {
  const int cores = tf::port::MaxParallelism();
  if (cores > kMostCores || !TrainsOnTfops(editor.graph())) return;
  editor.ForEachNode([&](Node* node) {
    if (absl::c_linear_search(kInlinedOps, node->type_string()) &&
        editor.ThreadsOf(node) >= cores && node->attrs().Find("_kernel") == nullptr) {
      node->AddAttr("_kernel", kInlinedLabel);
    }
  });
}

}  // namespace tfops::graph
