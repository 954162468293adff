// The convolution ops: definitions, shape inference and CPU kernels. Their names, inputs and
// attributes are stored in SavedModels, so they can only gain attributes that have defaults.
#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "cc/conv/cpu/convolve.h"
#include "cc/conv/cpu/epilogue_gradient.h"
#include "cc/conv/cpu/plan.h"
#include "cc/tensorflow/conv_call.h"
#include "tensorflow/core/framework/op.h"

namespace tfops {

using conv::Pass;

absl::Status ResolveConvShapes(Pass pass, const conv::Attributes& attributes,
                               const std::vector<Shape>& inputs, ConvShapes* shapes) {
  shapes->input = inputs[0];
  shapes->filter = inputs[1];
  if (pass == Pass::kInputGradient) {
    TF_RETURN_IF_ERROR(CarriedShape("input_shape", inputs[0], &shapes->input));
  } else if (pass == Pass::kFilterGradient) {
    TF_RETURN_IF_ERROR(CarriedShape("filter_shape", inputs[1], &shapes->filter));
  }
  const Result<Shape> output = conv::OutputShape(shapes->input, shapes->filter, attributes);
  TF_RETURN_IF_ERROR(ToTf(output.status()));

  if (pass == Pass::kForward) {
    shapes->result = *output;
    if (inputs.size() > 3) return ToTf(Error("num_bias must be 0 or 1, got ", inputs.size() - 2));
    return inputs.size() == 2 ? absl::OkStatus() : ToTf(CheckBias(inputs[2], *output, attributes));
  }
  shapes->result = pass == Pass::kInputGradient ? shapes->input : shapes->filter;
  return ToTf(CheckOutputGradient(inputs[2], *output, shapes->input, shapes->filter, attributes));
}

absl::Status ResolveConvProblem(Pass pass, const ConvOptions& options,
                                const std::vector<Shape>& inputs, ConvShapes* shapes,
                                conv::Problem* problem) {
  TF_RETURN_IF_ERROR(ResolveConvShapes(pass, options.attributes, inputs, shapes));
  const Result<conv::Problem> made =
      MakeProblem(shapes->input, shapes->filter, options.attributes, options.dtype);
  if (made.ok()) *problem = *made;
  return ToTf(made.status());
}

absl::Status PrepareConvCall(tf::OpKernelContext* context, Pass pass, const ConvOptions& options,
                             ConvCall* call) {
  std::vector<Shape> inputs(context->num_inputs());
  std::vector<const void*> data(inputs.size());
  for (int i = 0; i < context->num_inputs(); ++i) {
    inputs[i] = ShapeOf(context->input(i).shape());
    data[i] = context->input(i).data();
  }
  ConvShapes shapes;
  tf::Tensor* result = nullptr;
  TF_RETURN_IF_ERROR(ResolveConvProblem(pass, options, inputs, &shapes, &call->problem));
  TF_RETURN_IF_ERROR(AllocateOutput(context, 0, shapes.result, &result));
  call->operands = OperandsOf(pass, options, data, result->data());
  return absl::OkStatus();
}

absl::Status PrepareEpilogueGradientCall(tf::OpKernelContext* context,
                                         const EpilogueGradientOptions& options,
                                         EpilogueGradientCall* call) {
  const tf::Tensor& gradient = context->input(0);
  const tf::Tensor& output = context->input(1);
  const Result<conv::EpilogueGradientProblem> problem = conv::MakeEpilogueGradientProblem(
      ShapeOf(gradient.shape()), ShapeOf(output.shape()), options.layout, options.spatial_rank,
      options.activation, DTypeOf(gradient.dtype()));
  TF_RETURN_IF_ERROR(ToTf(problem.status()));

  tf::Tensor* masked = nullptr;
  if (options.activation == conv::Activation::kNone) {
    context->set_output(0, gradient);
  } else {
    TF_RETURN_IF_ERROR(AllocateOutput(context, 0, ShapeOf(gradient.shape()), &masked, {0}));
  }
  tf::Tensor* bias_gradient = nullptr;
  TF_RETURN_IF_ERROR(AllocateOutput(context, 1, {problem->channels}, &bias_gradient));
  *call = {*problem,
           {gradient.data(), output.data(), masked != nullptr ? masked->data() : nullptr,
            bias_gradient->data()}};
  return absl::OkStatus();
}

namespace {

// An input of unknown rank stands in as all unknown sizes, of the rank that the others imply.
template <Pass kPass>
absl::Status InferConvShape(InferenceContext* context) {
  ConvOptions options;
  TF_RETURN_IF_ERROR(ReadConvOptions(context, kPass, &options));
  const int filter_rank = static_cast<int>(options.attributes.strides.size()) + 2;
  const int input_carried = kPass == Pass::kInputGradient ? 1 : 0;
  int input_rank = filter_rank;
  bool rank_known = true;
  if (InferenceContext::RankKnown(context->input(0))) {
    input_rank = InferenceContext::Rank(context->input(0)) - input_carried;
  } else if (kPass != Pass::kForward && InferenceContext::RankKnown(context->input(2))) {
    input_rank = InferenceContext::Rank(context->input(2));
  } else {
    rank_known = kPass == Pass::kFilterGradient;
  }

  const std::array<int, 3> ranks = {input_rank + input_carried,
                                    filter_rank + (kPass == Pass::kFilterGradient ? 1 : 0),
                                    kPass == Pass::kForward ? 1 : std::max(input_rank, 0)};
  std::vector<Shape> inputs(context->num_inputs());
  for (int i = 0; i < context->num_inputs(); ++i) {
    const ShapeHandle input = context->input(i);
    inputs[i] = InferenceContext::RankKnown(input) ? ShapeOf(input)
                                                   : Shape(ranks[std::min(i, 2)], kUnknownSize);
  }
  ConvShapes shapes;
  TF_RETURN_IF_ERROR(ResolveConvShapes(kPass, options.attributes, inputs, &shapes));
  context->set_output(0, rank_known ? HandleOf(context, shapes.result) : context->UnknownShape());
  return absl::OkStatus();
}

absl::Status InferEpilogueShapes(InferenceContext* context) {
  EpilogueGradientOptions options;
  TF_RETURN_IF_ERROR(ReadEpilogueGradientOptions(context, &options));
  ShapeHandle merged;
  TF_RETURN_IF_ERROR(context->Merge(context->input(0), context->input(1), &merged));
  int64_t channels = kUnknownSize;
  if (InferenceContext::RankKnown(merged)) {
    const Shape shape = ShapeOf(merged);
    const Result<size_t> axis =
        EpilogueChannelAxis(shape, shape, options.layout, options.spatial_rank);
    TF_RETURN_IF_ERROR(ToTf(axis.status()));
    channels = shape[*axis];
  }
  context->set_output(0, merged);
  context->set_output(1, HandleOf(context, {channels}));
  return absl::OkStatus();
}

TFOPS_REGISTER_CONV_OP("Tfops>GemmConv")
    .Input("input: T")
    .Input("filter: T")
    .Input("bias: num_bias * T")
    .Output("output: T")
    .Attr("num_bias: int >= 0 = 0")
    .Attr(TFOPS_ACTIVATION_ATTR)
    .SetShapeFn(InferConvShape<Pass::kForward>);

TFOPS_REGISTER_CONV_OP("Tfops>GemmConvGradInput")
    .Input("input_shape: T")
    .Input("filter: T")
    .Input("out_backprop: T")
    .Output("output: T")
    .SetShapeFn(InferConvShape<Pass::kInputGradient>);

TFOPS_REGISTER_CONV_OP("Tfops>GemmConvGradFilter")
    .Input("input: T")
    .Input("filter_shape: T")
    .Input("out_backprop: T")
    .Output("output: T")
    .SetShapeFn(InferConvShape<Pass::kFilterGradient>);

REGISTER_OP("Tfops>GemmConvGradEpilogue")
    .Input("out_backprop: T")
    .Input("output: T")
    .Output("masked: T")
    .Output("bias_backprop: T")
    .Attr(TFOPS_FLOAT_ATTR)
    .Attr("spatial_rank: int")
    .Attr(TFOPS_LAYOUT_ATTR)
    .Attr(TFOPS_ACTIVATION_ATTR)
    .SetShapeFn(InferEpilogueShapes);

// For tfops.explain: the CPU's plan for each of the three passes.
TFOPS_REGISTER_CONV_OP("Tfops>GemmConvPlan")
    .Input("input_shape: T")
    .Input("filter_shape: T")
    .Output("algorithms: string")
    .Output("workspace_bytes: int64")
    .SetShapeFn([](InferenceContext* context) {
      for (const int output : {0, 1}) context->set_output(output, context->Vector(3));
      return absl::OkStatus();
    });

template <Pass kPass>
class ConvKernel final : public tf::OpKernel {
 public:
  explicit ConvKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, ReadConvOptions(context, kPass, &options_));
    OP_REQUIRES_OK(context, ToTf(simd::ActiveIsa().status()));
  }

