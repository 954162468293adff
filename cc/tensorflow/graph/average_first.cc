// An average over pixels and a 1 x 1 convolution can change places. With the average first, all
// three passes of the convolution have a fraction of the pixels. DenseNet's transitions are such.
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "cc/tensorflow/graph/convolution.h"
#include "cc/tensorflow/graph/expressions.h"
#include "cc/tensorflow/graph/rules.h"

namespace tfops::graph {
namespace {

// Whether each pixel of the result is a linear function of that pixel alone, give or take a bias.
bool IsPixelwise(const Node* node) {
  const Value filter = InputOf(node, 1);
  const Shape shape =
      (node->type_string() == "_TfopsConvBackpropFilter" ? ConstantIntegers(filter)
                                                         : VariableShape(filter.node))
          .value_or(Shape());
  const auto text = [node](const char* name) { return AttrOr<std::string>(node, name, "none"); };
  return shape.size() == 4 && shape[0] == 1 && shape[1] == 1 && text("activation") == "none" &&
         AttrOr(node, "strides", Shape()) == Shape{1, 1} && text("padding") != "EXPLICIT" &&
         text("data_format") == "channels_last" && AttrOr(node, "cropped", Shape()).empty();
}

// Whether a pooling or its gradient has fewer windows than pixels, and may move.
bool Shrinks(const Node* pool, const Node* convolution) {
  const auto spatial = [pool](const char* name) {
    return SpatialPart(AttrOr(pool, name, Shape()), 2, conv::Layout::kChannelsLast, 1, 1);
  };
  const Shape strides = spatial("strides");
  // A reference would be read at another time, and may have changed.
  return absl::c_none_of(InputsOf(convolution), IsReference) && !spatial("ksize").empty() &&
         !strides.empty() && strides != Shape{1, 1} &&
         AttrOr<std::string>(pool, "data_format", "") == "NHWC" && OnOneDevice(pool, convolution) &&
         IsPixelwise(convolution);
}

// An `op` with the attributes of `model`, in the place of `origin`.
Node* AddLike(Editor& editor, Node* origin, const Node* model, const std::string& op,
              const std::vector<Value>& inputs) {
  tf::NodeBuilder builder(op == origin->type_string() ? origin->name() : editor.NameFor(origin, op),
                          op);
  for (size_t i = 0; i < inputs.size() && (op != "_TfopsConv" || i < 2); ++i)
    builder.Input(inputs[i]);
  if (op == "_TfopsConv") builder.Input(absl::MakeConstSpan(inputs).subspan(2));
  for (const auto& [name, value] : model->attrs()) {
    if (name[0] != '_' && name != "Tshape") builder.Attr(name, value);
  }
  return editor.Add(origin, builder);
}

// Returns the average of `x`, and makes it only once for the forward pass and the filter gradient.
Node* Average(Editor& editor, Node* origin, const Node* pool, const Value& x) {
  const auto is_alike = [pool](const Node* other) {
    for (const char* name : {"ksize", "strides", "padding", "data_format"}) {
      if (!AreAttrValuesEqual(*other->attrs().Find(name), *pool->attrs().Find(name))) return false;
    }
    return true;
  };
  for (const tf::Edge* edge : x.node->out_edges()) {
    Node* reader = edge->dst();
    if (edge->src_output() == x.index && reader->type_string() == "AvgPool" &&
        !HasControlInput(reader) && OnOneDevice(reader, origin) && is_alike(reader)) {
      return reader;
    }
  }
  return AddLike(editor, origin, pool, "AvgPool", {x});
}

// The shape of `pixels`, with the channels of `sizes`.
Node* WithChannels(Editor& editor, Node* origin, const Value& pixels, const Value& sizes) {
  tf::Tensor is_channels(tf::DT_BOOL, {4});
  for (int axis = 0; axis < 4; ++axis) is_channels.vec<bool>()(axis) = axis == 3;
  return editor.Apply(origin, "Select",
                      {editor.Constant(origin, pixels, is_channels), sizes,
                       editor.Apply(origin, "Shape", {pixels})});
}

void MoveGradient(Editor& editor, Node* node) {
  const std::string& op = node->type_string();
  if (op != "_TfopsConvBackpropInput" && op != "_TfopsConvBackpropFilter") return;
  std::vector<Value> inputs = InputsOf(node);
  Node* spread = inputs[2].node;
  if (spread->type_string() != "AvgPoolGrad" || !Shrinks(spread, node)) return;
  Node* shape = InputOf(spread, 0).node;
  inputs[2] = InputOf(spread, 1);
  if (op == "_TfopsConvBackpropFilter") {
    inputs[0] = Average(editor, node, spread, inputs[0]);
    editor.Replace({spread, node}, AddLike(editor, node, node, op, inputs));
  } else if (MeasuredBy(inputs[0]) || ConstantIntegers(inputs[0]).value_or(Shape()).size() == 4) {
    tf::NodeBuilder cast(editor.NameFor(node, "Cast"), "Cast");
    const Value sizes = editor.Add(node, cast.Input(inputs[0]).Attr("DstT", tf::DT_INT32));
    inputs[0] = WithChannels(editor, node, inputs[2], sizes);
    Node* small = AddLike(editor, node, node, op, inputs);
    editor.CopyControls(node, small);
    editor.Replace({spread, node}, AddLike(editor, node, spread, "AvgPoolGrad", {sizes, small}));
  }
  if (TakesShape(shape)) editor.RemoveIfUnread(shape);
}

void MoveForward(Editor& editor, Node* node) {
  Node* pool = node->type_string() == "_TfopsConv" ? SoleReader(node) : nullptr;
  if (pool == nullptr || pool->type_string() != "AvgPool" || !Shrinks(pool, node)) return;
  std::vector<Value> inputs = InputsOf(node);
  inputs[0] = Average(editor, node, pool, inputs[0]);
  editor.Replace({node, pool}, AddLike(editor, node, node, "_TfopsConv", inputs));
}

}  // namespace

void TakeAveragesFirst(Editor& editor) {
  // The gradients go first, since until then they ask for the shape of the large result.
  editor.ForEachNode([&](Node* node) { MoveGradient(editor, node); });
  editor.ForEachNode([&](Node* node) { MoveForward(editor, node); });
}

}  // namespace tfops::graph
