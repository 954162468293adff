// Gather and layout conversion, on the inputs of the stock ops. The axis and the permutation are
// read in each call, since an eager call's are no constants.
#include <optional>

#include "cc/gather/gather.h"
#include "cc/layout/convert.h"
#include "cc/tensorflow/gather_call.h"
#include "cc/tensorflow/layout_call.h"
#include "cc/tensorflow/swapped/stock_kernel.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

// The inputs are a tensor or a variable, the indices and, for GatherV2, the axis.
REGISTER_OP("_TfopsGather")
    .Input("inputs: Tinputs")
    .Output("output: T")
    .Attr("Tinputs: list(type)")
    .Attr("T: type")
    .Attr("batch_dims: int = 0")
    .Attr("stock: string")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// A variable may change between two calls with the same inputs, so this one is stateful.
REGISTER_OP("_TfopsResourceGather")
    .Input("inputs: Tinputs")
    .Output("output: T")
    .Attr("Tinputs: list(type)")
    .Attr("T: type")
    .Attr("batch_dims: int = 0")
    .Attr("stock: string")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::UnknownShape);

REGISTER_OP("_TfopsTranspose")
    .Input("x: T")
    .Input("perm: Tperm")
    .Output("y: T")
    .Attr("T: type")
    .Attr("Tperm: {int32, int64}")
    .Attr("stock: string")
    .SetShapeFn(tf::shape_inference::UnknownShape);

class SwappedGather final : public tf::OpKernel {
 public:
  explicit SwappedGather(tf::OpKernelConstruction* context) : OpKernel(context), stock_(context) {
    OP_REQUIRES_OK(context, context->GetAttr("batch_dims", &batch_dims_));
  }

  void Compute(tf::OpKernelContext* context) override {
    if (Gather(context)) return TraceRun(type_string());
    stock_.Run(context, "tfops does not take these shapes or indices");
  }

 private:
  bool Gather(tf::OpKernelContext* context) const {
    gather::Attributes attributes = {batch_dims_, batch_dims_};
    if (context->num_inputs() == 3) {
      if (context->input(2).dims() != 0) return false;
      attributes.axis = IntegersOf(context->input(2))[0];
    } else if (batch_dims_ < 0) {
      return false;
    }
    GatherCall call;
    if (!PrepareGatherCall(context, attributes, &call).ok()) return false;
    // Stock refuses an axis whose size the type of the indices cannot hold.
    const int index_bits = 8 * tf::DataTypeSize(context->input(1).dtype());
    if (call.problem.limit >> (index_bits - 1) != 0) return false;
    OpHost host(context);
    return gather::Gather(call.problem, tf::DataTypeSize(call.source->dtype()), call.source->data(),
                          call.indices, call.result->data(), host)
        .ok();
  }

  StockKernel stock_;
  int64_t batch_dims_ = 0;
};

class SwappedTranspose final : public tf::OpKernel {
 public:
  explicit SwappedTranspose(tf::OpKernelConstruction* context)
      : OpKernel(context), stock_(context) {}

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& order = context->input(1);
    const bool fits = order.dims() == 1 && order.NumElements() == context->input(0).dims();
    const std::optional<layout::Direction> direction =
        fits ? layout::DirectionOf(IntegersOf(order)) : std::nullopt;
    LayoutCall call;
    if (!direction || !PrepareLayoutCall(context, *direction, &call).ok()) {
      return stock_.Run(context, "it is no layout conversion");
    }
    TraceRun(type_string());
    if (!call.problem.moves_bytes()) return;
    OpHost host(context);
    layout::Convert(call.problem, call.input, call.output, *simd::ActiveIsa(), host);
  }

 private:
  StockKernel stock_;
};

REGISTER_KERNEL_BUILDER(Name("_TfopsGather").Device(tf::DEVICE_CPU), SwappedGather);
REGISTER_KERNEL_BUILDER(Name("_TfopsResourceGather").Device(tf::DEVICE_CPU), SwappedGather);
REGISTER_KERNEL_BUILDER(Name("_TfopsTranspose").Device(tf::DEVICE_CPU), SwappedTranspose);

}  // namespace
}  // namespace tfops