  void Compute(tf::OpKernelContext* context) override {
    ConvCall call;
    OP_REQUIRES_OK(context, PrepareConvCall(context, kPass, options_, &call));
    OpHost host(context);
    const Result<conv::Algorithm> ran =
        Convolve(call.problem, kPass, options_.algorithm, call.operands, *simd::ActiveIsa(), host);
    OP_REQUIRES_OK(context, host.Explain(ran.status()));
  }

 private:
  ConvOptions options_;
};

class EpilogueGradientKernel final : public tf::OpKernel {
 public:
  explicit EpilogueGradientKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, ReadEpilogueGradientOptions(context, &options_));
    OP_REQUIRES_OK(context, ToTf(simd::ActiveIsa().status()));
  }

  void Compute(tf::OpKernelContext* context) override {
    EpilogueGradientCall call;
    OP_REQUIRES_OK(context, PrepareEpilogueGradientCall(context, options_, &call));
    OpHost host(context);
    OP_REQUIRES_OK(context, host.Explain(RunEpilogueGradient(call.problem, call.operands,
                                                             *simd::ActiveIsa(), host)));
  }

 private:
  EpilogueGradientOptions options_;
};

class PlanKernel final : public tf::OpKernel {
 public:
  explicit PlanKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, ReadConvOptions(context, Pass::kInputGradient, &options_));
    OP_REQUIRES_OK(context, ToTf(simd::ActiveIsa().status()));
  }

  void Compute(tf::OpKernelContext* context) override {
    Shape input;
    Shape filter;
    OP_REQUIRES_OK(context,
                   CarriedShape("input_shape", ShapeOf(context->input(0).shape()), &input));
    OP_REQUIRES_OK(context,
                   CarriedShape("filter_shape", ShapeOf(context->input(1).shape()), &filter));
    const Result<conv::Problem> problem =
        conv::MakeProblem(input, filter, options_.attributes, options_.dtype);
    OP_REQUIRES_OK(context, ToTf(problem.status()));

    tf::Tensor* algorithms = nullptr;
    tf::Tensor* workspace_bytes = nullptr;
    OP_REQUIRES_OK(context, AllocateOutput(context, 0, {3}, &algorithms));
    OP_REQUIRES_OK(context, AllocateOutput(context, 1, {3}, &workspace_bytes));
    const conv::Machine machine = {*simd::ActiveIsa(), OpHost(context).threads()};
    for (const Pass pass : {Pass::kForward, Pass::kInputGradient, Pass::kFilterGradient}) {
      const auto plan = conv::MakePlan(*problem, pass, options_.algorithm, machine);
      OP_REQUIRES_OK(context, ToTf(plan.status()));
      algorithms->vec<tf::tstring>()(static_cast<int>(pass)) = Name((*plan)->algorithm());
      workspace_bytes->vec<int64_t>()(static_cast<int>(pass)) = (*plan)->workspace_bytes();
    }
  }

 private:
  ConvOptions options_;
};

REGISTER_KERNEL_BUILDER(Name("Tfops>GemmConv").Device(tf::DEVICE_CPU), ConvKernel<Pass::kForward>);
REGISTER_KERNEL_BUILDER(Name("Tfops>GemmConvGradInput").Device(tf::DEVICE_CPU),
                        ConvKernel<Pass::kInputGradient>);
REGISTER_KERNEL_BUILDER(Name("Tfops>GemmConvGradFilter").Device(tf::DEVICE_CPU),
                        ConvKernel<Pass::kFilterGradient>);
REGISTER_KERNEL_BUILDER(Name("Tfops>GemmConvGradEpilogue").Device(tf::DEVICE_CPU),
                        EpilogueGradientKernel);
REGISTER_KERNEL_BUILDER(Name("Tfops>GemmConvPlan").Device(tf::DEVICE_CPU), PlanKernel);

}  // namespace
}  // namespace tfops
