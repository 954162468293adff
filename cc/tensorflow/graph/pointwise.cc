// Puts an op of swapped/pointwise.cc in the place of each expression.
#include "cc/tensorflow/swapped/pointwise.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "cc/tensorflow/graph/expressions.h"
#include "cc/tensorflow/graph/rules.h"

namespace tfops::graph {
namespace {

// A profile tells layers by name, and the sums that TensorFlow adds to a gradient name none.
std::string NameOf(Editor& editor, const Expression& expression) {
  const Node* root = expression.roots[0];
  for (const Node* member : expression.members) {
    if (root->type_string() == "AddN" && member->type_string() == "Mul") {
      return editor.NameFor(member, "AddN");
    }
  }
  return root->name();
}

// A Tile's input gets a number of its own, since the kernel may put a copy in its place.
std::pair<const Node*, int> KeyOf(const Node* reader, const Value& input) {
  if (Tiles(reader)) return {reader, -1};
  return {input.node, input.index};
}

// The op that adds the expression to a variable or subtracts it, if nothing else waits for it.
Node* UpdateBy(const Editor& editor, const Expression& expression) {
  // A session keeps a stateful kernel under its node's name, and would hand it to the graph of
  // other fetches, where the expression may differ.
  if (!editor.owns_call_frame() || expression.roots.size() != 1) return nullptr;
  const Node* root = expression.roots[0];
  if (Reduces(root) || root->output_type(0) != tf::DT_FLOAT || root->out_edges().size() != 1)
    return nullptr;
  const tf::Edge* edge = *root->out_edges().begin();
  Node* update = edge->dst();
  const std::string& op = update->type_string();
  if ((op != "AssignAddVariableOp" && op != "AssignSubVariableOp") || edge->IsControlEdge() ||
      !OnOneDevice(root, update)) {
    return nullptr;
  }
  // While the expression holds the variable's own tensor, an update would have to copy that.
  for (const Node* member : expression.members) {
    for (const Value& input : InputsOf(member)) {
      if (input.node->type_string() == "ReadVariableOp" &&
          InputOf(input.node, 0).node == InputOf(update, 0).node) {
        return nullptr;
      }
    }
  }
  return update;
}

void Fuse(Editor& editor, const Expression& expression) {
  std::vector<Value> inputs;
  std::map<std::pair<const Node*, int>, int> numbers;
  for (const Node* member : expression.members) {
    for (const Value& input : InputsOf(member)) {
      if (IsFloat(input.dt) && !absl::c_linear_search(expression.members, input.node) &&
          numbers.emplace(KeyOf(member, input), inputs.size()).second) {
        inputs.push_back(input);
      }
    }
  }

  std::vector<Value> shapes;
  std::vector<std::string> ops;
  tf::DataTypeVector types;
  std::vector<float> slopes;
  std::vector<int> operands;
  for (const Node* member : expression.members) {
    const std::vector<Value> terms = OperandsOf(member);
    int& value = numbers[{member, 0}] = numbers.at(KeyOf(member, terms[0]));
    for (size_t i = std::min<size_t>(terms.size() - 1, 1); i < terms.size() && !Reduces(member);
         ++i) {
      const int second = Broadcasts(member) ? static_cast<int>(shapes.size())
                                            : numbers.at(KeyOf(member, terms[i]));
      if (Broadcasts(member)) shapes.push_back(terms[i]);
      operands.insert(operands.end(), {value, second});
      value = static_cast<int>(inputs.size() + ops.size());
      ops.push_back(member->type_string());
      types.push_back(member->output_type(0));
      slopes.push_back(AttrOr(member, "alpha", 0.2f));
    }
  }

  std::vector<int> results;
  tf::DataTypeVector result_types;
  for (const Node* root : expression.roots) {
    results.push_back(numbers.at({root, 0}));
    result_types.push_back(root->output_type(0));
  }
  // A function lists its side effects by name.
  Node* update = UpdateBy(editor, expression);
  tf::NodeBuilder builder(update != nullptr ? update->name() : NameOf(editor, expression),
                          update != nullptr ? "_TfopsUpdate" : "_TfopsPointwise");
  builder.Input(inputs)
      .Input(shapes)
      .Attr("ops", ops)
      .Attr("types", types)
      .Attr("slopes", slopes)
      .Attr("operands", operands)
      .Attr("results", results);
  if (update != nullptr) {
    builder.Input(InputOf(update, 0))
        .Attr("subtracts", update->type_string() == "AssignSubVariableOp");
    std::vector<Node*> members = expression.members;
    members.push_back(update);
    return editor.Replace(members, editor.Add(update, builder));
  }
  builder.Attr("Toutputs", result_types).Attr("stores", !Reduces(expression.roots[0]));
  if (const Node* last = expression.roots.back(); Reduces(last)) {
    builder.Attr("reduction", last->type_string())
        .Attr("axes", AxesOf(last))
        .Attr("keep_dims", AttrOr(last, "keep_dims", false));
  }
  editor.Replace(expression.members, expression.roots, editor.Add(expression.roots[0], builder));
}

bool FeedsConvolution(const Node* node) {
  return absl::c_any_of(node->out_edges(), [](const tf::Edge* edge) {
    const std::string& op = edge->dst()->type_string();
    return edge->dst_input() == 0 && (op == "_TfopsConv" || op == "Tfops>GemmConv");
  });
}

// What follows a convolution in a residual block: the sum, and going back, its relu's gradient.
bool EndsResidualBlock(const Node* node) {
  const std::string& op = node->type_string();
  return (FindElementwiseOp(op)->op == pointwise::Op::kAdd || op == "ReluGrad") &&
         absl::c_any_of(InputsOf(node), [](const Value& x) { return IsOurConvolution(x.node); });
}

// One op alone is left to stock, which starts sooner on a small tensor. Exceptions are ops on a
// convolution's tensors or on a variable, which tend to be large; Erfc and masks, at which stock is
// slow; and sums over the batch, which stock takes in float32, or for a bias even in bfloat16.
bool Pays(const Editor& editor, const Expression& expression) {
  if (expression.members.size() != 1) return expression.members.size() > 1;
  const Node* only = expression.members[0];
  if (Reduces(only)) return SumsOverBatch(only);
  const bool casts_variable =
      only->type_string() == "Cast" && InputOf(only, 0).node->type_string() == "ReadVariableOp";
  return FeedsConvolution(only) || EndsResidualBlock(only) || casts_variable ||
         UpdateBy(editor, expression) != nullptr || only->type_string() == "Erfc" ||
         only->type_string() == "_TfopsMask";
}

// Grappler makes one node of a run of unary ops, such as the exp(-x^2) in GELU's gradient.
void SplitComposition(Editor& editor, Node* node) {
  if (node->type_string() != "_UnaryOpsComposition" || !editor.IsOnLocalCpu(node) ||
      node->output_type(0) == tf::DT_DOUBLE) {
    return;
  }
  const auto ops = AttrOr(node, "op_names", std::vector<std::string>());
  if (ops.empty() || !absl::c_all_of(ops, FindElementwiseOp)) return;
  Value value = InputOf(node, 0);
  for (const std::string& op : ops) {
    value = editor.Apply(node, op.c_str(), {value});
    editor.CopyControls(node, value.node);
  }
  editor.Replace({node}, value.node);
}

bool IsScalarZero(const Node* node) {
  const tf::Tensor value = AttrOr(node, "value", tf::Tensor());
  return node->IsConstant() && value.dims() == 0 &&
         absl::c_all_of(value.tensor_data(), [](char byte) { return byte == 0; });
}

// Dropout and the gradient of a maximum choose between a tensor and 0, for which stock's kernel
// broadcasts element by element.
void MakeMask(Editor& editor, Node* node) {
  if (node->type_string() != "SelectV2" || !IsFloat(node->output_type(0)) ||
      !CanMove(editor, node) || !IsScalarZero(InputOf(node, 2).node)) {
    return;
  }
  tf::NodeBuilder cast(editor.NameFor(node, "Cast"), "Cast");
  Node* mask = editor.Add(node, cast.Input(InputOf(node, 0)).Attr("DstT", node->output_type(0)));
  tf::NodeBuilder builder(node->name(), "_TfopsMask");
  Node* masked = editor.Add(node, builder.Input(InputOf(node, 1)).Input(mask));
  if (Node* zero = InputOf(node, 2).node; Waits(zero)) editor.graph().AddControlEdge(zero, masked);
  editor.Replace({node}, masked);
}

}  // namespace

void PrepareElementwiseOps(Editor& editor) {
  editor.ForEachNode([&](Node* node) { SplitComposition(editor, node); });
  editor.ForEachNode([&](Node* node) { MakeMask(editor, node); });
}

void FusePointwise(Editor& editor) {
  const Expressions expressions = FindExpressions(editor);
  for (Node* node : expressions.inner) TakeShapeFromInputs(editor, node);
  for (const Expression& expression : expressions.all) {
    if (Pays(editor, expression) && editor.status().ok()) Fuse(editor, expression);
  }
}

}  // namespace tfops::graph
