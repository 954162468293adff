#include "cc/tensorflow/graph/convolution.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "cc/tensorflow/graph/rules.h"

namespace tfops::graph {
namespace {

using conv::Pass;

struct StockOp {
  std::string_view name;
  Pass pass;
  size_t spatial_rank;
  bool depthwise;
};

constexpr StockOp kStockOps[] = {
    {"Conv2D", Pass::kForward, 2, false},
    {"Conv2DBackpropInput", Pass::kInputGradient, 2, false},
    {"Conv2DBackpropFilter", Pass::kFilterGradient, 2, false},
    {"Conv3D", Pass::kForward, 3, false},
    {"Conv3DBackpropInputV2", Pass::kInputGradient, 3, false},
    {"Conv3DBackpropFilterV2", Pass::kFilterGradient, 3, false},
    {"DepthwiseConv2dNative", Pass::kForward, 2, true},
    {"DepthwiseConv2dNativeBackpropInput", Pass::kInputGradient, 2, true},
    {"DepthwiseConv2dNativeBackpropFilter", Pass::kFilterGradient, 2, true},
};

const StockOp* FindStockOp(const Node* node) {
  for (const StockOp& op : kStockOps) {
    if (op.name == StockName(node)) return &op;
  }
  return nullptr;
}

void TakeInEpilogue(Convolution& convolution) {
  const bool channels_first = convolution.attributes.layout == conv::Layout::kChannelsFirst;
  Node* next = SoleReader(convolution.members.back());
  if (next != nullptr && next->type_string() == "BiasAdd" &&
      (AttrOr<std::string>(next, "data_format", "") == "NCHW") == channels_first) {
    convolution.inputs.push_back(InputOf(next, 1));
    convolution.members.push_back(next);
    next = SoleReader(next);
  }
  if (next != nullptr && (next->type_string() == "Relu" || next->type_string() == "Relu6")) {
    convolution.activation = absl::AsciiStrToLower(next->type_string());
    convolution.members.push_back(next);
  }
}

// A gradient took the shape of a padded copy, and no longer reads that. If nothing else reads the
// copy, it need not be made.
void RemoveUnreadCopies(Editor& editor) {
  editor.ForEachNode([&](Node* node) {
    for (int i = 0; i < node->num_outputs(); ++i) {
      const std::optional<Value> copy = MeasuredBy({node, i});
      if (!copy) return;
      const std::string& op = copy->node->type_string();
      const auto reads = [i](const tf::Edge* edge) { return edge->src_output() == i; };
      if ((op != "SpaceToBatchND" && op != "Pad") || !OnOneDevice(copy->node, node) ||
          std::any_of(node->out_edges().begin(), node->out_edges().end(), reads)) {
        continue;
      }
      const Value input = InputOf(copy->node, 0);
      editor.CopyControls(copy->node, node);
      editor.Check(editor.graph().UpdateEdge(input.node, input.index, node, i));
      editor.RemoveIfUnread(copy->node);
    }
  });
}

}  // namespace

Shape SpatialPart(Shape list, size_t spatial_rank, conv::Layout layout, int64_t each,
                  int64_t neutral) {
  if (list.size() != (spatial_rank + 2) * each) return {};
  const auto channels =
      layout == conv::Layout::kChannelsFirst ? list.begin() + each : list.end() - each;
  Shape others(list.begin(), list.begin() + each);
  others.insert(others.end(), channels, channels + each);
  list.erase(channels, channels + each);
  list.erase(list.begin(), list.begin() + each);
  return others == Shape(2 * each, neutral) ? list : Shape();
}

bool IsConvolution(const Node* node) { return FindStockOp(node) != nullptr; }

Result<Convolution> ReadConvolution(Node* node) {
  if (!IsFloat(node->output_type(0))) return Error("its type is no float");
  const StockOp& op = *FindStockOp(node);
  Convolution convolution;
  convolution.pass = op.pass;
  convolution.depthwise = op.depthwise;
  convolution.inputs = InputsOf(node);
  convolution.members = {node};

  conv::Attributes& attributes = convolution.attributes;
  const bool channels_first = AttrOr<std::string>(node, "data_format", "").rfind("NC", 0) == 0;
  attributes.layout = channels_first ? conv::Layout::kChannelsFirst : conv::Layout::kChannelsLast;
  const auto spatial = [&](const char* name, int64_t each, int64_t neutral) {
    return SpatialPart(AttrOr(node, name, Shape()), op.spatial_rank, attributes.layout, each,
                       neutral);
  };
  attributes.strides = spatial("strides", 1, 1);
  attributes.dilations = spatial("dilations", 1, 1);
  const auto padding = AttrOr<std::string>(node, "padding", "");
  attributes.padding = padding == "SAME"    ? conv::Padding::kSame
                       : padding == "VALID" ? conv::Padding::kValid
                                            : conv::Padding::kExplicit;
  attributes.explicit_paddings = attributes.padding == conv::Padding::kExplicit
                                     ? spatial("explicit_paddings", 2, 0)
                                     : AttrOr(node, "explicit_paddings", Shape());
  if (!CheckAttributes(attributes).ok()) {
    return Error("tfops does not take its strides or dilations or padding");
  }
  return convolution;
}

void Swap(Editor& editor, Node* node, const Convolution& convolution) {
  const auto& [pass, depthwise, attributes, algorithm, activation, cropped, has_stock_inputs,
               inputs, members] = convolution;
  tf::NodeBuilder builder(node->name(), pass == Pass::kForward ? "_TfopsConv"
                                        : pass == Pass::kInputGradient
                                            ? "_TfopsConvBackpropInput"
                                            : "_TfopsConvBackpropFilter");
  builder.Input(inputs[0]).Input(inputs[1]);
  if (pass == Pass::kForward) {
    builder.Input(absl::MakeConstSpan(inputs).subspan(2)).Attr("activation", activation);
  } else {
    builder.Input(inputs[2]);
  }
  const bool channels_first = attributes.layout == conv::Layout::kChannelsFirst;
  builder.Attr("strides", attributes.strides)
      .Attr("dilations", attributes.dilations)
      .Attr("padding", attributes.padding == conv::Padding::kSame    ? "SAME"
                       : attributes.padding == conv::Padding::kValid ? "VALID"
                                                                     : "EXPLICIT")
      .Attr("explicit_paddings", attributes.explicit_paddings)
      .Attr("data_format", channels_first ? "channels_first" : "channels_last")
      .Attr("algorithm", Name(algorithm))
      .Attr("depthwise", depthwise)
      .Attr("cropped", cropped)
      .Attr("stock", has_stock_inputs ? SerializeStock(node) : "");
  editor.Replace(members, editor.Add(node, builder));
}

void SwapConvolutions(Editor& editor) {
  bool swapped = false;
  editor.ForEachNode([&](Node* node) {
    if (!IsConvolution(node) || !editor.MayChange(node)) return;
    Result<Convolution> read = ReadConvolution(node);
    if (!read.ok()) return Leave(node, read.status().message());
    Convolution convolution = *std::move(read);
    convolution.algorithm = editor.algorithm();
    TakeInSpaceToBatch(editor, convolution);
    TakeInPad(convolution);
    if (convolution.pass == Pass::kForward) TakeInEpilogue(convolution);
    Swap(editor, node, convolution);
    swapped = true;
  });
  if (swapped) RemoveUnreadCopies(editor);
}

}  // namespace tfops::graph
