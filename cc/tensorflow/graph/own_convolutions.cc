// The convolutions of tfops's own layers need no swapping. But where one can take in a neighbour,
// it becomes the op that a stock one would, on which the rules for that are written.
#include <algorithm>
#include <optional>
#include <string>

#include "cc/tensorflow/graph/convolution.h"
#include "cc/tensorflow/graph/rules.h"

namespace tfops::graph {
namespace {

using conv::Pass;

// Its inputs are as they came, so a gradient still has a shape carrier for its sizes.
std::optional<Convolution> ReadOwn(Node* node) {
  const std::string& op = node->type_string();
  Convolution convolution;
  if (op == "Tfops>GemmConvGradInput") {
    convolution.pass = Pass::kInputGradient;
  } else if (op == "Tfops>GemmConvGradFilter") {
    convolution.pass = Pass::kFilterGradient;
  } else if (op != "Tfops>GemmConv" || node->num_inputs() > 3) {
    return std::nullopt;
  }
  const auto text = [node](const char* name) { return AttrOr<std::string>(node, name, ""); };
  // An algorithm that is asked for by name must fail where it cannot serve.
  if (text("algorithm") != "auto" || text("padding") == "EXPLICIT") return std::nullopt;

  conv::Attributes& attributes = convolution.attributes;
  attributes.strides = AttrOr(node, "strides", Shape());
  attributes.dilations = AttrOr(node, "dilations", Shape());
  if (attributes.dilations.empty()) attributes.dilations.assign(attributes.strides.size(), 1);
  attributes.padding = text("padding") == "SAME" ? conv::Padding::kSame : conv::Padding::kValid;
  attributes.explicit_paddings = AttrOr(node, "explicit_paddings", Shape());
  if (text("data_format") == "channels_first") attributes.layout = conv::Layout::kChannelsFirst;
  if (!CheckAttributes(attributes).ok()) return std::nullopt;
  if (convolution.pass == Pass::kForward) convolution.activation = text("activation");
  convolution.has_stock_inputs = false;
  convolution.inputs = InputsOf(node);
  convolution.members = {node};
  return convolution;
}

// The sizes of a constant carrier, as a constant of their own.
Node* SizesOf(Editor& editor, Node* node, const Value& carrier) {
  if (!carrier.node->IsConstant()) return nullptr;
  Shape sizes;
  const tf::Tensor value = AttrOr(carrier.node, "value", tf::Tensor());
  if (!CarriedShape("", ShapeOf(value.shape()), &sizes).ok()) return nullptr;
  tf::Tensor vector(tf::DT_INT64, {static_cast<int64_t>(sizes.size())});
  std::copy(sizes.begin(), sizes.end(), vector.flat<int64_t>().data());
  return editor.Constant(node, carrier, vector);
}

bool IsBesideAverage(const Convolution& convolution) {
  if (convolution.attributes.strides != Shape{1, 1}) return false;
  if (convolution.pass != Pass::kForward)
    return convolution.inputs[2].node->type_string() == "AvgPoolGrad";
  const Node* reader = SoleReader(convolution.members[0]);
  return reader != nullptr && reader->type_string() == "AvgPool";
}

void Adopt(Editor& editor, Node* node) {
  std::optional<Convolution> convolution = ReadOwn(node);
  if (!convolution || !editor.IsOnLocalCpu(node)) return;
  Node* sizes = nullptr;
  if (convolution->pass != Pass::kForward) {
    Value& carrier = convolution->inputs[convolution->pass == Pass::kInputGradient ? 0 : 1];
    sizes = SizesOf(editor, node, carrier);
    if (sizes == nullptr) return;
    carrier = sizes;
  }
  TakeInPad(*convolution);
  const bool is_summed = convolution->pass == Pass::kInputGradient && IsOnlySummed(node);
  if (convolution->members.size() > 1 || is_summed || IsBesideAverage(*convolution))
    Swap(editor, node, *convolution);
  if (sizes != nullptr) editor.RemoveIfUnread(sizes);
}

}  // namespace

void AdoptOwnConvolutions(Editor& editor) {
  editor.ForEachNode([&](Node* node) { Adopt(editor, node); });
}

}  // namespace tfops::graph
