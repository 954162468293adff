#include "cc/tensorflow/swapped/chain_links.h"

#include <string>

#include "absl/algorithm/container.h"
#include "cc/tensorflow/conv_call.h"
#include "cc/tensorflow/swapped/pointwise.h"
#include "tensorflow/core/util/util.h"

namespace tfops {
namespace {

namespace op = network::op;
using Links = std::vector<Link>;
using pointwise::Op;

class Attributes {
 public:
  explicit Attributes(const tf::NodeDef& node) : node_(node) {}

  template <typename T>
  absl::Status GetAttr(const char* name, T* value) const {
    return GetNodeAttr(node_, name, value);
  }

  template <typename T>
  T Or(const char* name, T value) const {
    if (node_.attr().contains(name)) GetAttr(name, &value).IgnoreError();
    return value;
  }

  conv::Layout layout() const {
    return Or<std::string>("data_format", "").rfind("NC", 0) == 0 ? conv::Layout::kChannelsFirst
                                                                  : conv::Layout::kChannelsLast;
  }

 private:
  const tf::NodeDef& node_;
};

Links Convolution(const Attributes& attributes, bool is_swapped) {
  ConvOptions options;
  if (!ReadConvOptions(&attributes, conv::Pass::kForward, &options).ok() ||
      options.algorithm == conv::Algorithm::kNaive)
    return {};
  Links links = {
      {op::Convolution{options.attributes, options.algorithm, attributes.Or("depthwise", false),
                       !is_swapped, attributes.Or("cropped", Shape())},
       {0, 1}}};
  if (attributes.Or("num_bias", 0) > 1) return {};
  if (attributes.Or("num_bias", 0) == 1)
    links.push_back({op::BiasAdd{options.attributes.layout}, {2}});
  switch (options.activation) {
    case conv::Activation::kNone:
      break;
    case conv::Activation::kRelu:
      links.push_back({op::Elementwise{Op::kRelu}});
      break;
    case conv::Activation::kRelu6:
      links.push_back({op::Elementwise{Op::kRelu6}});
      break;
  }
  return links;
}

Links Dense(const Attributes& attributes) {
  if (attributes.Or("transpose_a", false) || attributes.Or("transpose_b", false)) return {};
  Links links = {{op::Dense{}, {0, 1}}};
  for (const std::string& step : attributes.Or("fused_ops", std::vector<std::string>())) {
    if (step == "BiasAdd") {
      // With oneDNN, Grappler also takes a tensor such as [1, channels] for a bias.
      links.push_back(tf::IsMKLEnabled() ? Link{op::Elementwise{Op::kAdd}, {2}}
                                         : Link{op::BiasAdd{conv::Layout::kChannelsLast}, {2}});
    } else if (step == "Relu" || step == "Relu6" || step == "Sigmoid") {
      links.push_back({op::Elementwise{FindElementwiseOp(step)->op}});
    } else {
      return {};
    }
  }
  return links;
}

Links Pool(const Attributes& attributes, bool averages) {
  const auto spatial = [&](const char* name) {
    const Shape list = attributes.Or(name, Shape());
    return list.size() == 4 && list[0] == 1 && list[3] == 1 ? Shape{list[1], list[2]} : Shape();
  };
  const auto padding = attributes.Or<std::string>("padding", "");
  const pool::Attributes pool = {spatial("ksize"), spatial("strides"), padding == "SAME"};
  const bool is_plain = attributes.layout() == conv::Layout::kChannelsLast && padding != "EXPLICIT";
  return is_plain && !pool.window.empty() && !pool.strides.empty()
             ? Links{{op::Pool{pool, averages}, {0}}}
             : Links();
}

Links Elementwise(const std::string& name, const Attributes& attributes) {
  if (name == "Minimum") return {{op::Elementwise{Op::kMinimum}, {0, 1}}};
  if (name == "LeakyRelu") return {{op::LeakyRelu{attributes.Or("alpha", 0.2f)}, {0}}};
  if (name == "Relu" || name == "Relu6" || name == "Sigmoid" || name == "_MklSwish" ||
      name == "Sqrt" || name == "Rsqrt") {
    return {{op::Elementwise{FindElementwiseOp(name)->op}, {0}}};
  }
  if (name == "AddN") {
    Links links = {{op::Identity{}, {0}}};
    for (int i = 1; i < attributes.Or("N", 0); ++i)
      links.push_back({op::Elementwise{Op::kAdd, false}, {i}});
    return links;
  }
  const ElementwiseOp* known = FindElementwiseOp(name);
  const bool is_arithmetic =
      known != nullptr && known->broadcasts && known->op != Op::kSquaredDifference;
  return is_arithmetic ? Links{{op::Elementwise{known->op}, {0, 1}}} : Links();
}

// The ops that have an integer input.
Links Rearrangement(const std::string& name, const Attributes& attributes, const Shape& integers) {
  if (name == "Reshape")
    return {{op::Reshape{integers, attributes.Or(kKeepsBatchAttr, false)}, {0}}};
  if (name == "ExpandDims" && integers.size() == 1) return {{op::ExpandDims{integers[0]}, {0}}};
  if (const auto direction = layout::DirectionOf(integers); name == "Transpose" && direction) {
    return {{op::Transpose{*direction, integers.size()}, {0}}};
  }
  // A mean along the batch belongs to training, and one along a single axis is quicker in stock.
  if (name == "Mean" && integers.size() >= 2 && !absl::c_linear_search(integers, 0)) {
    return {{op::Mean{integers, attributes.Or("keep_dims", false)}, {0}}};
  }
  // These are the channels of an image, in one layout or the other.
  if (name == "ConcatV2" &&
      (integers == Shape{-1} || integers == Shape{3} || integers == Shape{1})) {
    std::vector<int> parts(attributes.Or("N", 0));
    absl::c_iota(parts, 0);
    return {{op::Concat{integers[0]}, parts}};
  }
  const auto is_side = [](int64_t side) { return side >= 0 && side <= conv::kMaxAttribute; };
  if (name == "Pad" && integers.size() == 8 && absl::c_all_of(integers, is_side)) {
    const auto pads = [&](size_t axis) { return integers[2 * axis] + integers[2 * axis + 1] > 0; };
    if (!pads(0) && pads(2) && !(pads(1) && pads(3))) return {{op::Pad{integers}, {0}}};
  }
  return {};
}

}  // namespace

std::vector<Link> LinksOf(const tf::NodeDef& node) {
  const std::string& name = node.op();
  const Attributes attributes(node);
  if (node.attr().contains(kIntegersAttr))
    return Rearrangement(name, attributes, attributes.Or(kIntegersAttr, Shape()));
  if (name == "_TfopsConv" || name == "Tfops>GemmConv")
    return Convolution(attributes, name == "_TfopsConv");
  if (name == "MatMul" || name == "_FusedMatMul") return Dense(attributes);
  if (name == "MaxPool" || name == "AvgPool") return Pool(attributes, name == "AvgPool");
  if (name == "BiasAdd") return {{op::BiasAdd{attributes.layout()}, {0, 1}}};
  if (name == "FusedBatchNormV3" && !attributes.Or("is_training", true) &&
      attributes.Or<std::string>("data_format", "").size() == 4) {
    return {{op::Normalize{attributes.layout(), attributes.Or("epsilon", 0.0f)}, {0, 1, 2, 3, 4}}};
  }
  if (name == "Squeeze") return {{op::Squeeze{attributes.Or("squeeze_dims", Shape())}, {0}}};
  if (name == "Identity") return {{op::Identity{}, {0}}};
  return Elementwise(name, attributes);
}

}  // namespace tfops
