// Keras 2 and the models that it saved normalize with FusedBatchNorm. This writes it as elementwise
// ops, which later rules fuse with the activations and additions round them. The arithmetic on each
// channel's statistics is in the two ops of swapped/batch_norm.cc.
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "cc/tensorflow/graph/expressions.h"
#include "cc/tensorflow/graph/rules.h"

namespace tfops::graph {
namespace {

constexpr const char* kStatistics = "_TfopsBatchStatistics";

class BatchNormSplitter {
 public:
  BatchNormSplitter(Editor& editor, Node* node)
      : editor_(editor),
        node_(node),
        inputs_(InputsOf(node)),
        format_(AttrOr<std::string>(node, "data_format", "NHWC")) {}

  // The inputs are x, the scale, the offset and the moving mean and variance.
  void Forward() {
    tf::NodeBuilder builder = Builder(kStatistics);
    for (const Value& input : inputs_) builder.Input(input);
    builder.Attr("exponential_avg_factor", AttrOr(node_, "exponential_avg_factor", 1.0f));
    Node* statistics = Add(builder);
    const Value mean(statistics, 0), factor(statistics, 1), offset(statistics, 2);
    const Value centred = Apply("Sub", Widen(inputs_[0]), mean);
    std::vector<Value> outputs = {Narrow(Apply("AddV2", Apply("Mul", centred, factor), offset))};
    for (int i = 3; i < statistics->num_outputs(); ++i) outputs.emplace_back(statistics, i);
    editor_.ReplaceOutputs(node_, outputs);
  }

  // The inputs are dy, x, the scale, and the mean and variance that x was normalized by.
  void Backward() {
    const Value dy = Widen(inputs_[0]);
    // The sums and dx each centre x for themselves, which is cheaper than storing that.
    const auto centred = [&] { return Apply("Sub", Widen(inputs_[1]), Centre(inputs_[3])); };
    tf::NodeBuilder builder = Builder("_TfopsBatchGradient");
    for (const Value& tensor : {inputs_[0], inputs_[1]})
      builder.Input(editor_.Apply(node_, "Shape", {tensor}));
    builder.Input(inputs_[2]).Input(inputs_[3]).Input(inputs_[4]);
    // A frozen layer often has no use for the sums, and then any vector will do.
    const bool learns = AttrOr(node_, "is_training", true);
    const bool sums = learns || absl::c_any_of(node_->out_edges(), [](const tf::Edge* edge) {
                        return edge->src_output() > 0;
                      });
    builder.Input(sums ? Sum(dy) : inputs_[2])
        .Input(sums ? Sum(Apply("Mul", dy, centred())) : inputs_[2]);
    Node* terms = Add(builder);

    const Value factor(terms, 0), shift(terms, 1), slope(terms, 2), nothing(terms, 5);
    Value dx = dy;
    if (learns) dx = Apply("Sub", Apply("Sub", dy, shift), Apply("Mul", centred(), slope));
    editor_.ReplaceOutputs(
        node_, {Narrow(Apply("Mul", dx, factor)), {terms, 3}, {terms, 4}, nothing, nothing});
  }

 private:
  int64_t rank() const { return static_cast<int64_t>(format_.size()); }
  int64_t channel_axis() const { return static_cast<int64_t>(format_.find('C')); }

  tf::NodeBuilder Builder(const char* op) const {
    tf::NodeBuilder builder(node_->name(), op);
    return builder.Attr("rank", rank())
        .Attr("axis", channel_axis())
        .Attr("epsilon", AttrOr(node_, "epsilon", 0.0f))
        .Attr("is_training", AttrOr(node_, "is_training", true));
  }

  // Every output follows from the node that this adds.
  Node* Add(tf::NodeBuilder& builder) {
    Node* added = editor_.Add(node_, builder);
    editor_.CopyControls(node_, added);
    return added;
  }

  Value Apply(const char* op, const Value& a, const Value& b) {
    return editor_.Apply(node_, op, {a, b});
  }

  Value Cast(const Value& x, tf::DataType type) {
    if (x.dt == type) return x;
    tf::NodeBuilder builder(editor_.NameFor(node_, "Cast"), "Cast");
    return editor_.Add(node_, builder.Input(x).Attr("DstT", type));
  }
  Value Widen(const Value& x) { return Cast(x, tf::DT_FLOAT); }
  Value Narrow(const Value& x) { return Cast(x, node_->output_type(0)); }

  // A constant that waited for dy would keep that from fusing, so these wait for the scale.
  Value Integers(const Shape& values) {
    return editor_.Constant(node_, inputs_[2], values, {static_cast<int64_t>(values.size())});
  }

  // The mean, shaped to broadcast along the channels. If the forward pass has it in that shape, the
  // sums can join the activation's gradient, which depends on that tensor too.
  Value Centre(const Value& mean) {
    constexpr int kUsedMean = 5;
    if (mean.node->type_string() == kStatistics && mean.index == kUsedMean &&
        AttrOr<int64_t>(mean.node, "axis", 0) == channel_axis() &&
        AttrOr<int64_t>(mean.node, "rank", 0) == rank())
      return {mean.node, 0};
    Shape shape(rank(), 1);
    shape[channel_axis()] = -1;
    return Apply("Reshape", mean, Integers(shape));
  }

  Value Sum(const Value& x) {
    Shape axes(rank());
    absl::c_iota(axes, 0);
    axes.erase(axes.begin() + channel_axis());
    return Apply("Sum", x, Integers(axes));
  }

  Editor& editor_;
  Node* node_;
  std::vector<Value> inputs_;
  std::string format_;
};

bool IsVersionOf(const Node* node, const std::string& op) {
  const std::string& type = node->type_string();
  return type == op || type == op + "V2" || type == op + "V3";
}

}  // namespace

void SplitBatchNorms(Editor& editor) {
  editor.ForEachNode([&](Node* node) {
    if (IsVersionOf(node, "FusedBatchNorm") && CanMove(editor, node))
      BatchNormSplitter(editor, node).Forward();
  });
  editor.ForEachNode([&](Node* node) {
    if (IsVersionOf(node, "FusedBatchNormGrad") && CanMove(editor, node))
      BatchNormSplitter(editor, node).Backward();
  });
}

}  // namespace tfops::graph
