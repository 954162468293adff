// Grappler fuses a convolution with what follows it, and lists that in the attribute "fused_ops".
// Which steps it takes in depends on the release and on oneDNN.
#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/strip.h"
#include "cc/tensorflow/graph/convolution.h"
#include "cc/tensorflow/graph/rules.h"
#include "tensorflow/core/util/util.h"

namespace tfops::graph {
namespace {

// How many of the fused node's further inputs a step reads, or -1 if it is not known here.
int ArgumentsOf(const std::string& step, tf::DataType type) {
  if (step == "BiasAdd" || step == "Add") return 1;
  if (step == "FusedBatchNorm") return type == tf::DT_FLOAT ? 4 : -1;
  for (const char* activation : {"Relu", "Relu6", "Elu", "LeakyRelu", "Tanh", "Sigmoid",
                                 "_MklSwish", "_FusedHardSwish", "Mish"}) {
    if (step == activation) return 0;
  }
  return -1;
}

class Splitter {
 public:
  Splitter(Editor& editor, Node* fused)
      : editor_(editor),
        fused_(fused),
        inputs_(InputsOf(fused)),
        steps_(AttrOr(fused, "fused_ops", std::vector<std::string>())),
        channels_first_(AttrOr<std::string>(fused, "data_format", "").rfind("NC", 0) == 0) {}

  bool Understands() const {
    const tf::DataType type = fused_->output_type(0);
    size_t arguments = 0;
    for (const std::string& step : steps_) {
      if (ArgumentsOf(step, type) < 0) return false;
      arguments += ArgumentsOf(step, type);
    }
    const auto has_type = [type](const Value& input) { return input.dt == type; };
    const size_t pads = AttrOr(fused_, "padding_list", Shape()).size();
    return IsFloat(type) && inputs_.size() == 2 + arguments && (pads == 0 || pads == 10) &&
           std::all_of(inputs_.begin(), inputs_.end(), has_type) &&
           AttrOr<std::string>(fused_, "data_format", "") != "NCHW_VECT_C" &&
           AttrOr<std::string>(fused_, "filter_format", "HWIO") == "HWIO";
  }

  void Split() {
    Node* result = Convolve();
    const Value* arguments = inputs_.data() + 2;
    for (const std::string& step : steps_) {
      result = Apply(step, result, arguments);
      arguments += ArgumentsOf(step, fused_->output_type(0));
    }
    editor_.Replace({fused_}, result);
  }

 private:
  Node* Convolve() {
    Value input = inputs_[0];
    if (const Shape pads = AttrOr(fused_, "padding_list", Shape()); !pads.empty()) {
      input = editor_.Apply(fused_, "Pad", {input, editor_.Constant(fused_, input, pads, {5, 2})});
    }
    tf::NodeBuilder builder(fused_->name(), absl::StripPrefix(fused_->type_string(), "_Fused"));
    builder.Input(input).Input(inputs_[1]);
    for (const char* name :
         {"strides", "dilations", "padding", "explicit_paddings", "data_format"}) {
      if (const tf::AttrValue* value = fused_->attrs().Find(name)) builder.Attr(name, *value);
    }
    return editor_.Add(fused_, builder);
  }

  Node* Apply(const std::string& step, Node* x, const Value* arguments) {
    if (step == "Add") return Apply("AddV2", {x, arguments[0]});
    if (step == "FusedBatchNorm") return Normalize(x, arguments);
    if (step == "Mish") return Apply("Mul", {x, Apply("Tanh", {Apply("Softplus", {x})})});
    if (step == "_FusedHardSwish") {
      Node* gate = Apply("Relu6", {Apply("AddV2", {x, Scalar(x, 3)})});
      return Apply("Mul", {x, Apply("Mul", {gate, Scalar(x, 1.0f / 6)})});
    }
    tf::NodeBuilder builder(editor_.NameFor(fused_, step), step);
    builder.Input(x);
    if (step == "LeakyRelu") builder.Attr("alpha", AttrOr(fused_, "leakyrelu_alpha", 0.2f));
    if (step == "BiasAdd") {
      // With oneDNN, an addition of a tensor such as [1, 1, 1, channels] counts as a bias too.
      builder.Input(tf::IsMKLEnabled() ? Reshape(arguments[0], {-1}) : arguments[0])
          .Attr("data_format", channels_first_ ? "NCHW" : "NHWC");
    }
    return editor_.Add(fused_, builder);
  }

