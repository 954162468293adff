// The three passes of convolution, on the inputs of the stock ops.
#include <algorithm>
#include <vector>

#include "cc/conv/cpu/convolve.h"
#include "cc/tensorflow/conv_call.h"
#include "cc/tensorflow/swapped/stock_kernel.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

using conv::Pass;

// A depthwise filter is [height, width, channels, multiplier]. `cropped` is set if the op stands
// for a space-to-batch too, and holds how much of each output axis was cut off afterwards.
#define TFOPS_REGISTER_SWAPPED_CONV(name) \
  TFOPS_REGISTER_CONV_OP(name)            \
      .Output("output: T")                \
      .Attr("depthwise: bool")            \
      .Attr("cropped: list(int)")         \
      .Attr("stock: string")              \
      .SetShapeFn(tf::shape_inference::UnknownShape)

TFOPS_REGISTER_SWAPPED_CONV("_TfopsConv")
    .Input("input: T")
    .Input("filter: T")
    .Input("bias: num_bias * T")
    .Attr("num_bias: int >= 0")
    .Attr(TFOPS_ACTIVATION_ATTR);

TFOPS_REGISTER_SWAPPED_CONV("_TfopsConvBackpropInput")
    .Input("input_sizes: Tshape")
    .Input("filter: T")
    .Input("out_backprop: T")
    .Attr("Tshape: {int32, int64}");

// The same plus `addend`, whose buffer it takes over if it can. For float32, channels last.
TFOPS_REGISTER_SWAPPED_CONV("_TfopsConvBackpropInputAdd")
    .Input("input_sizes: Tshape")
    .Input("filter: T")
    .Input("out_backprop: T")
    .Input("addend: T")
    .Attr("Tshape: {int32, int64}");

TFOPS_REGISTER_SWAPPED_CONV("_TfopsConvBackpropFilter")
    .Input("input: T")
    .Input("filter_sizes: Tshape")
    .Input("out_backprop: T")
    .Attr("Tshape: {int32, int64}");

template <Pass kPass>
class SwappedConv final : public tf::OpKernel {
 public:
  explicit SwappedConv(tf::OpKernelConstruction* context) : OpKernel(context), stock_(context) {
    OP_REQUIRES_OK(context, ReadConvOptions(context, kPass, &options_));
    OP_REQUIRES_OK(context, context->GetAttr("depthwise", &depthwise_));
    OP_REQUIRES_OK(context, context->GetAttr("cropped", &cropped_));
  }

  void Compute(tf::OpKernelContext* context) override {
    conv::Problem problem;
    Shape shape;
    if (const Status valid = Describe(context, &problem, &shape); !valid.ok()) {
      return Refuse(context, valid);
    }
    if (kPass == Pass::kForward && context->num_inputs() == 3) {
      const Shape bias = ShapeOf(context->input(2).shape());
      OP_REQUIRES_OK(context, ToTf(CheckBias(bias, shape, options_.attributes)));
    }
    if (context->num_inputs() > kAddend) return context->SetStatus(Add(context, problem, shape));
    tf::Tensor* result = nullptr;
    OP_REQUIRES_OK(context, AllocateOutput(context, 0, shape, &result));
    std::vector<const void*> data(context->num_inputs());
    for (int i = 0; i < context->num_inputs(); ++i) data[i] = context->input(i).data();
    const conv::Operands operands = OperandsOf(kPass, options_, data, result->data());

    // One algorithm is named for a whole program, and need not suit each of its convolutions.
    absl::Status status;
    for (const conv::Algorithm algorithm : {options_.algorithm, conv::Algorithm::kAuto}) {
      OpHost host(context);
      const Result<conv::Algorithm> ran =
          Convolve(problem, kPass, algorithm, operands, *simd::ActiveIsa(), host);
      if (ran.ok()) return TraceRun(type_string(), Name(*ran));
      status = host.Explain(ran.status());
    }
    context->SetStatus(status);
  }

 private:
  static constexpr int kAddend = 3;

  absl::Status Add(tf::OpKernelContext* context, const conv::Problem& problem,
                   const Shape& shape) const {
    const tf::Tensor& addend = context->input(kAddend);
    if (ShapeOf(addend.shape()) != shape) {
      return ToTf(Error("AddN takes operands of one shape, got ", ToString(shape), " and ",
                        ToString(ShapeOf(addend.shape()))));
    }
    tf::Tensor* result = nullptr;
    TF_RETURN_IF_ERROR(AllocateOutput(context, 0, shape, &result, {kAddend}));
    // A copy gives the same bits as the addend's own buffer, which adding afterwards would not.
    if (result->data() != addend.data())
      std::copy_n(addend.flat<float>().data(), addend.NumElements(), result->flat<float>().data());
    OpHost host(context);
    TraceRun(type_string(), Name(conv::Algorithm::kGemm));
    return host.Explain(AddInputGradient(
        problem, {context->input(2).data(), context->input(1).data(), result->data()},
        *simd::ActiveIsa(), host));
  }

