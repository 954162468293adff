// Slice, Pad and ConcatV2, on the inputs of the stock ops. They use the threads better, and their
// results come from the heap that keeps its pages.
#include <optional>
#include <utility>
#include <vector>

#include "cc/layout/boxes.h"
#include "cc/tensorflow/swapped/slice.h"
#include "cc/tensorflow/swapped/stock_kernel.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

#define TFOPS_REGISTER_COPY_OP(name)  \
  REGISTER_OP(name)                   \
      .Output("output: T")            \
      .Attr("T: type")                \
      .Attr("Tindex: {int32, int64}") \
      .Attr("stock: string")          \
      .SetShapeFn(tf::shape_inference::UnknownShape)

TFOPS_REGISTER_COPY_OP("_TfopsSlice")
    .Input("input: T")
    .Input("begin: Tindex")
    .Input("size: Tindex");
TFOPS_REGISTER_COPY_OP("_TfopsPad").Input("input: T").Input("paddings: Tindex");
TFOPS_REGISTER_COPY_OP("_TfopsConcatV2")
    .Input("values: N * T")
    .Input("axis: Tindex")
    .Attr("N: int");

// Threads share out rows, so there must be several. Each is a call of memcpy, which is slow for
// less than a cache line.
bool SuitsRows(const Shape& output, size_t axis, int64_t element_bytes) {
  constexpr int64_t kLeastRows = 16;
  return CheckShape("output", output).ok() && ElementsIn(output, 0, axis) >= kLeastRows &&
         ElementsIn(output, axis, output.size()) * element_bytes >= kCacheLineBytes;
}

// These two give nothing for a call that is not valid.
std::optional<layout::Crop> CropOfSlice(tf::OpKernelContext* context, layout::Crop crop) {
  return ReadSlice(context->input(1), context->input(2), std::move(crop));
}

std::optional<layout::Crop> CropOfPad(tf::OpKernelContext* context, layout::Crop crop) {
  const tf::TensorShape pairs({static_cast<int64_t>(crop.input.size()), 2});
  if (context->input(1).shape() != pairs) return std::nullopt;
  const Shape borders = IntegersOf(context->input(1));
  for (const int64_t border : borders) {
    if (border < 0 || border > kMaxElements) return std::nullopt;
  }
  for (size_t i = 0; i < crop.input.size(); ++i) {
    crop.origin.push_back(-borders[2 * i]);
    crop.output.push_back(borders[2 * i] + crop.input[i] + borders[2 * i + 1]);
  }
  return crop;
}

template <auto kRead>
class SwappedCrop final : public tf::OpKernel {
 public:
  explicit SwappedCrop(tf::OpKernelConstruction* context) : OpKernel(context), stock_(context) {}

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    std::optional<layout::Crop> crop;
    if (input.dims() > 0 && input.NumElements() > 0)
      crop = kRead(context, {ShapeOf(input.shape()), {}, {}, tf::DataTypeSize(input.dtype())});
    if (!crop || !SuitsRows(crop->output, crop->RowAxis(), crop->element_bytes))
      return stock_.Run(context, "tfops does not take these shapes");
    tf::Tensor* result = nullptr;
    OP_REQUIRES_OK(context, AllocateOutput(context, 0, crop->output, &result));
    OpHost host(context);
    layout::Copy(*crop, input.data(), result->data(), host);
  }

 private:
  StockKernel stock_;
};

class SwappedConcat final : public tf::OpKernel {
 public:
  explicit SwappedConcat(tf::OpKernelConstruction* context) : OpKernel(context), stock_(context) {}

  void Compute(tf::OpKernelContext* context) override {
    if (!Join(context)) stock_.Run(context, "tfops does not take these shapes");
  }

 private:
  // Returns whether it has taken the call.
  static bool Join(tf::OpKernelContext* context) {
    const int count = context->num_inputs() - 1;
    const int rank = context->input(0).dims();
    if (context->input(count).dims() != 0) return false;
    int64_t axis = IntegersOf(context->input(count))[0];
    if (axis < 0) axis += rank;
    if (axis < 0 || axis >= rank) return false;

    const int64_t element_bytes = tf::DataTypeSize(context->input(0).dtype());
    Shape output = ShapeOf(context->input(0).shape());
    output[axis] = 0;
    std::vector<layout::Columns> parts;
    for (int i = 0; i < count; ++i) {
      const tf::Tensor& part = context->input(i);
      if (part.dims() != rank || part.NumElements() == 0) return false;
      Shape shape = ShapeOf(part.shape());
      parts.push_back({part.data(), ElementsIn(shape, axis, rank) * element_bytes});
      shape[axis] = output[axis] += shape[axis];
      if (shape != output) return false;
    }
    if (!SuitsRows(output, axis, element_bytes)) return false;

    tf::Tensor* result = nullptr;
    context->SetStatus(AllocateOutput(context, 0, output, &result));
    OpHost host(context);
    if (context->status().ok())
      layout::Join(parts, ElementsIn(output, 0, axis), result->data(), host);
    return true;
  }

  StockKernel stock_;
};

REGISTER_KERNEL_BUILDER(Name("_TfopsSlice").Device(tf::DEVICE_CPU), SwappedCrop<CropOfSlice>);
REGISTER_KERNEL_BUILDER(Name("_TfopsPad").Device(tf::DEVICE_CPU), SwappedCrop<CropOfPad>);
REGISTER_KERNEL_BUILDER(Name("_TfopsConcatV2").Device(tf::DEVICE_CPU), SwappedConcat);

}  // namespace
}  // namespace tfops
