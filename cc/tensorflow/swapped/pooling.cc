// The gradient of max pooling, on the inputs of the stock op.
#include <algorithm>

#include "cc/pool/max_gradient.h"
#include "cc/tensorflow/swapped/stock_kernel.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

// The lists cover the height and the width only.
REGISTER_OP("_TfopsMaxPoolGrad")
    .Input("orig_input: T")
    .Input("orig_output: T")
    .Input("grad: T")
    .Output("output: T")
    .Attr("T: type")
    .Attr("window: list(int)")
    .Attr("strides: list(int)")
    .Attr("same: bool")
    .Attr("stock: string")
    .SetShapeFn(tf::shape_inference::UnknownShape);

class SwappedMaxPoolGrad final : public tf::OpKernel {
 public:
  explicit SwappedMaxPoolGrad(tf::OpKernelConstruction* context)
      : OpKernel(context), stock_(context) {
    OP_REQUIRES_OK(context, context->GetAttr("window", &attributes_.window));
    OP_REQUIRES_OK(context, context->GetAttr("strides", &attributes_.strides));
    OP_REQUIRES_OK(context, context->GetAttr("same", &attributes_.same));
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    const tf::Tensor& gradient = context->input(2);
    const Shape shape = ShapeOf(input.shape());
    const Result<pool::Problem> problem =
        pool::MakeProblem(shape, attributes_, DTypeOf(input.dtype()));
    if (!problem.ok() || !CheckGradientLimits(*problem).ok() ||
        ShapeOf(gradient.shape()) != OutputShape(*problem) ||
        context->input(1).shape() != gradient.shape()) {
      return Refuse(context);
    }
    tf::Tensor* result = nullptr;
    OP_REQUIRES_OK(context, AllocateOutput(context, 0, shape, &result));
    OpHost host(context);
    const pool::Operands operands = {input.data(), gradient.data(), result->data()};
    OP_REQUIRES_OK(context,
                   host.Explain(MaxGradient(*problem, operands, *simd::ActiveIsa(), host)));
    TraceRun(type_string());
  }

 private:
  void Refuse(tf::OpKernelContext* context) {
    stock_.Run(context, "tfops does not take these shapes");
    // Stock accepts a few more inputs that no window fits, and writes nothing for them.
    if (context->status().ok() && context->input(2).NumElements() == 0) {
      tf::Tensor* result = context->mutable_output(0);
      std::fill_n(static_cast<char*>(result->data()), result->TotalBytes(), 0);
    }
  }

  StockKernel stock_;
  pool::Attributes attributes_;
};

REGISTER_KERNEL_BUILDER(Name("_TfopsMaxPoolGrad").Device(tf::DEVICE_CPU), SwappedMaxPoolGrad);

}  // namespace
}  // namespace tfops
