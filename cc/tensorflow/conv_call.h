// How the attributes and inputs of the convolution ops map to the core's terms. Shape
// inference and the kernels of every device read them through here, so they agree.
#ifndef TFOPS_CC_TENSORFLOW_CONV_CALL_H_
#define TFOPS_CC_TENSORFLOW_CONV_CALL_H_

#include <string>
#include <utility>
#include <vector>

#include "cc/conv/algorithm.h"
#include "cc/conv/epilogue_gradient.h"
#include "cc/conv/problem.h"
#include "cc/tensorflow/adapter.h"

#define TFOPS_FLOAT_ATTR "T: {half, bfloat16, float, double}"
#define TFOPS_LAYOUT_ATTR "data_format: {'channels_last', 'channels_first'} = 'channels_last'"
#define TFOPS_ACTIVATION_ATTR "activation: {'none', 'relu', 'relu6'} = 'none'"

// The lists cover the spatial axes only, and `strides` says how many there are.
#define TFOPS_REGISTER_CONV_OP(name)                  \
  REGISTER_OP(name)                                   \
      .Attr(TFOPS_FLOAT_ATTR)                         \
      .Attr("strides: list(int)")                     \
      .Attr("padding: {'SAME', 'VALID', 'EXPLICIT'}") \
      .Attr("explicit_paddings: list(int) = []")      \
      .Attr("dilations: list(int) = []")              \
      .Attr(TFOPS_LAYOUT_ATTR)                        \
      .Attr("algorithm: string = 'auto'")

namespace tfops {

struct ConvOptions {
  conv::Attributes attributes;
  conv::Algorithm algorithm = conv::Algorithm::kAuto;
  conv::Activation activation = conv::Activation::kNone;
  DType dtype = DType::kFloat32;
};

// These read from anything that has GetAttr. The op definitions restrict the strings' values.
template <typename Context>
absl::Status ReadLayout(Context* context, conv::Layout* layout) {
  std::string name;
  TF_RETURN_IF_ERROR(context->GetAttr("data_format", &name));
  *layout = name == "channels_first" ? conv::Layout::kChannelsFirst : conv::Layout::kChannelsLast;
  return absl::OkStatus();
}

template <typename Context>
absl::Status ReadActivation(Context* context, conv::Activation* activation) {
  std::string name;
  TF_RETURN_IF_ERROR(context->GetAttr("activation", &name));
  for (const auto& [known, value] : {std::pair{"none", conv::Activation::kNone},
                                     {"relu", conv::Activation::kRelu},
                                     {"relu6", conv::Activation::kRelu6}}) {
    *activation = value;
    if (name == known) return absl::OkStatus();
  }
  return ToTf(Error("activation must be none, relu or relu6, got '", name, "'"));
}

template <typename Context>
absl::Status ReadConvOptions(Context* context, conv::Pass pass, ConvOptions* options) {
  conv::Attributes& attributes = options->attributes;
  std::string padding;
  std::string algorithm;
  tf::DataType type = tf::DT_FLOAT;
  TF_RETURN_IF_ERROR(context->GetAttr("T", &type));
  TF_RETURN_IF_ERROR(context->GetAttr("strides", &attributes.strides));
  TF_RETURN_IF_ERROR(context->GetAttr("dilations", &attributes.dilations));
  TF_RETURN_IF_ERROR(context->GetAttr("padding", &padding));
  TF_RETURN_IF_ERROR(context->GetAttr("explicit_paddings", &attributes.explicit_paddings));
  TF_RETURN_IF_ERROR(context->GetAttr("algorithm", &algorithm));
  TF_RETURN_IF_ERROR(ReadLayout(context, &attributes.layout));
  if (pass == conv::Pass::kForward) {
    TF_RETURN_IF_ERROR(ReadActivation(context, &options->activation));
  }

  if (attributes.dilations.empty()) attributes.dilations.assign(attributes.strides.size(), 1);
  attributes.padding = padding == "SAME"    ? conv::Padding::kSame
                       : padding == "VALID" ? conv::Padding::kValid
                                            : conv::Padding::kExplicit;
  const Result<conv::Algorithm> parsed = conv::ParseAlgorithm(algorithm);
  TF_RETURN_IF_ERROR(ToTf(parsed.status()));
  options->algorithm = *parsed;
  options->dtype = DTypeOf(type);
  return ToTf(conv::CheckAttributes(attributes));
}

struct ConvShapes {
  Shape input;
  Shape filter;
  Shape result;  // Of the pass.
};

// Validates the shapes of an op's inputs, given in the op's order. Sizes may be unknown.
absl::Status ResolveConvShapes(conv::Pass pass, const conv::Attributes& attributes,
                               const std::vector<Shape>& inputs, ConvShapes* shapes);

// The same for known sizes, which also give the problem.
absl::Status ResolveConvProblem(conv::Pass pass, const ConvOptions& options,
                                const std::vector<Shape>& inputs, ConvShapes* shapes,
                                conv::Problem* problem);

// Takes the data of an op's inputs, in the op's order. The one left over is a shape carrier.
inline conv::Operands OperandsOf(conv::Pass pass, const ConvOptions& options,
                                 const std::vector<const void*>& inputs, void* result) {
  if (pass == conv::Pass::kInputGradient) return {inputs[2], inputs[1], result};
  if (pass == conv::Pass::kFilterGradient) return {inputs[0], inputs[2], result};
  return {
      inputs[0], inputs[1], result, {inputs.size() == 3 ? inputs[2] : nullptr, options.activation}};
}

// A validated call with its results allocated: all that a device needs in order to run it.
struct ConvCall {
  conv::Problem problem;
  conv::Operands operands;
};

absl::Status PrepareConvCall(tf::OpKernelContext* context, conv::Pass pass,
                             const ConvOptions& options, ConvCall* call);

// The same for Tfops>GemmConvGradEpilogue.
struct EpilogueGradientOptions {
  conv::Layout layout = conv::Layout::kChannelsLast;
  int64_t spatial_rank = 0;
  conv::Activation activation = conv::Activation::kNone;
};

template <typename Context>
absl::Status ReadEpilogueGradientOptions(Context* context, EpilogueGradientOptions* options) {
  TF_RETURN_IF_ERROR(context->GetAttr("spatial_rank", &options->spatial_rank));
  TF_RETURN_IF_ERROR(ReadLayout(context, &options->layout));
  return ReadActivation(context, &options->activation);
}

struct EpilogueGradientCall {
  conv::EpilogueGradientProblem problem;
  conv::EpilogueGradientOperands operands;
};

absl::Status PrepareEpilogueGradientCall(tf::OpKernelContext* context,
                                         const EpilogueGradientOptions& options,
                                         EpilogueGradientCall* call);

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_CONV_CALL_H_
