// Slice, StridedSlice and its gradient, Pad and ConcatV2, on the inputs of the stock ops. They use
// the threads better, and their results come from the heap that keeps its pages.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "cc/layout/boxes.h"
#include "cc/tensorflow/swapped/slice.h"
#include "cc/tensorflow/swapped/stock_kernel.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/util/strided_slice_op.h"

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
TFOPS_REGISTER_COPY_OP("_TfopsStridedSlice")
    .Input("input: T")
    .Input("begin: Tindex")
    .Input("end: Tindex")
    .Input("strides: Tindex");
TFOPS_REGISTER_COPY_OP("_TfopsStridedSliceGrad")
    .Input("shape: Tindex")
    .Input("begin: Tindex")
    .Input("end: Tindex")
    .Input("strides: Tindex")
    .Input("gradient: T");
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

// A crop of one of the op's inputs. The result has the elements of the crop's output. The
// functions that read one give nothing for a call that is not valid, or not a crop.
struct CropCall {
  int source;
  layout::Crop crop;
  Shape result;
};

layout::Crop Uncut(const tf::Tensor& input) {
  return {ShapeOf(input.shape()), {}, {}, tf::DataTypeSize(input.dtype())};
}

std::optional<CropCall> CallOfSlice(tf::OpKernelContext* context, const tf::NodeDef&) {
  const auto crop = ReadSlice(context->input(1), context->input(2), Uncut(context->input(0)));
  if (!crop) return std::nullopt;
  return CropCall{0, *crop, crop->output};
}

std::optional<CropCall> CallOfPad(tf::OpKernelContext* context, const tf::NodeDef&) {
  layout::Crop crop = Uncut(context->input(0));
  const tf::TensorShape pairs({static_cast<int64_t>(crop.input.size()), 2});
  // An empty tensor may have an axis so long that padding it would overflow.
  if (context->input(1).shape() != pairs || context->input(0).NumElements() == 0)
    return std::nullopt;
  const Shape borders = IntegersOf(context->input(1));
  for (const int64_t border : borders) {
    if (border < 0 || border > kMaxElements) return std::nullopt;
  }
  for (size_t i = 0; i < crop.input.size(); ++i) {
    crop.origin.push_back(-borders[2 * i]);
    crop.output.push_back(borders[2 * i] + crop.input[i] + borders[2 * i + 1]);
  }
  return CropCall{0, crop, crop.output};
}

// What inputs 1 to 3 and the masks of a strided slice cut from a tensor of shape `whole`.
std::optional<CropCall> ReadStridedSlice(tf::OpKernelContext* context, const tf::NodeDef& stock,
                                         const tf::TensorShape& whole) {
  const auto mask = [&](const char* name) {
    const tf::AttrValue* value = tf::AttrSlice(stock).Find(name);
    return static_cast<int32_t>(value != nullptr ? value->i() : 0);
  };
  tf::TensorShape part, result;  // They differ by axes of size 1.
  bool is_identity = true, is_simple = true, cuts_first_axis = true;
  absl::InlinedVector<int64_t, 4> begin, end, strides;
  const absl::Status status = tf::ValidateStridedSliceOp(
      &context->input(1), &context->input(2), context->input(3), whole, mask("begin_mask"),
      mask("end_mask"), mask("ellipsis_mask"), mask("new_axis_mask"), mask("shrink_axis_mask"),
      &part, &result, &is_identity, &is_simple, &cuts_first_axis, &begin, &end, &strides);
  if (!status.ok() || !std::all_of(strides.begin(), strides.end(), [](auto s) { return s == 1; }))
    return std::nullopt;
  const int64_t element_bytes = tf::DataTypeSize(context->expected_output_dtype(0));
  return CropCall{0,
                  {ShapeOf(whole), ShapeOf(part), {begin.begin(), begin.end()}, element_bytes},
                  ShapeOf(result)};
}

std::optional<CropCall> CallOfStridedSlice(tf::OpKernelContext* context, const tf::NodeDef& stock) {
  return ReadStridedSlice(context, stock, context->input(0).shape());
}

// It pads with what the slice has cut off.
std::optional<CropCall> CallOfStridedSliceGrad(tf::OpKernelContext* context,
                                               const tf::NodeDef& stock) {
  constexpr int kGradient = 4;
  tf::TensorShape whole;
  if (context->input(0).dims() != 1 ||
      !tf::TensorShape::BuildTensorShape(IntegersOf(context->input(0)), &whole).ok()) {
    return std::nullopt;
  }
  std::optional<CropCall> slice = ReadStridedSlice(context, stock, whole);
  if (!slice || slice->result != ShapeOf(context->input(kGradient).shape())) return std::nullopt;
  layout::Crop& crop = slice->crop;
  std::swap(crop.input, crop.output);
  for (int64_t& origin : crop.origin) origin = -origin;
  return CropCall{kGradient, crop, crop.output};
}

template <auto kRead>
class SwappedCrop final : public tf::OpKernel {
 public:
  explicit SwappedCrop(tf::OpKernelConstruction* context) : OpKernel(context), stock_(context) {}

  void Compute(tf::OpKernelContext* context) override {
    const std::optional<CropCall> call = kRead(context, stock_.node());
    if (!call || !Suits(call->crop)) return stock_.Run(context, "tfops does not take these shapes");
    tf::Tensor* result = nullptr;
    OP_REQUIRES_OK(context, AllocateOutput(context, 0, call->result, &result));
    OpHost host(context);
    layout::Copy(call->crop, context->input(call->source).data(), result->data(), host);
  }

 private:
  static bool Suits(const layout::Crop& crop) {
    return !crop.input.empty() && ElementsIn(crop.input, 0, crop.input.size()) > 0 &&
           SuitsRows(crop.output, crop.RowAxis(), crop.element_bytes);
  }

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

REGISTER_KERNEL_BUILDER(Name("_TfopsSlice").Device(tf::DEVICE_CPU), SwappedCrop<CallOfSlice>);
REGISTER_KERNEL_BUILDER(Name("_TfopsStridedSlice").Device(tf::DEVICE_CPU),
                        SwappedCrop<CallOfStridedSlice>);
REGISTER_KERNEL_BUILDER(Name("_TfopsStridedSliceGrad").Device(tf::DEVICE_CPU),
                        SwappedCrop<CallOfStridedSliceGrad>);
REGISTER_KERNEL_BUILDER(Name("_TfopsPad").Device(tf::DEVICE_CPU), SwappedCrop<CallOfPad>);
REGISTER_KERNEL_BUILDER(Name("_TfopsConcatV2").Device(tf::DEVICE_CPU), SwappedConcat);

}  // namespace
}  // namespace tfops
