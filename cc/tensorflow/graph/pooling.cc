#include <algorithm>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "cc/tensorflow/graph/convolution.h"
#include "cc/tensorflow/graph/rules.h"

namespace tfops::graph {
namespace {

// CheckGradientLimits passes any window up to this, so that stock's kernel will not be missed.
constexpr int64_t kMostSideWithNeighbours = 32;

// The borders of a constant Pad of the height and the width, or else nothing.
Shape ZerosOf(const Node* pad, const Node* pool) {
  if (pad->type_string() != "Pad" || !OnOneDevice(pad, pool) || IsReference(InputOf(pad, 0)))
    return {};
  const Shape zeros = SpatialPart(ConstantIntegers(InputOf(pad, 1)).value_or(Shape()), 2,
                                  conv::Layout::kChannelsLast, 2, 0);
  const auto is_valid = [](int64_t size) { return size >= 0 && size <= conv::kMaxAttribute; };
  return absl::c_all_of(zeros, is_valid) ? zeros : Shape();
}

// Where a size is unknown, an average's gradient asks for the shape of a Pad's result. Working that
// out from the Pad's input spares running the Pad.
void MeasureWithoutPadding(Editor& editor, Node* gradient) {
  Node* shape = InputOf(gradient, 0).node;
  if (shape->type_string() != "Shape") return;
  Node* pad = InputOf(shape, 0).node;
  const Shape zeros = ZerosOf(pad, shape);
  if (zeros.empty()) return;
  const Value x = InputOf(pad, 0);
  const Shape added = {0, zeros[0] + zeros[1], zeros[2] + zeros[3], 0};
  editor.Replace({pad, shape}, editor.Apply(shape, "AddV2",
                                            {editor.Apply(shape, "Shape", {x}),
                                             editor.Constant(shape, x, added, {4})}));
}

void SwapPool(Editor& editor, Node* node) {
  const auto spatial = [&](const char* name) {
    return SpatialPart(AttrOr(node, name, Shape()), 2, conv::Layout::kChannelsLast, 1, 1);
  };
  const Shape window = spatial("ksize");
  const Shape strides = spatial("strides");
  const auto padding = AttrOr<std::string>(node, "padding", "");
  if (window.empty() || strides.empty() || padding == "EXPLICIT" ||
      AttrOr<std::string>(node, "data_format", "") != "NHWC") {
    return Leave(node, "tfops does not take its window or layout or padding");
  }

  const std::string& op = node->type_string();
  const bool is_gradient = absl::EndsWith(op, "Grad");
  const bool takes_neighbours =
      padding == "VALID" && std::max(window[0], window[1]) <= kMostSideWithNeighbours;
  if (takes_neighbours && op == "AvgPoolGrad") MeasureWithoutPadding(editor, node);
  std::vector<Value> inputs = InputsOf(node);
  std::vector<Node*> members = {node};
  const Shape zeros =
      takes_neighbours && op != "AvgPoolGrad" ? ZerosOf(inputs[0].node, node) : Shape();
  if (!zeros.empty()) {
    members.insert(members.begin(), inputs[0].node);
    inputs[0] = InputOf(inputs[0].node, 0);
  }
  std::vector<Value> slice;
  if (Node* reader = takes_neighbours && is_gradient ? SoleReader(node) : nullptr;
      reader != nullptr && reader->type_string() == "Slice") {
    members.push_back(reader);
    slice = {InputOf(reader, 1), InputOf(reader, 2)};
  }

  tf::NodeBuilder builder(node->name(), "_Tfops" + op);
  for (const Value& input : inputs) builder.Input(input);
  if (is_gradient) builder.Input(slice);
  builder.Attr("window", window)
      .Attr("strides", strides)
      .Attr("same", padding == "SAME")
      .Attr("zeros", zeros)
      .Attr("stock", members.size() == 1 ? SerializeStock(node) : "");
  editor.Replace(members, editor.Add(node, builder));
}

}  // namespace

void SwapMaxPoolGradients(Editor& editor) {
  editor.ForEachNode([&](Node* node) {
    if (node->type_string() != "MaxPoolGrad" || !editor.MayChange(node)) return;
    if (!IsFloat(node->output_type(0))) return Leave(node, "its type is no float");
    SwapPool(editor, node);
  });
}

void SwapOtherPooling(Editor& editor) {
  editor.ForEachNode([&](Node* node) {
    const std::string& op = node->type_string();
    if ((op == "MaxPool" || op == "AvgPool" || op == "AvgPoolGrad") &&
        IsSingleOrHalf(node->output_type(0)) && editor.IsOnLocalCpu(node)) {
      SwapPool(editor, node);
    }
  });
}

}  // namespace tfops::graph
