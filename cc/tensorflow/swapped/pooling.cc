// Pooling and its gradients, on the inputs of the stock ops.
#include <algorithm>
#include <optional>
#include <vector>

#include "cc/pool/forward.h"
#include "cc/pool/max_gradient.h"
#include "cc/tensorflow/swapped/slice.h"
#include "cc/tensorflow/swapped/stock_kernel.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

// The lists cover the height and the width only. If a Pad was taken in, `zeros` has its borders
// before and after each. If a Slice was, `slice` has its begin and its size. In either case there
// is no stock kernel to hand a call to.
#define TFOPS_REGISTER_POOL_OP(name) \
  REGISTER_OP(name)                  \
      .Output("output: T")           \
      .Attr("T: type")               \
      .Attr("window: list(int)")     \
      .Attr("strides: list(int)")    \
      .Attr("same: bool")            \
      .Attr("zeros: list(int)")      \
      .Attr("stock: string")         \
      .SetShapeFn(tf::shape_inference::UnknownShape)

TFOPS_REGISTER_POOL_OP("_TfopsMaxPool").Input("input: T");
TFOPS_REGISTER_POOL_OP("_TfopsAvgPool").Input("value: T");
TFOPS_REGISTER_POOL_OP("_TfopsAvgPoolGrad")
    .Input("orig_input_shape: int32")
    .Input("grad: T")
    .Input("slice: Tslice")
    .Attr("Tslice: list({int32, int64}) >= 0");
TFOPS_REGISTER_POOL_OP("_TfopsMaxPoolGrad")
    .Input("orig_input: T")
    .Input("orig_output: T")
    .Input("grad: T")
    .Input("slice: Tslice")
    .Attr("Tslice: list({int32, int64}) >= 0");

class PoolKernel : public tf::OpKernel {
 public:
  explicit PoolKernel(tf::OpKernelConstruction* context) : OpKernel(context), stock_(context) {
    OP_REQUIRES_OK(context, context->GetAttr("window", &attributes_.window));
    OP_REQUIRES_OK(context, context->GetAttr("strides", &attributes_.strides));
    OP_REQUIRES_OK(context, context->GetAttr("same", &attributes_.same));
    OP_REQUIRES_OK(context, context->GetAttr("zeros", &zeros_));
    zeros_.resize(4);
  }

 protected:
  // The problem's input has the zeros round it. Only without a stock kernel may it be empty.
  Result<pool::Problem> Describe(const Shape& input) const {
    const DType dtype = DTypeOf(output_type(0));
    if (stock_.exists() || input.size() != 4) return pool::MakeProblem(input, attributes_, dtype);
    const Shape padded = {std::max<int64_t>(input[0], 1), zeros_[0] + input[1] + zeros_[1],
                          zeros_[2] + input[2] + zeros_[3], std::max<int64_t>(input[3], 1)};
    Result<pool::Problem> some = pool::MakeProblem(padded, attributes_, dtype);
    if (!some.ok()) return some;
    return pool::Problem{dtype, input[0], input[3], some->height, some->width};
  }

  // The part of the problem's input that lies within the zeros.
  pool::Part Stored(const pool::Problem& problem) const {
    pool::Part part = WholeInput(problem);
    part.rows = {zeros_[0], part.rows.end - zeros_[1]};
    part.columns = {zeros_[2], part.columns.end - zeros_[3]};
    return part;
  }

  void Refuse(tf::OpKernelContext* context, const Status& reason) {
    OP_REQUIRES(context, stock_.exists(), ToTf(reason));
    stock_.Run(context, "tfops does not take these shapes");
  }

 private:
  StockKernel stock_;
  pool::Attributes attributes_;
  std::vector<int64_t> zeros_;
};

