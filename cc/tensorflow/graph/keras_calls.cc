#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "cc/tensorflow/graph/convolution.h"
#include "cc/tensorflow/graph/rules.h"
#include "tensorflow/core/common_runtime/function_body.h"
#include "tensorflow/core/common_runtime/function_def_utils.h"
#include "tensorflow/core/common_runtime/inline_function_utils.h"

namespace tfops::graph {
namespace {

// Keras 3 has the first two names for those functions, and Keras 2 the third. A trace of one, or of
// its gradient, is called such as `__inference__conv_xla_12`.
bool IsKerasConvolution(const Node* node) {
  if (!node->IsPartitionedCall()) return false;
  std::string function = AttrOr(node, "f", tf::NameAttrList()).name();
  function.erase(function.find_last_not_of("_0123456789") + 1);
  return absl::EndsWith(function, "__conv_xla") || absl::EndsWith(function, "__run_conv") ||
         absl::EndsWith(function, "__jit_compiled_convolution_op");
}

// TensorFlow calls a gradient's function outside of its layer's scope, and so hides it in a
// profile. It reads what the forward call saved, in the outputs after the first.
void NameGradient(Node* call) {
  if (call->op_def().is_stateful()) return;  // Its name may be listed among the side effects.
  for (const Value& input : InputsOf(call)) {
    if (input.index > 0 && IsKerasConvolution(input.node)) {
      return call->set_name(Concat("gradient_tape/", input.node->name(), "/", call->name()));
    }
  }
}

bool RunsWithoutXla(Node* node) {
  if (IsConvolution(node)) return ReadConvolution(node).ok();
  return !node->IsFunctionCall() && tf::KernelDefAvailable(tf::DEVICE_CPU, node->def());
}

void Inline(Editor& editor, Node* call) {
  const tf::NameAttrList function = AttrOr(call, "f", tf::NameAttrList());
  const tf::FunctionDef* definition = editor.functions().Find(function.name());
  std::unique_ptr<tf::FunctionBody> body;
  if (definition == nullptr ||
      !tf::FunctionDefToBodyHelper(*definition, tf::AttrSlice(&function.attr()),
                                   &editor.functions(), &body)
           .ok()) {
    return;
  }
  tf::InlineFunctionBodyOptions options;
  options.ignore_noinline = true;
  // The enclosing function may list the call, by name, among its side effects.
  options.keep_caller_node = tf::InlineFunctionBodyOptions::KeepCallerNode::kTargetable;
  options.inlined_function_body_placer = tf::InlinedFunctionBodyPlacer::SingleDevice();
  const auto nodes = body->graph->op_nodes();
  if (std::none_of(nodes.begin(), nodes.end(), IsConvolution) ||
      !std::all_of(nodes.begin(), nodes.end(), RunsWithoutXla) ||
      !tf::ValidateInlining(call, body.get(), options).ok()) {
    return Leave(call, "XLA compiles it and tfops cannot run all of it");
  }
  const std::string device = call->assigned_device_name();
  const int first_new = editor.graph().num_node_ids();
  editor.Check(
      tf::InlineFunctionBody(editor.functions(), &editor.graph(), call, body.get(), options));
  editor.ForEachNode([&](Node* node) {
    if (node->id() >= first_new) node->set_assigned_device_name(device);
  });
}

}  // namespace

void InlineKerasCalls(Editor& editor) {
  std::vector<Node*> calls;
  editor.ForEachNode([&](Node* node) {
    if (!node->IsPartitionedCall()) return;
    if (IsKerasConvolution(node)) {
      if (editor.MayChange(node)) calls.push_back(node);
    } else if (AttrOr(node, "_XlaMustCompile", false)) {
      Leave(node, "it is under jit_compile=True and XLA compiles all of it");
    }
  });
  for (Node* call : calls) NameGradient(call);
  for (Node* call : calls) Inline(editor, call);
}

}  // namespace tfops::graph
