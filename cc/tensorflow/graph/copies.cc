#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "cc/tensorflow/graph/rules.h"

namespace tfops::graph {

void SwapCopies(Editor& editor) {
  static constexpr const char* kCopies[] = {"Slice", "StridedSlice", "StridedSliceGrad", "Pad",
                                            "ConcatV2"};
  editor.ForEachNode([&](Node* node) {
    const std::string& op = node->type_string();
    if (!absl::c_linear_search(kCopies, op) || !IsFloat(node->output_type(0)) ||
        !editor.IsOnLocalCpu(node)) {
      return;
    }
    if (AttrOr(node, "Index", tf::DT_INT32) == tf::DT_INT16) return;  // StridedSlice allows it.
    const std::vector<Value> inputs = InputsOf(node);
    tf::NodeBuilder builder(node->name(), "_Tfops" + op);
    if (op == "ConcatV2") {
      builder.Input(absl::MakeConstSpan(inputs).first(inputs.size() - 1)).Input(inputs.back());
    } else {
      for (const Value& input : inputs) builder.Input(input);
    }
    editor.Replace({node}, editor.Add(node, builder.Attr("stock", SerializeStock(node))));
  });
}

}  // namespace tfops::graph
