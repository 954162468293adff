#include "cc/tensorflow/graph/editor.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/tensorflow/trace.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/util/util.h"

namespace tfops::graph {
namespace {

// A copy, since rewiring changes the set.
std::vector<const tf::Edge*> EdgesOutOf(const Node* node) {
  return {node->out_edges().begin(), node->out_edges().end()};
}

// Those of `member` that `result` does without, as far as they wait for something.
std::vector<Node*> DroppedIntegers(const Node* member, const std::vector<Node*>& members,
                                   const Node* result) {
  const std::vector<Value> kept = InputsOf(result);
  std::vector<Node*> dropped;
  for (const Value& input : InputsOf(member)) {
    const auto is_input = [&](const Value& value) { return value.node == input.node; };
    if (ConstantIntegers(input) && Waits(input.node) && absl::c_none_of(kept, is_input) &&
        !absl::c_linear_search(members, input.node)) {
      dropped.push_back(input.node);
    }
  }
  return dropped;
}

}  // namespace

bool Waits(const Node* node) {
  return absl::c_any_of(node->in_edges(), [](const tf::Edge* edge) { return edge->src()->IsOp(); });
}

Value InputOf(const Node* node, int index) {
  const tf::Edge* edge = nullptr;
  node->input_edge(index, &edge).IgnoreError();
  return {edge->src(), edge->src_output()};
}

std::vector<Value> InputsOf(const Node* node) {
  std::vector<Value> inputs(node->num_inputs());
  for (int i = 0; i < node->num_inputs(); ++i) inputs[i] = InputOf(node, i);
  return inputs;
}

bool OnOneDevice(const Node* a, const Node* b) {
  return a->assigned_device_name() == b->assigned_device_name();
}

bool IsOnlySummed(const Node* node) {
  if (node->out_edges().size() != 1) return false;
  const tf::Edge* edge = *node->out_edges().begin();
  return !edge->IsControlEdge() && edge->dst()->type_string() == "AddN" &&
         OnOneDevice(edge->dst(), node);
}

Node* SoleReader(const Node* node) {
  Node* reader = nullptr;
  for (const tf::Edge* edge : node->out_edges()) {
    if (edge->IsControlEdge()) continue;
    if (reader != nullptr || edge->dst_input() != 0) return nullptr;
    reader = edge->dst();
  }
  return reader != nullptr && OnOneDevice(reader, node) ? reader : nullptr;
}

std::optional<Shape> ConstantIntegers(const Value& value) {
  // A loop's constants enter its frame first.
  if (value.node->IsIdentity() ||
      (value.node->IsEnter() && AttrOr(value.node, "is_constant", false))) {
    return ConstantIntegers(InputOf(value.node, 0));
  }
  if (!value.node->IsConstant() || (value.dt != tf::DT_INT32 && value.dt != tf::DT_INT64)) {
    return std::nullopt;
  }
  return IntegersOf(AttrOr(value.node, "value", tf::Tensor(value.dt, {0})));
}

std::optional<Shape> VariableShape(const Node* node) {
  if (node->type_string() == "Cast") node = InputOf(node, 0).node;
  if (node->type_string() != "ReadVariableOp") return std::nullopt;
  const auto shapes =
      AttrOr(InputOf(node, 0).node, "_handle_shapes", std::vector<tf::PartialTensorShape>());
  tf::TensorShape shape;
  if (shapes.size() != 1 || !shapes[0].AsTensorShape(&shape)) return std::nullopt;
  return ShapeOf(shape);
}

std::optional<Value> MeasuredBy(const Value& sizes) {
  const std::string& op = sizes.node->type_string();
  if (op != "Shape" && op != "ShapeN") return std::nullopt;
  return InputOf(sizes.node, sizes.index);
}

bool IsFloat(tf::DataType type) {
  return type == tf::DT_HALF || type == tf::DT_BFLOAT16 || type == tf::DT_FLOAT ||
         type == tf::DT_DOUBLE;
}

std::string_view StockName(const Node* node) {
  return absl::StripPrefix(node->type_string(), "_MklNative");
}

bool IsOurConvolution(const Node* node) {
  return absl::StartsWith(node->type_string(), "_TfopsConv") ||
         absl::StartsWith(node->type_string(), "Tfops>GemmConv");
}

// The scope is that of tfops/layers/normalization.py.
bool IsOurNormalization(const Node* node) {
  for (std::string_view scope : absl::StrSplit(node->name(), '/')) {
    // TensorFlow numbers a scope that it has used before.
    if (absl::ConsumePrefix(&scope, "tfops_normalization") &&
        scope.find_first_not_of("_0123456789") == std::string_view::npos) {
      return true;
    }
  }
  return false;
}

std::string SerializeStock(const Node* node) {
  // Never one of oneDNN's convolutions, which on odd shapes abort or return unwritten memory.
  tf::NodeDef stock = node->def();
  stock.set_op(std::string(StockName(node)));
  for (const char* name : {"_kernel", "is_filter_const"}) stock.mutable_attr()->erase(name);
  // Its transpose and product, though, are what TensorFlow would have run, and may be faster.
  if ((stock.op() == "Transpose" || stock.op() == "MatMul") && tf::IsMKLEnabled()) {
    tf::NodeDef twin = stock;
    twin.set_op("_Mkl" + stock.op());
    tf::AddNodeAttr("_kernel", "MklNameChangeOp", &twin);
    if (tf::KernelDefAvailable(tf::DEVICE_CPU, twin)) stock = twin;
  }
  // A kernel is made only for a node with as many inputs as its op has, whatever their names.
  stock.clear_input();
  for (int i = 0; i < node->num_inputs(); ++i) stock.add_input("input");
  return stock.SerializeAsString();
}

void Leave(const Node* node, std::string_view reason) {
  TraceStock(node->name(), StockName(node), reason);
}

bool Editor::IsOnLocalCpu(const Node* node) const {
  const tf::Device* device = devices_.FindDeviceByName(node->assigned_device_name());
  return device != nullptr && device->device_type() == tf::DEVICE_CPU && device->IsLocal();
}

int Editor::ThreadsOf(const Node* node) const {
  if (!IsOnLocalCpu(node)) return 0;
  const tf::Device* device = devices_.FindDeviceByName(node->assigned_device_name());
  return device->tensorflow_cpu_worker_threads()->num_threads;
}

bool Editor::MayChange(const Node* node) const {
  if (IsOnLocalCpu(node)) return true;
  Leave(node, "it is not on a CPU of this process");
  return false;
}

Node* Editor::Add(Node* origin, tf::NodeBuilder& builder) {
  Node* node = nullptr;
  Check(builder.Device(origin->requested_device())
            .AssignedDevice(origin->assigned_device_name())
            .Finalize(&graph_, &node));
  return node != nullptr ? node : origin;
}

Node* Editor::Apply(Node* origin, const char* op, const std::vector<Value>& inputs) {
  tf::NodeBuilder builder(NameFor(origin, op), op);
  for (const Value& input : inputs) builder.Input(input);
  return Add(origin, builder);
}

Node* Editor::Constant(Node* origin, const Value& beside, const tf::Tensor& value) {
  // A node without inputs would lie outside every loop.
  return Add(origin, tf::NodeBuilder(NameFor(origin, "Const"), "Const")
                         .Attr("dtype", value.dtype())
                         .Attr("value", value)
                         .ControlInput(beside.node));
}

Node* Editor::Constant(Node* origin, const Value& beside, const Shape& values,
                       const tf::TensorShape& shape) {
  tf::Tensor tensor(tf::DT_INT32, shape);
  std::copy(values.begin(), values.end(), tensor.flat<int32_t>().data());
  return Constant(origin, beside, tensor);
}

// Within the origin's scope, so that the profile counts it to the same layer.
std::string Editor::NameFor(const Node* origin, std::string_view op) {
  return Concat(origin->name(), ".tfops.", op, ".", graph_.num_node_ids());
}

void Editor::CopyControls(const Node* from, Node* to) {
  for (const tf::Edge* edge : from->in_edges()) {
    if (edge->IsControlEdge()) graph_.AddControlEdge(edge->src(), to);
  }
}

void Editor::Replace(const std::vector<Node*>& members, const std::vector<Node*>& roots,
                     Node* result) {
  if (!status_.ok()) return;
  for (const Node* member : members) CopyControls(member, result);
  // A constant that became an attribute may have been all that tied its reader to a loop, or put it
  // after another op. One root's constant may also wait for another root, so of several roots, only
  // its own readers wait for it.
  std::vector<Value> outputs;
  outputs.reserve(roots.size());
  for (size_t i = 0; i < roots.size(); ++i) {
    Value& output = outputs.emplace_back(result, static_cast<int>(i));
    for (const Node* member : roots.size() == 1 ? members : std::vector{roots[i]}) {
      for (Node* constant : DroppedIntegers(member, members, result)) {
        if (roots.size() > 1) output = Apply(result, "Identity", {output});
        graph_.AddControlEdge(constant, output.node);
      }
    }
  }
  for (size_t i = 0; i < roots.size(); ++i) {
    for (const tf::Edge* edge : EdgesOutOf(roots[i])) {
      if (edge->IsControlEdge()) {
        graph_.AddControlEdge(outputs[i].node, edge->dst());
        graph_.RemoveControlEdge(edge);
      } else {
        Check(graph_.UpdateEdge(outputs[i].node, outputs[i].index, edge->dst(), edge->dst_input()));
      }
    }
  }
  for (auto member = members.rbegin(); member != members.rend(); ++member) RemoveIfUnread(*member);
}

void Editor::ReplaceOutputs(Node* node, const std::vector<Value>& values) {
  if (!status_.ok()) return;
  for (const tf::Edge* edge : EdgesOutOf(node)) {
    if (edge->IsControlEdge()) continue;
    const Value& value = values[edge->src_output()];
    Check(graph_.UpdateEdge(value.node, value.index, edge->dst(), edge->dst_input()));
  }
  RemoveIfUnread(node);
}

void Editor::RemoveIfUnread(Node* node) {
  std::vector<Node*> waiting;
  for (const tf::Edge* edge : node->out_edges()) {
    if (!edge->IsControlEdge()) return;
    if (edge->dst()->IsOp()) waiting.push_back(edge->dst());
  }
  for (const tf::Edge* edge : EdgesOutOf(node)) graph_.RemoveControlEdge(edge);
  if (!waiting.empty()) {
    for (const Value& input : InputsOf(node)) {
      // A control edge from a Switch fires whichever branch is taken.
      Node* source = input.node->IsSwitch() ? Apply(node, "Identity", {input}) : input.node;
      for (Node* waiter : waiting) graph_.AddControlEdge(source, waiter);
    }
    for (Node* waiter : waiting) CopyControls(node, waiter);
  }
  graph_.RemoveNode(node);
}

}  // namespace tfops::graph
