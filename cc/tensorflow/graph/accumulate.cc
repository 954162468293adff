// Where a tensor feeds several layers, its gradient is the sum of theirs. A product that adds into
// that sum saves a tensor, and at a stride it has no zeros to write.
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "cc/tensorflow/graph/expressions.h"
#include "cc/tensorflow/graph/rules.h"

namespace tfops::graph {
namespace {

// Only the general GEMM accumulates, so this takes the layers that would run on it, or no faster.
bool CanAccumulate(const Node* node) {
  constexpr int64_t kLeastChannels = 128;
  constexpr int64_t kMostStride = 8;
  if (node->type_string() != "_TfopsConvBackpropInput" || !IsOnlySummed(node)) return false;
  const Shape filter = VariableShape(InputOf(node, 1).node).value_or(Shape());
  const auto text = [node](const char* name) { return AttrOr<std::string>(node, name, ""); };
  const auto is_short = [](int64_t stride) { return stride <= kMostStride; };
  return filter.size() == 4 && filter[0] == 1 && filter[1] == 1 && filter[2] >= kLeastChannels &&
         !AttrOr(node, "depthwise", true) && text("data_format") == "channels_last" &&
         text("algorithm") != "naive" &&
         absl::c_all_of(AttrOr(node, "strides", Shape()), is_short) &&
         absl::c_none_of(InputsOf(node), IsReference);
}

Node* AddInto(Editor& editor, Node* gradient, const Value& addend) {
  tf::NodeBuilder builder(gradient->name(), "_TfopsConvBackpropInputAdd");
  for (const Value& input : InputsOf(gradient)) builder.Input(input);
  for (const auto& [name, value] : gradient->attrs()) {
    if (name[0] != '_' && name != "stock") builder.Attr(name, value);
  }
  return editor.Add(gradient, builder.Input(addend).Attr("stock", ""));
}

void Accumulate(Editor& editor, Node* sum) {
  std::vector<Node*> gradients;
  std::vector<Value> others;
  for (const Value& term : InputsOf(sum))
    CanAccumulate(term.node) ? gradients.push_back(term.node) : others.push_back(term);
  if (others.empty()) {
    others.emplace_back(gradients.back());
    gradients.pop_back();
  }
  if (gradients.empty()) return;

  tf::NodeBuilder rest(editor.NameFor(sum, "AddN"), "AddN");
  Value total = others.size() == 1 ? others[0] : editor.Add(sum, rest.Input(others));
  for (Node* gradient : gradients) {
    total = AddInto(editor, gradient, total);
    editor.CopyControls(gradient, total.node);
  }
  gradients.push_back(sum);
  editor.Replace(gradients, total.node);
}

}  // namespace

void AccumulateGradients(Editor& editor) {
  editor.ForEachNode([&](Node* node) {
    if (node->type_string() == "AddN" && node->output_type(0) == tf::DT_FLOAT &&
        CanMove(editor, node))
      Accumulate(editor, node);
  });
}

}  // namespace tfops::graph
