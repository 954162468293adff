// The pass behind tfops.enable(). TensorFlow runs it on each graph that it instantiates, an eager
// call's included, and on nothing that it saves. With the switch off, it only changes graphs
// that have layers of tfops, and leaves their stock convolutions alone.
//
// It runs late: after Grappler, which thus sees and optimizes the stock graph, and after a
// session's feeds and fetches have become nodes, so that no tensor is wanted without an edge to
// show it. Only oneDNN's pass is still to come.
#include <algorithm>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>

#include "cc/simd/isa.h"
#include "cc/tensorflow/graph/rules.h"
#include "cc/tensorflow/graph/switch.h"
#include "tensorflow/core/common_runtime/function_body.h"
#include "tensorflow/core/common_runtime/function_def_utils.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/framework/graph_to_functiondef.h"
#include "tensorflow/core/graph/algorithm.h"

namespace tfops::graph {
namespace {

bool Rewrite(Editor& editor);

// Points `function` at a rewritten copy, if anything in it changes.
bool RewriteBody(Editor& outer, const Node* caller, tf::NameAttrList& function) {
  const tf::FunctionDef* stock = outer.functions().Find(function.name());
  std::unique_ptr<tf::FunctionBody> body;
  if (stock == nullptr || !function.attr().empty() ||
      !tf::FunctionDefToBodyHelper(*stock, tf::AttrSlice(), &outer.functions(), &body).ok()) {
    return false;
  }
  for (Node* node : body->graph->op_nodes()) {
    node->set_assigned_device_name(caller->assigned_device_name());
  }
  Editor editor = outer.For(*body->graph);
  if (!Rewrite(editor) || !editor.status().ok()) return false;

  const auto side_effect = [stock](const Node* node) -> std::optional<std::string> {
    for (const auto& [output, name] : stock->control_ret()) {
      if (name == node->name()) return output;
    }
    return std::nullopt;
  };
  // TensorFlow keeps instantiated functions by name.
  const char* state = outer.is_enabled() ? Name(outer.algorithm()) : "off";
  const std::string name = Concat(function.name(), "_tfops_", state, "_", caller->id());
  tf::FunctionDef copy;
  if (!tf::GraphToFunctionDef(*body->graph, name, side_effect, &copy).ok()) return false;
  *copy.mutable_attr() = stock->attr();
  if (!outer.functions().Contains(name)) outer.Check(outer.functions().AddFunctionDef(copy));
  function.set_name(name);
  return true;
}

bool HasBodies(const Node* node) {
  return node->IsIfNode() || node->IsWhileNode() || node->IsCaseNode();
}

// Control flow has usually become part of the graph by now. Where it has not, as under the
// single-threaded executor, TensorFlow runs no pass on its bodies.
bool RewriteBodies(Editor& editor) {
  bool changed = false;
  editor.ForEachNode([&](Node* node) {
    if (!HasBodies(node) || !editor.IsOnLocalCpu(node)) return;
    auto attributes = node->def().attr();
    for (auto& [name, value] : attributes) {
      bool rewritten = value.has_func() && RewriteBody(editor, node, *value.mutable_func());
      for (int i = 0; i < value.list().func_size(); ++i) {
        rewritten |= RewriteBody(editor, node, *value.mutable_list()->mutable_func(i));
      }
      if (!rewritten) continue;
      node->ClearAttr(name);
      node->AddAttr(name, value);
      changed = true;
    }
  });
  return changed;
}

bool HasOurLayers(const tf::Graph& graph) {
  const auto nodes = graph.op_nodes();
  return std::any_of(nodes.begin(), nodes.end(), [](const Node* node) {
    return IsOurConvolution(node) || IsOurNormalization(node);
  });
}

// Returns whether anything changed.
bool Rewrite(Editor& editor) {
  const int ids = editor.graph().num_node_ids();
  const auto apply = [&](std::initializer_list<void (*)(Editor&)> rules) {
    for (const auto rule : rules) {
      if (editor.graph().num_node_ids() != ids) tf::FixupSourceAndSinkEdges(&editor.graph());
      if (editor.status().ok()) rule(editor);
    }
  };
  if (editor.is_enabled()) apply({InlineKerasCalls, SplitFusedConvolutions, SwapConvolutions});
  // Elementwise ops are fused for the sake of normalization, which comes with convolutions.
  const bool has_layers = HasOurLayers(editor.graph());
  if (has_layers && editor.is_enabled()) apply({ChainLayers});
  if (has_layers) {
    apply({AdoptOwnConvolutions, TakeAveragesFirst, AccumulateGradients, SplitBatchNorms,
           ShortenNormalizations, PrepareElementwiseOps, FusePointwise, SwapDenseProducts,
           SwapOtherPooling});
  }
  if (editor.is_enabled()) apply({SwapMovement});
  if (has_layers || editor.is_enabled()) apply({SwapMaxPoolGradients});
  if (has_layers) apply({SwapCopies, RunOneByOne});
  const bool added_nodes = editor.graph().num_node_ids() != ids;
  if (added_nodes) tf::FixupSourceAndSinkEdges(&editor.graph());
  return RewriteBodies(editor) || added_nodes;
}

class TfopsPass final : public tf::GraphOptimizationPass {
 public:
  absl::Status Run(const tf::GraphOptimizationPassOptions& options) override {
    if (options.graph == nullptr || options.flib_def == nullptr || options.device_set == nullptr)
      return absl::OkStatus();
    const std::optional<conv::Algorithm> algorithm = Enabled();
    const auto nodes = (*options.graph)->op_nodes();
    if (!algorithm && !HasOurLayers(**options.graph) &&
        std::none_of(nodes.begin(), nodes.end(), HasBodies))
      return absl::OkStatus();
    Editor editor(**options.graph, *options.flib_def, *options.device_set, algorithm,
                  options.is_function_graph);
    if (Rewrite(editor) || algorithm) editor.Check(ToTf(simd::ActiveIsa().status()));
    return editor.status();
  }
};

// After XLA's passes, which end at phase 60, so that its automatic clusters stay as they were.
REGISTER_OPTIMIZATION(tf::OptimizationPassRegistry::POST_REWRITE_FOR_EXEC, 100, TfopsPass);

}  // namespace
}  // namespace tfops::graph
