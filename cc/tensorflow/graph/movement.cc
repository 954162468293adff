#include <optional>

#include "cc/layout/problem.h"
#include "cc/tensorflow/graph/rules.h"

namespace tfops::graph {
namespace {

void SwapGather(Editor& editor, Node* node) {
  const bool variable = node->type_string() == "ResourceGather";
  tf::NodeBuilder builder(node->name(), variable ? "_TfopsResourceGather" : "_TfopsGather");
  builder.Input(InputsOf(node))
      .Attr("T", node->output_type(0))
      .Attr("batch_dims", AttrOr(node, "batch_dims", 0))
      .Attr("stock", SerializeStock(node));
  editor.Replace({node}, editor.Add(node, builder));
}

void SwapTranspose(Editor& editor, Node* node) {
  const std::optional<Shape> order = ConstantIntegers(InputOf(node, 1));
  if (order && !layout::DirectionOf(*order)) return Leave(node, "it is no layout conversion");
  tf::NodeBuilder builder(node->name(), "_TfopsTranspose");
  builder.Input(InputOf(node, 0)).Input(InputOf(node, 1)).Attr("stock", SerializeStock(node));
  editor.Replace({node}, editor.Add(node, builder));
}

}  // namespace

void SwapMovement(Editor& editor) {
  editor.ForEachNode([&](Node* node) {
    const std::string& op = node->type_string();
    const bool gathers = op == "Gather" || op == "GatherV2" || op == "ResourceGather";
    if ((!gathers && op != "Transpose") || !editor.MayChange(node)) return;
    if (!IsFloat(node->output_type(0))) return Leave(node, "its type is no float");
    (gathers ? SwapGather : SwapTranspose)(editor, node);
  });
}

}  // namespace tfops::graph
