// Saves a batch normalization trips through memory, beyond what fusing its ops can.
#include <vector>

#include "cc/tensorflow/graph/expressions.h"
#include "cc/tensorflow/graph/rules.h"

namespace tfops::graph {
namespace {

bool IsSame(const Value& a, const Value& b) { return a.node == b.node && a.index == b.index; }

bool IsFullMean(const Node* node) {
  return node->type_string() == "Mean" &&
         (node->output_type(0) == tf::DT_FLOAT || node->output_type(0) == tf::DT_DOUBLE) &&
         AttrOr(node, "keep_dims", false);
}

// A reader of `node` that can run in the place of `mean`, because it waits for nothing else.
template <typename Test>
Node* FindReader(const Node* node, const Node* mean, Test test) {
  for (const tf::Edge* edge : node->out_edges()) {
    Node* reader = edge->dst();
    if (!edge->IsControlEdge() && !HasControlInput(reader) && OnOneDevice(reader, mean) &&
        test(reader))
      return reader;
  }
  return nullptr;
}

// tf.nn.moments takes the mean of SquaredDifference(x, mean). From TensorFlow 2.22 on it takes two
// means instead: that of x - mean, and that of its square.
void FuseMoments(Editor& editor, Node* mean) {
  const Value x = InputOf(mean, 0);
  const auto subtracts = [&](const Node* reader) {
    return reader->type_string() == "Sub" && IsSame(InputOf(reader, 0), x);
  };
  const auto squares_difference = [&](const Node* reader) {  // Grappler may swap its operands.
    return reader->type_string() == "SquaredDifference" &&
           (IsSame(InputOf(reader, 0), x) || IsSame(InputOf(reader, 1), x));
  };
  const auto find_mean = [&](const Node* of) {
    return FindReader(of, mean, [&](const Node* reader) {
      return IsFullMean(reader) && AxesOf(reader) == AxesOf(mean);
    });
  };
  const auto is_square = [](const Node* reader) { return reader->type_string() == "Square"; };
  Node* difference = FindReader(mean, mean, subtracts);
  Node* square = difference != nullptr ? FindReader(difference, mean, is_square) : nullptr;
  if (square == nullptr) {
    difference = nullptr;
    square = FindReader(mean, mean, squares_difference);
  }
  Node* squares = square != nullptr ? find_mean(square) : nullptr;
  if (squares == nullptr) return;

  std::vector<Node*> roots = {mean, squares};
  if (Node* rest = difference != nullptr ? find_mean(difference) : nullptr) roots.push_back(rest);
  const bool widens =
      x.node->type_string() == "Cast" && CanFuse(editor, x.node) && OnOneDevice(x.node, mean);
  tf::NodeBuilder builder(mean->name(), "_TfopsMoments");
  builder.Input(widens ? InputOf(x.node, 0) : x)
      .Attr("U", mean->output_type(0))
      .Attr("axes", AxesOf(mean));
  Node* result = editor.Add(mean, builder);
  if (widens) editor.CopyControls(x.node, result);

  TakeShapeFromInputs(editor, square);
  if (difference != nullptr) TakeShapeFromInputs(editor, difference);
  if (widens) TakeShapeFromInputs(editor, x.node);
  std::vector<Node*> members = {mean, square};
  if (difference != nullptr) members = {mean, difference, square};
  members.insert(members.end(), roots.begin() + 1, roots.end());
  editor.Replace(members, roots, result);
}

// A relu has the same slope at its input as at its result. Its gradient goes on into sums that read
// the normalization's input anyway, and can compute the relu's input from that.
void TakeSlopeFromInput(Editor& editor, Node* gradient) {
  const Node* relu = InputOf(gradient, 1).node;
  if (relu->type_string() + "Grad" != gradient->type_string() || !CanFuse(editor, relu) ||
      !OnOneDevice(relu, gradient) || !IsNormalized(InputOf(relu, 0).node)) {
    return;
  }
  editor.CopyControls(relu, gradient);
  editor.Check(editor.graph().UpdateEdge(InputOf(relu, 0).node, 0, gradient, 1));
}

}  // namespace

void ShortenNormalizations(Editor& editor) {
  editor.ForEachNode([&](Node* node) {
    if (IsFullMean(node) && CanMove(editor, node) && SumsOverBatch(node)) FuseMoments(editor, node);
  });
  editor.ForEachNode([&](Node* node) {
    if (node->type_string() == "ReluGrad" || node->type_string() == "Relu6Grad")
      TakeSlopeFromInput(editor, node);
  });
}

}  // namespace tfops::graph
