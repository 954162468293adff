// What the rules read and change a graph with. It keeps what any rewrite must keep: a node's
// device, its loop's frame, its control edges, and whether a branch that is not taken skips it.
#ifndef TFOPS_CC_TENSORFLOW_GRAPH_EDITOR_H_
#define TFOPS_CC_TENSORFLOW_GRAPH_EDITOR_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cc/conv/algorithm.h"
#include "cc/tensorflow/adapter.h"
#include "tensorflow/core/common_runtime/device_set.h"
#include "tensorflow/core/framework/function.h"
#include "tensorflow/core/graph/graph.h"
#include "tensorflow/core/graph/node_builder.h"

namespace tfops::graph {

using tf::Node;
using Value = tf::NodeBuilder::NodeOut;  // One output of a node.

Value InputOf(const Node* node, int index);
std::vector<Value> InputsOf(const Node* node);

// Whether it has an input of any kind. A constant has one in a loop, or under a control dependency.
bool Waits(const Node* node);

bool OnOneDevice(const Node* a, const Node* b);

// The one node that reads `node`, if that is its first input and it is on the same device.
Node* SoleReader(const Node* node);

// Whether one AddN on the same device reads it, once, and nothing else reads it or waits for it.
bool IsOnlySummed(const Node* node);

// The values of an integer constant.
std::optional<Shape> ConstantIntegers(const Value& value);

// The shape of the variable that `node` reads, if the function is called with it. Grappler trusts
// the same attribute when it folds constants.
std::optional<Shape> VariableShape(const Node* node);

// The tensor whose shape `sizes` is, if it comes from a Shape or a ShapeN.
std::optional<Value> MeasuredBy(const Value& sizes);

// Whether a type is one of the four that tfops computes in.
bool IsFloat(tf::DataType type);
inline bool IsSingleOrHalf(tf::DataType type) { return IsFloat(type) && type != tf::DT_DOUBLE; }

// Whether it is a v1 variable itself, and not a tensor that was read from one.
inline bool IsReference(const Value& value) { return tf::IsRefType(value.dt); }

// An op's name without what oneDNN puts before it in an eager call.
std::string_view StockName(const Node* node);

// Whether it is a pass of a convolution on tfops, swapped or not.
bool IsOurConvolution(const Node* node);

// Whether it is part of a tfops.layers.BatchNormalization, or of its gradient.
bool IsOurNormalization(const Node* node);

// For the attribute "stock": see swapped/stock_kernel.h.
std::string SerializeStock(const Node* node);

// Says in the profile why a node stays as it is.
void Leave(const Node* node, std::string_view reason);

template <typename T>
T AttrOr(const Node* node, const char* name, T value) {
  if (node->attrs().Find(name) != nullptr) GetNodeAttr(node->attrs(), name, &value).IgnoreError();
  return value;
}

class Editor {
 public:
  Editor(tf::Graph& graph, tf::FunctionLibraryDefinition& functions, const tf::DeviceSet& devices,
         std::optional<conv::Algorithm> algorithm, bool owns_call_frame)
      : graph_(graph),
        functions_(functions),
        devices_(devices),
        algorithm_(algorithm),
        owns_call_frame_(owns_call_frame) {}

  // The same for the body of a function.
  Editor For(tf::Graph& body) const { return {body, functions_, devices_, algorithm_, false}; }

  tf::Graph& graph() const { return graph_; }
  tf::FunctionLibraryDefinition& functions() const { return functions_; }
  // The switch's state. While it is off, no rule that needs the algorithm runs.
  bool is_enabled() const { return algorithm_.has_value(); }
  conv::Algorithm algorithm() const { return algorithm_.value_or(conv::Algorithm::kAuto); }

  // Whether the graph is a function that will be called as it is, and not inlined in another.
  bool owns_call_frame() const { return owns_call_frame_; }

  // The first failure. Only a mistake in a rule causes one, and it spoils the graph.
  const absl::Status& status() const { return status_; }
  void Check(const absl::Status& status) { status_.Update(status); }

  // Another process may not have loaded tfops, so its CPUs do not count.
  bool IsOnLocalCpu(const Node* node) const;

  // The threads that its kernel may use, or 0 unless IsOnLocalCpu.
  int ThreadsOf(const Node* node) const;

  // As IsOnLocalCpu, but says so in the profile if it is not.
  bool MayChange(const Node* node) const;

  // Visits the nodes that exist now, except those that are removed before their turn.
  template <typename Visit>
  void ForEachNode(Visit visit) {
    for (int id = 0, end = graph_.num_node_ids(); id < end && status_.ok(); ++id) {
      if (Node* node = graph_.FindNodeId(id); node != nullptr && node->IsOp()) visit(node);
    }
  }

  // These add a node on the device of `origin`, the node that it is made for.
  Node* Add(Node* origin, tf::NodeBuilder& builder);
  Node* Apply(Node* origin, const char* op, const std::vector<Value>& inputs);
  // A constant waits for `beside`, the value that it will be used with.
  Node* Constant(Node* origin, const Value& beside, const tf::Tensor& value);
  Node* Constant(Node* origin, const Value& beside, const Shape& values,
                 const tf::TensorShape& shape);  // As int32.
  std::string NameFor(const Node* origin, std::string_view op);

  // Makes `to` wait for all that `from` waits for by control edges.
  void CopyControls(const Node* from, Node* to);

  // Gives the readers of each of `roots` the output of `result` that has its index. `result`
  // computes them from what `members` read. Those are in topological order, and include the roots.
  // Each that nothing else reads is removed.
  void Replace(const std::vector<Node*>& members, const std::vector<Node*>& roots, Node* result);
  void Replace(const std::vector<Node*>& members, Node* result) {
    Replace(members, {members.back()}, result);
  }

  // Gives the readers of each output of `node` the value that has its index, and removes it. The
  // caller sees to it that those wait for its control inputs.
  void ReplaceOutputs(Node* node, const std::vector<Value>& values);

  // Takes a node without side effects. What waited for it then waits for its inputs.
  void RemoveIfUnread(Node* node);

 private:
  tf::Graph& graph_;
  tf::FunctionLibraryDefinition& functions_;
  const tf::DeviceSet& devices_;
  std::optional<conv::Algorithm> algorithm_;
  bool owns_call_frame_;
  absl::Status status_;
};

}  // namespace tfops::graph

#endif  // TFOPS_CC_TENSORFLOW_GRAPH_EDITOR_H_
