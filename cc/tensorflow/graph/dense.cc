#include "cc/tensorflow/graph/rules.h"
#include "tensorflow/core/util/util.h"

namespace tfops::graph {

void SwapDenseProducts(Editor& editor) {
  editor.ForEachNode([&](Node* node) {
    if (node->type_string() != "MatMul" || !IsSingleOrHalf(node->output_type(0)) ||
        !editor.IsOnLocalCpu(node)) {
      return;
    }
    const bool transpose_a = AttrOr(node, "transpose_a", false);
    const bool transpose_b = AttrOr(node, "transpose_b", false);
    const bool is_half = node->output_type(0) != tf::DT_FLOAT;
    if (transpose_a && transpose_b) return;
    if (!is_half && !transpose_a && !transpose_b) return;
    // For half types oneDNN may use matrix instructions, which tfops does not.
    if (is_half && tf::IsMKLEnabled()) return;
    tf::NodeBuilder builder(node->name(), "_TfopsMatMul");
    builder.Input(InputOf(node, 0))
        .Input(InputOf(node, 1))
        .Attr("transpose_a", transpose_a)
        .Attr("transpose_b", transpose_b)
        .Attr("stock", SerializeStock(node));
    editor.Replace({node}, editor.Add(node, builder));
  });
}

}  // namespace tfops::graph
