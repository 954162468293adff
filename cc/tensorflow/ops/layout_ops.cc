// The layout ops: definitions, shape inference and CPU kernels.
#include "cc/layout/convert.h"
#include "cc/simd/isa.h"
#include "cc/tensorflow/layout_call.h"
#include "tensorflow/core/framework/op.h"

namespace tfops {
namespace {

using layout::Direction;

template <Direction kDirection>
absl::Status InferLayout(InferenceContext* context) {
  context->set_output(0, context->UnknownShape());
  if (!context->RankKnown(context->input(0))) return absl::OkStatus();
  const Result<Shape> shape = layout::OutputShape(ShapeOf(context->input(0)), kDirection);
  if (shape.ok()) context->set_output(0, HandleOf(context, *shape));
  return ToTf(shape.status());
}

REGISTER_OP("Tfops>NchwToNhwc")
    .Input("x: T")
    .Output("y: T")
    .Attr("T: type")
    .SetShapeFn(InferLayout<Direction::kNchwToNhwc>);

REGISTER_OP("Tfops>NhwcToNchw")
    .Input("x: T")
    .Output("y: T")
    .Attr("T: type")
    .SetShapeFn(InferLayout<Direction::kNhwcToNchw>);

template <Direction kDirection>
class LayoutOp final : public tf::OpKernel {
 public:
  explicit LayoutOp(tf::OpKernelConstruction* context) : OpKernel(context) {}

  void Compute(tf::OpKernelContext* context) override {
    LayoutCall call;
    OP_REQUIRES_OK(context, ToTf(simd::ActiveIsa().status()));
    OP_REQUIRES_OK(context, PrepareLayoutCall(context, kDirection, &call));
    if (!call.problem.moves_bytes()) return;
    OpHost host(context);
    layout::Convert(call.problem, call.input, call.output, *simd::ActiveIsa(), host);
  }
};

REGISTER_KERNEL_BUILDER(Name("Tfops>NchwToNhwc").Device(tf::DEVICE_CPU),
                        LayoutOp<Direction::kNchwToNhwc>);
REGISTER_KERNEL_BUILDER(Name("Tfops>NhwcToNchw").Device(tf::DEVICE_CPU),
                        LayoutOp<Direction::kNhwcToNchw>);

}  // namespace

absl::Status PrepareLayoutCall(tf::OpKernelContext* context, Direction direction,
                               LayoutCall* call) {
  const tf::Tensor& input = context->input(0);
  const int element_bytes = tf::DataTypeSize(input.dtype());
  if (element_bytes == 0) {
    return ToTf(Error("the input must have a dtype of fixed size, got ",
                      tf::DataTypeString(input.dtype())));
  }
  const Shape input_shape = ShapeOf(input.shape());
  const Result<layout::Problem> problem =
      layout::MakeProblem(input_shape, direction, element_bytes);
  TF_RETURN_IF_ERROR(ToTf(problem.status()));
  call->problem = *problem;
  call->input = input.data();

  const Shape shape = *layout::OutputShape(input_shape, direction);
  if (!problem->moves_bytes()) {
    tf::Tensor alias;
    TF_RETURN_IF_ERROR(alias.BitcastFrom(input, input.dtype(), tf::TensorShape(shape)));
    context->set_output(0, alias);
    return absl::OkStatus();
  }
  tf::Tensor* output = nullptr;
  TF_RETURN_IF_ERROR(AllocateOutput(context, 0, shape, &output));
  call->output = output->data();
  return absl::OkStatus();
}

}  // namespace tfops