template <bool kAverages>
class SwappedPool final : public PoolKernel {
 public:
  using PoolKernel::PoolKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    const Result<pool::Problem> problem = Describe(ShapeOf(input.shape()));
    if (!problem.ok()) return Refuse(context, problem.status());
    tf::Tensor* result = nullptr;
    OP_REQUIRES_OK(context, AllocateOutput(context, 0, OutputShape(*problem), &result));
    if (result->NumElements() == 0) return;
    OpHost host(context);
    pool::Pool(WithZerosAround(Stored(*problem), {*problem, kAverages}),
               {input.data(), problem->channels, result->data(), problem->channels},
               *simd::ActiveIsa(), host);
  }
};

Status CheckGradient(const tf::Tensor& gradient, const Result<pool::Problem>& problem) {
  TFOPS_RETURN_IF_ERROR(problem.status());
  if (ShapeOf(gradient.shape()) == OutputShape(*problem)) return {};
  return Error("the pooling's output has shape ", ToString(OutputShape(*problem)), ", got ",
               ToString(ShapeOf(gradient.shape())));
}

// Allocates an input gradient, or what is left of it by a Slice whose inputs start at `first`.
absl::Status AllocateGradient(tf::OpKernelContext* context, int first, const pool::Problem& problem,
                              pool::Part* wanted, tf::Tensor** result) {
  const Shape whole = {problem.batch, problem.height.input, problem.width.input, problem.channels};
  std::optional<layout::Crop> crop = layout::Crop{whole, whole, Shape(4), 0};
  if (context->num_inputs() > first) {
    const tf::Tensor& begin = context->input(first);
    const tf::Tensor& size = context->input(first + 1);
    crop = ReadSlice(begin, size, *crop);
    if (!crop) {
      return ToTf(Error("cannot slice ", ToString(IntegersOf(size)), " at ",
                        ToString(IntegersOf(begin)), " from ", ToString(whole)));
    }
  }
  const auto along = [&](int axis) {
    return Range{crop->origin[axis], crop->origin[axis] + crop->output[axis]};
  };
  *wanted = {along(0), along(1), along(2), along(3)};
  return AllocateOutput(context, 0, crop->output, result);
}

class SwappedAvgPoolGrad final : public PoolKernel {
 public:
  using PoolKernel::PoolKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& gradient = context->input(1);
    const Shape shape = IntegersOf(context->input(0));
    if (context->input(0).dims() != 1 || !IsKnown(shape))
      return Refuse(context, Error("orig_input_shape must be a shape, got ", ToString(shape)));
    const Result<pool::Problem> problem = Describe(shape);
    if (const Status valid = CheckGradient(gradient, problem); !valid.ok())
      return Refuse(context, valid);
    pool::Part wanted;
    tf::Tensor* result = nullptr;
    OP_REQUIRES_OK(context, AllocateGradient(context, 2, *problem, &wanted, &result));
    if (result->NumElements() == 0) return;
    OpHost host(context);
    AverageGradient(*problem, gradient.data(), wanted, result->data(), *simd::ActiveIsa(), host);
  }
};

class SwappedMaxPoolGrad final : public PoolKernel {
 public:
  using PoolKernel::PoolKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    const tf::Tensor& gradient = context->input(2);
    const Result<pool::Problem> problem = Describe(ShapeOf(input.shape()));
    Status valid = CheckGradient(gradient, problem);
    if (valid.ok()) valid = CheckGradient(context->input(1), problem);
    if (valid.ok()) valid = CheckGradientLimits(*problem);
    if (!valid.ok()) return RefuseOrClear(context, valid);
    pool::Part wanted;
    tf::Tensor* result = nullptr;
    OP_REQUIRES_OK(context, AllocateGradient(context, 3, *problem, &wanted, &result));
    if (result->NumElements() == 0) return;
    OpHost host(context);
    const pool::Operands operands = {input.data(), gradient.data(), result->data(),
                                     Stored(*problem), wanted};
    OP_REQUIRES_OK(context,
                   host.Explain(MaxGradient(*problem, operands, *simd::ActiveIsa(), host)));
    TraceRun(type_string());
  }

 private:
  void RefuseOrClear(tf::OpKernelContext* context, const Status& reason) {
    Refuse(context, reason);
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