  // Takes the scale, the offset, the mean and the variance.
  Node* Normalize(Node* x, const Value* arguments) {
    Node* variance =
        Apply("AddV2", {arguments[3], Scalar(arguments[3], AttrOr(fused_, "epsilon", 0.0f))});
    Node* factor = Apply("Mul", {arguments[0], Apply("Rsqrt", {variance})});
    Node* shift = Apply("Sub", {arguments[1], Apply("Mul", {arguments[2], factor})});
    if (channels_first_) {
      Shape each_channel(AttrOr(fused_, "strides", Shape()).size(), 1);
      each_channel.at(1) = -1;
      factor = Reshape(factor, each_channel);
      shift = Reshape(shift, each_channel);
    }
    return Apply("AddV2", {Apply("Mul", {x, factor}), shift});
  }

  Node* Apply(const char* op, const std::vector<Value>& inputs) {
    return editor_.Apply(fused_, op, inputs);
  }

  Node* Reshape(const Value& x, const Shape& shape) {
    const tf::TensorShape rank = {static_cast<int64_t>(shape.size())};
    return Apply("Reshape", {x, editor_.Constant(fused_, x, shape, rank)});
  }

  Node* Scalar(const Value& beside, float value) {
    const tf::DataType type = fused_->output_type(0);
    return editor_.Constant(fused_, beside,
                            type == tf::DT_HALF       ? tf::Tensor(Eigen::half(value))
                            : type == tf::DT_BFLOAT16 ? tf::Tensor(tf::bfloat16(value))
                            : type == tf::DT_FLOAT    ? tf::Tensor(value)
                                                      : tf::Tensor(double{value}));
  }

  Editor& editor_;
  Node* fused_;
  std::vector<Value> inputs_;
  std::vector<std::string> steps_;
  bool channels_first_;
};

// With oneDNN, it also fuses a batch normalization with its relu.
void SplitNormalization(Editor& editor, Node* fused) {
  if (!editor.IsOnLocalCpu(fused) || fused->num_inputs() != 5 ||
      AttrOr<std::string>(fused, "activation_mode", "") != "Relu") {
    return;
  }
  tf::NodeBuilder builder(fused->name(), "FusedBatchNormV3");
  for (const Value& input : InputsOf(fused)) builder.Input(input);
  for (const char* name : {"epsilon", "exponential_avg_factor", "data_format", "is_training"})
    builder.Attr(name, *fused->attrs().Find(name));
  Node* normalized = editor.Add(fused, builder);
  editor.CopyControls(fused, normalized);
  std::vector<Value> outputs = {editor.Apply(fused, "Relu", {normalized})};
  for (int i = 1; i < fused->num_outputs(); ++i) outputs.emplace_back(normalized, i);
  editor.ReplaceOutputs(fused, outputs);
}

}  // namespace

void SplitFusedConvolutions(Editor& editor) {
  editor.ForEachNode([&](Node* node) {
    const std::string& op = node->type_string();
    if (op == "_FusedBatchNormEx") return SplitNormalization(editor, node);
    if (op != "_FusedConv2D" && op != "_FusedConv3D" && op != "_FusedDepthwiseConv2dNative") return;
    if (!editor.MayChange(node)) return;
    Splitter splitter(editor, node);
    if (!splitter.Understands())
      return Leave(node, "Grappler fused it with an op unknown to tfops");
    splitter.Split();
  });
}

}  // namespace tfops::graph
