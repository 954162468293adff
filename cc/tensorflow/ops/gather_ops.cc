// The gather ops: definitions, shape inference and CPU kernels.
#include <algorithm>
#include <vector>

#include "cc/gather/gather.h"
#include "cc/gather/gradient.h"
#include "cc/simd/isa.h"
#include "cc/tensorflow/gather_call.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/resource_mgr.h"

namespace tfops {
namespace {

constexpr char kIndexAttr[] = "Tindices: {int16, int32, int64}";
constexpr char kModeAttr[] = "mode: {'raise', 'negative', 'clip', 'zero'} = 'raise'";

// Leaves `output` unknown if either rank is.
absl::Status InferOutput(InferenceContext* context, ShapeHandle params, ShapeHandle* output) {
  gather::Attributes attributes;
  TF_RETURN_IF_ERROR(ReadGatherAttributes(context, &attributes));
  *output = context->UnknownShape();
  const ShapeHandle indices = context->input(1);
  if (!context->RankKnown(params) || !context->RankKnown(indices)) return absl::OkStatus();
  const Result<Shape> shape = gather::OutputShape(ShapeOf(params), ShapeOf(indices), attributes);
  if (shape.ok()) *output = HandleOf(context, *shape);
  return ToTf(shape.status());
}

absl::Status InferGather(InferenceContext* context) {
  ShapeHandle output;
  TF_RETURN_IF_ERROR(InferOutput(context, context->input(0), &output));
  context->set_output(0, output);
  return absl::OkStatus();
}

absl::Status InferResourceGather(InferenceContext* context) {
  std::vector<tf::shape_inference::ShapeAndType> variable;
  ShapeHandle output;
  TF_RETURN_IF_ERROR(tf::shape_inference::ValidateVariableResourceHandle(context, &variable));
  TF_RETURN_IF_ERROR(InferOutput(context, variable[0].shape, &output));
  context->set_output(0, output);
  return absl::OkStatus();
}

absl::Status InferGatherGrad(InferenceContext* context) {
  if (!context->RankKnown(context->input(0))) return tf::shape_inference::UnknownShape(context);
  Shape params;
  ShapeHandle output;
  TF_RETURN_IF_ERROR(CarriedShape("params_shape", ShapeOf(context->input(0)), &params));
  context->set_output(0, HandleOf(context, params));
  TF_RETURN_IF_ERROR(InferOutput(context, context->output(0), &output));
  if (!context->RankKnown(output) || !context->RankKnown(context->input(2))) {
    return absl::OkStatus();
  }
  return ToTf(gather::CheckOutputGradient(ShapeOf(context->input(2)), ShapeOf(output)));
}

REGISTER_OP("Tfops>Gather")
    .Input("params: T")
    .Input("indices: Tindices")
    .Output("output: T")
    .Attr("T: type")
    .Attr(kIndexAttr)
    .Attr("axis: int = 0")
    .Attr("batch_dims: int = 0")
    .Attr(kModeAttr)
    .SetShapeFn(InferGather);

// Once a variable has had a sparse update, reading it as a tensor copies it whole.
REGISTER_OP("Tfops>ResourceGather")
    .Input("resource: resource")
    .Input("indices: Tindices")
    .Output("output: dtype")
    .Attr("dtype: type")
    .Attr(kIndexAttr)
    .Attr("axis: int = 0")
    .Attr("batch_dims: int = 0")
    .Attr(kModeAttr)
    .SetShapeFn(InferResourceGather);

// `params_shape` is a shape carrier: see adapter.h.
REGISTER_OP("Tfops>GatherGrad")
    .Input("params_shape: T")
    .Input("indices: Tindices")
    .Input("grad: T")
    .Output("output: T")
    .Attr("T: {half, bfloat16, float, double, complex64, complex128}")
    .Attr(kIndexAttr)
    .Attr("axis: int = 0")
    .Attr("batch_dims: int = 0")
    .Attr(kModeAttr)
    .SetShapeFn(InferGatherGrad);

absl::Status LockVariable(tf::OpKernelContext* context, GatherCall* call) {
  tf::ResourceHandle handle;
  TF_RETURN_IF_ERROR(tf::HandleFromInput(context, 0, &handle));
  TF_RETURN_IF_ERROR(tf::LookupResource(context, handle, &call->variable));
  call->lock.emplace(*call->variable->mu());
  call->source = call->variable->tensor();
  if (!call->variable->is_initialized) {
    return absl::FailedPreconditionError(Concat("the variable ", handle.name(), " has no value"));
  }
  if (call->source->dtype() != context->expected_output_dtype(0)) {
    return ToTf(Error("dtype is ", tf::DataTypeString(context->expected_output_dtype(0)),
                      ", but the variable holds ", tf::DataTypeString(call->source->dtype())));
  }
  return absl::OkStatus();
}

// Fills in the problem and the indices, and gives the shape of the gather's output.
absl::Status Describe(tf::OpKernelContext* context, const Shape& params,
                      const gather::Attributes& attributes, GatherCall* call, Shape* output) {
  const tf::Tensor& indices = context->input(1);
  const Shape indices_shape = ShapeOf(indices.shape());
  Result<gather::Problem> problem = gather::MakeProblem(params, indices_shape, attributes);
  TF_RETURN_IF_ERROR(ToTf(problem.status()));
  call->problem = *std::move(problem);
  call->indices = {indices.data(), tf::DataTypeSize(indices.dtype())};
  *output = *gather::OutputShape(params, indices_shape, attributes);
  return absl::OkStatus();
}

class GatherOpBase : public tf::OpKernel {
 public:
  explicit GatherOpBase(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, ReadGatherAttributes(context, &attributes_));
  }

