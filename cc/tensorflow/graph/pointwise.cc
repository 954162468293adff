// An expression is a node, its root, with the elementwise nodes that only it needs. It has one
// result, so one op in its place makes no cycle, and runs in just the branches that the root did.
#include "cc/tensorflow/swapped/pointwise.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cc/tensorflow/graph/rules.h"
#include "tensorflow/core/graph/algorithm.h"

namespace tfops::graph {
namespace {

// These bound the values that the kernel keeps in its cache.
constexpr size_t kMostMembers = 16;
constexpr int kMostTerms = 8;

bool Reduces(const Node* node) {
  return node->type_string() == "Sum" || node->type_string() == "Mean";
}

bool Broadcasts(const Node* node) { return node->type_string() == "BroadcastTo"; }

bool TakesShape(const Node* node) {
  return node->type_string() == "Shape" && node->output_type(0) == tf::DT_INT32;
}

bool CanFuse(const Editor& editor, const Node* node) {
  if (node->num_outputs() != 1 || node->output_type(0) != tf::DT_FLOAT) return false;
  if (Reduces(node)) {
    // A sum along one axis has many results, which are better shared out as stock does it.
    const std::optional<Shape> axes = ConstantIntegers(InputOf(node, 1));
    if (!axes || axes->size() < 2) return false;
  } else if (Broadcasts(node)) {
    if (node->input_type(1) != tf::DT_INT32) return false;
  } else if (FindElementwiseOp(node->type_string()) == nullptr || node->num_inputs() > kMostTerms ||
             (node->type_string() == "AddN" && node->num_inputs() < 2)) {
    return false;
  }
  const auto is_reference = [](const Value& input) { return tf::IsRefType(input.dt); };
  const std::vector<Value> inputs = InputsOf(node);
  // A v1 variable is read when the op runs, which must not move.
  return editor.IsOnLocalCpu(node) && std::none_of(inputs.begin(), inputs.end(), is_reference);
}

// Whether computing it in each expression that needs it reads no more than its result would take.
bool IsCheapToRepeat(const Node* node) {
  return Broadcasts(node) || (node->type_string() == "Sub" && Reduces(InputOf(node, 1).node));
}

// The members of each expression, the root first.
std::vector<std::vector<Node*>> FindExpressions(const Editor& editor,
                                                const std::vector<Node*>& readers_first) {
  std::vector<std::vector<Node*>> expressions;
  std::map<const Node*, std::set<size_t>> homes;
  for (Node* node : readers_first) {
    if (!CanFuse(editor, node)) continue;
    std::set<size_t> needed_by;
    bool inner = !Reduces(node);
    for (const tf::Edge* edge : node->out_edges()) {
      if (edge->IsControlEdge()) continue;
      const auto reader = homes.find(edge->dst());
      if (reader != homes.end()) needed_by.insert(reader->second.begin(), reader->second.end());
      inner &= (reader != homes.end() || TakesShape(edge->dst())) &&
               edge->dst()->assigned_device_name() == node->assigned_device_name();
    }
    const auto has_room = [&](size_t home) { return expressions[home].size() < kMostMembers; };
    inner &= !needed_by.empty() && (needed_by.size() == 1 || IsCheapToRepeat(node)) &&
             std::all_of(needed_by.begin(), needed_by.end(), has_room);
    if (!inner) {
      if (Broadcasts(node)) continue;  // It computes nothing, so it is no root.
      needed_by = {expressions.size()};
      expressions.emplace_back();
    }
    for (const size_t home : needed_by) expressions[home].push_back(node);
    homes[node] = std::move(needed_by);
  }
  return expressions;
}

// Gradients ask for the shapes of values that will no longer exist.
void TakeShapeFromInputs(Editor& editor, Node* node) {
  std::vector<Node*> askers;
  for (const tf::Edge* edge : node->out_edges()) {
    if (!edge->IsControlEdge() && TakesShape(edge->dst())) askers.push_back(edge->dst());
  }
  if (askers.empty()) return;
  Node* shape = nullptr;
  for (const Value& input : InputsOf(node)) {
    Value sizes = input;
    if (input.dt == tf::DT_FLOAT) sizes = editor.Apply(node, "Shape", {input});
    shape = shape == nullptr ? sizes.node : editor.Apply(node, "BroadcastArgs", {shape, sizes});
  }
  editor.CopyControls(node, shape);
  for (Node* asker : askers) editor.Replace({asker}, editor.Apply(asker, "Identity", {shape}));
}

// `members` are in topological order. See swapped/pointwise.cc for the attributes.
void Fuse(Editor& editor, const std::vector<Node*>& members) {
  Node* root = members.back();
  std::vector<Value> inputs;
  std::vector<Value> shapes;
  std::map<std::pair<const Node*, int>, int> numbers;
  for (const Node* member : members) {
    for (const Value& input : InputsOf(member)) {
      const bool inner = std::find(members.begin(), members.end(), input.node) != members.end();
      if (input.dt == tf::DT_FLOAT && !inner &&
          numbers.emplace(std::pair(input.node, input.index), inputs.size()).second) {
        inputs.push_back(input);
      }
    }
  }

  std::vector<std::string> ops;
  std::vector<int> operands;
  for (const Node* member : members) {
    if (Reduces(member)) break;
    const std::vector<Value> terms = InputsOf(member);
    int value = numbers.at({terms[0].node, terms[0].index});
    for (size_t i = terms.size() == 1 ? 0 : 1; i < terms.size(); ++i) {
      ops.push_back(member->type_string());
      operands.push_back(value);
      if (Broadcasts(member)) {
        operands.push_back(static_cast<int>(shapes.size()));
        shapes.push_back(terms[i]);
      } else {
        operands.push_back(numbers.at({terms[i].node, terms[i].index}));
      }
      value = static_cast<int>(inputs.size() + ops.size()) - 1;
    }
    numbers[{member, 0}] = value;
  }

  tf::NodeBuilder builder(root->name(), "_TfopsPointwise");
  builder.Input(inputs).Input(shapes).Attr("ops", ops).Attr("operands", operands);
  if (Reduces(root)) {
    builder.Attr("reduction", root->type_string())
        .Attr("axes", *ConstantIntegers(InputOf(root, 1)))
        .Attr("keep_dims", AttrOr(root, "keep_dims", false));
  }
  editor.Replace(members, editor.Add(root, builder));
}

}  // namespace

void FusePointwise(Editor& editor) {
  std::vector<Node*> readers_first;
  tf::GetPostOrder(editor.graph(), &readers_first, tf::NodeComparatorID(),
                   [](const tf::Edge& edge) { return !edge.src()->IsNextIteration(); });
  std::vector<std::vector<Node*>> expressions = FindExpressions(editor, readers_first);

  std::set<const Node*> inner;
  for (const auto& members : expressions) inner.insert(members.begin() + 1, members.end());
  const auto is_outer = [&](const Node* node) { return inner.count(node) == 0; };
  readers_first.erase(std::remove_if(readers_first.begin(), readers_first.end(), is_outer),
                      readers_first.end());
  for (Node* node : readers_first) TakeShapeFromInputs(editor, node);

  for (std::vector<Node*>& members : expressions) {
    std::reverse(members.begin(), members.end());
    if (editor.status().ok() && (members.size() > 1 || Reduces(members[0]))) Fuse(editor, members);
  }
}

}  // namespace tfops::graph
