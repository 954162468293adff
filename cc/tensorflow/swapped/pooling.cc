// Pooling and its gradients, on the inputs of the stock ops.
#include <algorithm>

#include "cc/pool/forward.h"
#include "cc/pool/max_gradient.h"
#include "cc/tensorflow/swapped/stock_kernel.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

// The lists cover the height and the width only.
#define TFOPS_REGISTER_POOL_OP(name) \
  REGISTER_OP(name)                  \
      .Output("output: T")           \
      .Attr("T: type")               \
      .Attr("window: list(int)")     \
      .Attr("strides: list(int)")    \
      .Attr("same: bool")            \
      .Attr("stock: string")         \
      .SetShapeFn(tf::shape_inference::UnknownShape)

TFOPS_REGISTER_POOL_OP("_TfopsMaxPool").Input("input: T");
TFOPS_REGISTER_POOL_OP("_TfopsAvgPool").Input("value: T");
TFOPS_REGISTER_POOL_OP("_TfopsAvgPoolGrad").Input("orig_input_shape: int32").Input("grad: T");
TFOPS_REGISTER_POOL_OP("_TfopsMaxPoolGrad")
    .Input("orig_input: T")
    .Input("orig_output: T")
    .Input("grad: T");

class PoolKernel : public tf::OpKernel {
 public:
  explicit PoolKernel(tf::OpKernelConstruction* context) : OpKernel(context), stock_(context) {
    OP_REQUIRES_OK(context, context->GetAttr("window", &attributes_.window));
    OP_REQUIRES_OK(context, context->GetAttr("strides", &attributes_.strides));
    OP_REQUIRES_OK(context, context->GetAttr("same", &attributes_.same));
  }

 protected:
  Result<pool::Problem> Describe(const Shape& input) const {
    return pool::MakeProblem(input, attributes_, DTypeOf(output_type(0)));
  }
  void HandBack(tf::OpKernelContext* context) {
    stock_.Run(context, "tfops does not take these shapes");
  }

 private:
  StockKernel stock_;
  pool::Attributes attributes_;
};

template <bool kAverages>
class SwappedPool final : public PoolKernel {
 public:
  using PoolKernel::PoolKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    const Result<pool::Problem> problem = Describe(ShapeOf(input.shape()));
    if (!problem.ok() || Elements(OutputShape(*problem)) == 0) return HandBack(context);
    tf::Tensor* result = nullptr;
    OP_REQUIRES_OK(context, AllocateOutput(context, 0, OutputShape(*problem), &result));
    OpHost host(context);
    pool::Pool({*problem, kAverages},
               {input.data(), problem->channels, result->data(), problem->channels},
               *simd::ActiveIsa(), host);
  }
};

class SwappedAvgPoolGrad final : public PoolKernel {
 public:
  using PoolKernel::PoolKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& gradient = context->input(1);
    const Shape shape = IntegersOf(context->input(0));
    if (context->input(0).dims() != 1 || !IsKnown(shape)) return HandBack(context);
    const Result<pool::Problem> problem = Describe(shape);
    if (!problem.ok() || ShapeOf(gradient.shape()) != OutputShape(*problem))
      return HandBack(context);
    tf::Tensor* result = nullptr;
    OP_REQUIRES_OK(context, AllocateOutput(context, 0, shape, &result));
    OpHost host(context);
    AverageGradient(*problem, gradient.data(), result->data(), *simd::ActiveIsa(), host);
  }
};

class SwappedMaxPoolGrad final : public PoolKernel {
 public:
  using PoolKernel::PoolKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    const tf::Tensor& gradient = context->input(2);
    const Shape shape = ShapeOf(input.shape());
    const Result<pool::Problem> problem = Describe(shape);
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
    HandBack(context);
    // Stock accepts a few more inputs that no window fits, and writes nothing for them.
    if (context->status().ok() && context->input(2).NumElements() == 0) {
      tf::Tensor* result = context->mutable_output(0);
      std::fill_n(static_cast<char*>(result->data()), result->TotalBytes(), 0);
    }
  }
};

REGISTER_KERNEL_BUILDER(Name("_TfopsMaxPool").Device(tf::DEVICE_CPU), SwappedPool<false>);
REGISTER_KERNEL_BUILDER(Name("_TfopsAvgPool").Device(tf::DEVICE_CPU), SwappedPool<true>);
REGISTER_KERNEL_BUILDER(Name("_TfopsAvgPoolGrad").Device(tf::DEVICE_CPU), SwappedAvgPoolGrad);
REGISTER_KERNEL_BUILDER(Name("_TfopsMaxPoolGrad").Device(tf::DEVICE_CPU), SwappedMaxPoolGrad);

}  // namespace
}  // namespace tfops