  // Of the input or the filter, of which a gradient's op has only the sizes.
  static Shape OperandShape(tf::OpKernelContext* context, int index) {
    const tf::Tensor& tensor = context->input(index);
    if (kPass != (index == 0 ? Pass::kInputGradient : Pass::kFilterGradient)) {
      return ShapeOf(tensor.shape());
    }
    return tensor.dims() == 1 ? IntegersOf(tensor) : Shape();
  }

  Status Describe(tf::OpKernelContext* context, conv::Problem* problem, Shape* result) const {
    const conv::Attributes& attributes = options_.attributes;
    const bool channels_first = attributes.layout == conv::Layout::kChannelsFirst;
    const size_t rank = attributes.strides.size() + 2;
    const Shape stock_filter = OperandShape(context, 1);
    Shape input = OperandShape(context, 0);
    // Conv2DBackpropInput may be given just the height and the width.
    if (kPass == Pass::kInputGradient && !depthwise_ && rank == 4 && input.size() == 2 &&
        stock_filter.size() == 4 && context->input(2).dims() == 4) {
      input.insert(channels_first ? input.begin() : input.end(), stock_filter[2]);
      input.insert(input.begin(), context->input(2).dim_size(0));
    }
    TFOPS_RETURN_IF_ERROR(CheckShape("filter", stock_filter));
    if (input.size() != rank || stock_filter.size() != rank || !IsKnown(stock_filter)) {
      return Error("the input and the filter must have rank ", rank, ", got ", ToString(input),
                   " and ", ToString(stock_filter));
    }
    if (stock_filter[rank - 2] == 0) {
      return Error("the filter must have input channels, got ", ToString(stock_filter));
    }
    Shape filter = stock_filter;
    if (depthwise_) {
      const int64_t channels = input[channels_first ? 1 : 3];
      if (channels != filter[2]) {
        return Error("the input has ", channels, " channels, but the filter is for ", filter[2]);
      }
      filter = {filter[0], filter[1], 1, filter[2] * filter[3]};
    }
    const Result<conv::Problem> made = MakeProblem(input, filter, attributes, options_.dtype);
    TFOPS_RETURN_IF_ERROR(made.status());
    *problem = *made;
    const Shape output = *OutputShape(input, filter, attributes);
    *result = kPass == Pass::kForward         ? output
              : kPass == Pass::kInputGradient ? input
                                              : stock_filter;
    TFOPS_RETURN_IF_ERROR(CheckBlocks(*problem, cropped_));
    if (kPass == Pass::kForward) return {};
    return CheckOutputGradient(ShapeOf(context->input(2).shape()), output, input, filter,
                               attributes);
  }

  void Refuse(tf::OpKernelContext* context, const Status& reason) {
    // Of channels-first, the stock kernel would only say that it lacks it.
    OP_REQUIRES(context,
                stock_.exists() && options_.attributes.layout == conv::Layout::kChannelsLast,
                ToTf(reason));
    stock_.Run(context, "tfops does not take these shapes");
    // What stock alone accepts of a forward pass has an empty result, so no epilogue is missed.
    const bool has_epilogue =
        kPass == Pass::kForward &&
        (context->num_inputs() == 3 || options_.activation != conv::Activation::kNone);
    if (context->status().ok() && has_epilogue) {
      OP_REQUIRES(context, context->mutable_output(0)->NumElements() == 0, ToTf(reason));
    }
  }

  StockKernel stock_;
  ConvOptions options_;
  bool depthwise_ = false;
  std::vector<int64_t> cropped_;
};

REGISTER_KERNEL_BUILDER(Name("_TfopsConv").Device(tf::DEVICE_CPU), SwappedConv<Pass::kForward>);
REGISTER_KERNEL_BUILDER(Name("_TfopsConvBackpropInput").Device(tf::DEVICE_CPU),
                        SwappedConv<Pass::kInputGradient>);
REGISTER_KERNEL_BUILDER(Name("_TfopsConvBackpropInputAdd").Device(tf::DEVICE_CPU),
                        SwappedConv<Pass::kInputGradient>);
REGISTER_KERNEL_BUILDER(Name("_TfopsConvBackpropFilter").Device(tf::DEVICE_CPU),
                        SwappedConv<Pass::kFilterGradient>);

}  // namespace
}  // namespace tfops