 protected:
  gather::Attributes attributes_;
};

class GatherOp final : public GatherOpBase {
 public:
  using GatherOpBase::GatherOpBase;

  void Compute(tf::OpKernelContext* context) override {
    GatherCall call;
    OP_REQUIRES_OK(context, PrepareGatherCall(context, attributes_, &call));
    OpHost host(context);
    OP_REQUIRES_OK(context, ToTf(Run(call, host)));
  }

 private:
  static Status Run(const GatherCall& call, Executor& executor) {
    const tf::DataType type = call.source->dtype();
    if (type != tf::DT_STRING) {
      return gather::Gather(call.problem, tf::DataTypeSize(type), call.source->data(), call.indices,
                            call.result->data(), executor);
    }
    const auto* params = static_cast<const tf::tstring*>(call.source->data());
    auto* output = static_cast<tf::tstring*>(call.result->data());
    const auto copy = [&](int64_t from, int64_t to) {
      std::copy_n(params + from, call.problem.inner, output + to);
    };
    return gather::GatherWith(call.problem, call.indices, copy, executor);
  }
};

class GatherGradOp final : public GatherOpBase {
 public:
  using GatherOpBase::GatherOpBase;

  void Compute(tf::OpKernelContext* context) override {
    GatherCall call;
    DType dtype = DType::kFloat32;
    OP_REQUIRES_OK(context, ToTf(simd::ActiveIsa().status()));
    OP_REQUIRES_OK(context, PrepareGatherGradCall(context, attributes_, &call, &dtype));
    OpHost host(context);
    const gather::GradientPlan plan(call.problem, dtype, *simd::ActiveIsa(), host.threads());
    const Result<std::byte*> workspace = host.Workspace(plan.workspace_bytes());
    OP_REQUIRES_OK(context, host.Explain(workspace.status()));
    OP_REQUIRES_OK(context, ToTf(plan.Run(call.indices, call.source->data(), call.result->data(),
                                          *workspace, host)));
  }
};

REGISTER_KERNEL_BUILDER(Name("Tfops>Gather").Device(tf::DEVICE_CPU), GatherOp);
REGISTER_KERNEL_BUILDER(Name("Tfops>ResourceGather").Device(tf::DEVICE_CPU), GatherOp);
REGISTER_KERNEL_BUILDER(Name("Tfops>GatherGrad").Device(tf::DEVICE_CPU), GatherGradOp);

}  // namespace

absl::Status PrepareGatherCall(tf::OpKernelContext* context, const gather::Attributes& attributes,
                               GatherCall* call) {
  const tf::DataType type = context->expected_output_dtype(0);
  if (tf::DataTypeSize(type) == 0 && type != tf::DT_STRING) {
    return ToTf(
        Error("params must hold strings or a dtype of fixed size, got ", tf::DataTypeString(type)));
  }
  call->source = &context->input(0);
  if (call->source->dtype() == tf::DT_RESOURCE) TF_RETURN_IF_ERROR(LockVariable(context, call));
  Shape output;
  TF_RETURN_IF_ERROR(Describe(context, ShapeOf(call->source->shape()), attributes, call, &output));
  return AllocateOutput(context, 0, output, &call->result);
}

absl::Status PrepareGatherGradCall(tf::OpKernelContext* context,
                                   const gather::Attributes& attributes, GatherCall* call,
                                   DType* dtype) {
  Shape params;
  Shape output;
  call->source = &context->input(2);
  TF_RETURN_IF_ERROR(CarriedShape("params_shape", ShapeOf(context->input(0).shape()), &params));
  TF_RETURN_IF_ERROR(Describe(context, params, attributes, call, &output));
  TF_RETURN_IF_ERROR(ToTf(gather::CheckOutputGradient(ShapeOf(call->source->shape()), output)));

  *dtype = AsReal(call->source->dtype(), &call->problem);
  return AllocateOutput(context, 0, params, &call->result);
}

}  // namespace tfops
