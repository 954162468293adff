#include <string>

#include "cc/tensorflow/graph/convolution.h"
#include "cc/tensorflow/graph/rules.h"

namespace tfops::graph {
namespace {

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
  tf::NodeBuilder builder(node->name(), "_Tfops" + node->type_string());
  for (const Value& input : InputsOf(node)) builder.Input(input);
  builder.Attr("window", window)
      .Attr("strides", strides)
      .Attr("same", padding == "SAME")
      .Attr("stock", SerializeStock(node));
  editor.Replace({node}, editor.Add(node, builder));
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
