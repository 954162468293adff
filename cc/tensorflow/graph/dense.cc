#include "cc/tensorflow/graph/rules.h"
#include "tensorflow/core/util/util.h"

namespace tfops::graph {

void SwapDenseGradients(Editor& editor) {
  if (tf::IsMKLEnabled()) return;
  editor.ForEachNode([&](Node* node) {
    if (node->type_string() != "MatMul" || node->output_type(0) != tf::DT_FLOAT ||
        !editor.IsOnLocalCpu(node)) {
      return;
    }
    const bool transpose_a = AttrOr(node, "transpose_a", false);
    if (transpose_a == AttrOr(node, "transpose_b", false)) return;
    tf::NodeBuilder builder(node->name(), "_TfopsMatMul");
    builder.Input(InputOf(node, 0))
        .Input(InputOf(node, 1))
        .Attr("transpose_a", transpose_a)
        .Attr("stock", SerializeStock(node));
    editor.Replace({node}, editor.Add(node, builder));
  });
}

}  // namespace tfops::graph
