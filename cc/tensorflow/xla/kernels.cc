// The XLA kernels of every op, in one file because XLA's headers take a minute to compile.
//
// A kernel validates its op and then has two ways to emit it. On the CPU it calls the core, through
// targets.h. On the GPU it "lowers" the op to XLA's own instructions. The CPU lowers too when
// the op's kernel label is "lowered", which is how that code is tested without a GPU.
#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "cc/tensorflow/conv_call.h"
#include "cc/tensorflow/gather_call.h"
#include "cc/tensorflow/xla/sizes.h"
#include "cc/tensorflow/xla/targets.h"
#include "tensorflow/compiler/tf2xla/kernels/conv_op_helpers.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "xla/hlo/builder/lib/arithmetic.h"
#include "xla/hlo/builder/lib/constants.h"
#include "xla/hlo/builder/xla_builder.h"
#include "xla/primitive_util.h"
#include "xla/shape_util.h"

namespace tfops {
namespace {

using conv::Activation;
using conv::Pass;
using layout::Direction;
using xla::XlaOp;

std::vector<int64_t> Range(size_t begin, size_t end) {
  std::vector<int64_t> axes(end - begin);
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

bool IsEmpty(const Shape& shape) { return std::count(shape.begin(), shape.end(), 0) > 0; }

// XLA packs types such as int4 several to a byte, and the core moves whole bytes. So kernels work
// in a type of a byte or more that holds every value, and convert their results back.
xla::PrimitiveType Unpacked(xla::PrimitiveType type) {
  if (!xla::primitive_util::IsSubByteNonPredType(type)) return type;
  return xla::primitive_util::IsIntegralType(type) ? xla::S8 : xla::F16;
}

// The two functions of cc/conv/epilogue.h, in XLA's instructions.
XlaOp Activated(Activation activation, XlaOp x) {
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return xla::Max(x, xla::ScalarLike(x, 0));
    case Activation::kRelu6:
      return xla::Min(xla::Max(x, xla::ScalarLike(x, 0)), xla::ScalarLike(x, 6));
  }
  return x;
}

XlaOp GradientOf(Activation activation, XlaOp y, XlaOp dy) {
  const auto where = [&](XlaOp passed) { return xla::Select(passed, dy, xla::ZerosLike(dy)); };
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return where(xla::Gt(y, xla::ScalarLike(y, 0)));
    case Activation::kRelu6:
      return where(xla::Gt(y, xla::ScalarLike(y, 0)) & xla::Lt(y, xla::ScalarLike(y, 6)));
  }
  return dy;
}

// The dictionary from which a custom call reads its attributes, in MLIR's syntax. Its strings come
// from fixed sets, so none needs escaping.
std::string EncodeAttributes(const tf::NodeDef& node) {
  std::map<std::string, std::string> entries;
  for (const auto& [name, value] : node.attr()) {
    if (name.front() == '_') continue;
    const std::string list = absl::StrJoin(value.list().i(), ", ");
    entries[name] = value.has_s()      ? Concat('"', value.s(), '"')
                    : value.has_i()    ? Concat(value.i(), " : i64")
                    : value.has_type() ? Concat(static_cast<int>(value.type()), " : i64")
                                       : Concat("array<i64", list.empty() ? "" : ": ", list, ">");
  }
  return Concat('{', absl::StrJoin(entries, ", ", absl::PairFormatter(" = ")), '}');
}

class Kernel : public tf::XlaOpKernel {
 public:
  explicit Kernel(tf::OpKernelConstruction* context)
      : XlaOpKernel(context),
        lowers_(context->device_type() != tf::DeviceType("XLA_CPU_JIT") ||
                def().attr().contains("_kernel")) {}

  void Compile(tf::XlaOpKernelContext* context) final {
    Inputs inputs;
    OP_REQUIRES_OK(context, Read(context, &inputs));
    OP_REQUIRES_OK(context, Emit(context, inputs));
  }

 protected:
  struct Inputs {
    std::vector<XlaOp> values;  // Padded to their shapes, which are bounds: see sizes.h.
    std::vector<Shape> shapes;
    std::vector<DynamicSizes> sizes;
    xla::PrimitiveType type = xla::F32;  // Of the first value, and so of the results.
  };

  virtual absl::Status Emit(tf::XlaOpKernelContext* context, const Inputs& inputs) = 0;

  bool lowers() const { return lowers_; }

  // Gives a result the op's own type and its real sizes.
  static void SetOutput(tf::XlaOpKernelContext* context, int index, XlaOp result,
                        const DynamicSizes& sizes) {
    const xla::PrimitiveType type = context->output_xla_type(index);
    if (type != Unpacked(type)) result = xla::ConvertElementType(result, type);
    context->SetOutput(index, CropToSizes(result, sizes));
  }

  XlaOp CustomCall(const char* target, const Inputs& inputs,
                   const std::vector<Shape>& outputs) const {
    xla::XlaBuilder* builder = inputs.values[0].builder();
    const auto row_major = [](xla::PrimitiveType type, const Shape& shape) {
      return xla::ShapeUtil::MakeShapeWithDescendingLayout(type, shape);
    };
    std::vector<xla::Shape> operands(inputs.values.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      operands[i] =
          row_major(builder->GetShape(inputs.values[i])->element_type(), inputs.shapes[i]);
    }
    std::vector<xla::Shape> results(outputs.size());
    for (size_t i = 0; i < results.size(); ++i) results[i] = row_major(inputs.type, outputs[i]);
    return xla::CustomCallWithLayout(
        builder, target, inputs.values, xla::ShapeUtil::MakeMaybeTupleShape(results), operands,
        EncodeAttributes(def()), /*has_side_effect=*/false, /*output_operand_aliasing=*/{},
        /*literal=*/nullptr, xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
  }

  static XlaOp Zeros(const Inputs& inputs, const Shape& shape) {
    return xla::Broadcast(xla::Zero(inputs.values[0].builder(), inputs.type), shape);
  }

  // Half types are summed in float32 and rounded once.
  template <typename Sum>
  static XlaOp SumWidely(XlaOp terms, xla::PrimitiveType type, Sum sum) {
    const xla::PrimitiveType wide = type == xla::F16 || type == xla::BF16 ? xla::F32 : type;
    const XlaOp total = sum(xla::ConvertElementType(terms, wide), xla::Zero(terms.builder(), wide),
                            xla::CreateScalarAddComputation(wide, terms.builder()));
    return xla::ConvertElementType(total, type);
  }

 private:
  absl::Status Read(tf::XlaOpKernelContext* context, Inputs* inputs) const {
    for (int i = 0; i < context->num_inputs(); ++i) {
      XlaOp& value = inputs->values.emplace_back();
      if (context->input_type(i) == tf::DT_RESOURCE) {
        TF_RETURN_IF_ERROR(context->ReadVariableInput(i, output_type(0), nullptr, &value));
      } else {
        value = context->Input(i);
      }
      TF_ASSIGN_OR_RETURN(const xla::Shape shape, context->builder()->GetShape(value));
      inputs->shapes.emplace_back(shape.dimensions().begin(), shape.dimensions().end());
      const xla::PrimitiveType type = Unpacked(shape.element_type());
      if (type != shape.element_type()) value = xla::ConvertElementType(value, type);
      value = PadToBounds(value, shape, inputs->sizes.emplace_back(DynamicSizesOf(value, shape)));
      if (i == 0) inputs->type = type;
    }
    return absl::OkStatus();
  }

  bool lowers_;
};

template <Pass kPass>
class ConvKernel final : public Kernel {
 public:
  explicit ConvKernel(tf::OpKernelConstruction* context) : Kernel(context) {
    OP_REQUIRES_OK(context, ReadConvOptions(context, kPass, &options_));
  }

 private:
  absl::Status Emit(tf::XlaOpKernelContext* context, const Inputs& inputs) override {
    ConvShapes shapes;
    conv::Problem problem;
    TF_RETURN_IF_ERROR(ResolveConvProblem(kPass, options_, inputs.shapes, &shapes, &problem));
    TF_RETURN_IF_ERROR(CheckDynamicSizes(inputs));
    XlaOp result = Zeros(inputs, shapes.result);
    if (!lowers()) {
      result = CustomCall(XlaTarget(kPass), inputs, {shapes.result});
    } else if (problem.input_elements() > 0 && problem.output_elements() > 0) {
      TF_ASSIGN_OR_RETURN(result, Convolve(problem, shapes, inputs));
    }
    if (lowers() && kPass == Pass::kForward) result = Finish(result, shapes.result, inputs);
    SetOutput(context, 0, result, ResultSizes(problem, inputs));
    return absl::OkStatus();
  }

  size_t rank() const { return options_.attributes.strides.size(); }
  bool channels_first() const { return options_.attributes.layout == conv::Layout::kChannelsFirst; }

  // Of an input or output with this many axes.
  size_t channel_axis(size_t axes) const { return axes - 1 - (channels_first() ? rank() : 0); }
  size_t spatial_axis(size_t axes, size_t i) const {
    return axes - rank() - (channels_first() ? 0 : 1) + i;
  }

  // Zeros beyond an image's real size are harmless, unless that size decides where windows start.
  absl::Status CheckDynamicSizes(const Inputs& inputs) const {
    const conv::Attributes& attributes = options_.attributes;
    for (size_t input = 0; input < inputs.sizes.size(); ++input) {
      const DynamicSizes& sizes = inputs.sizes[input];
      const bool is_image = input == 0 || (input == 2 && kPass != Pass::kForward);
      if (is_image ? sizes[channel_axis(sizes.size())].has_value() : IsDynamic(sizes)) {
        return ToTf(Error("under XLA, the channels and the filter's size must not depend on data"));
      }
      if (!is_image || attributes.padding != conv::Padding::kSame) continue;
      for (size_t i = 0; i < rank(); ++i) {
        if (attributes.strides[i] == 1 || !sizes[spatial_axis(sizes.size(), i)]) continue;
        return ToTf(Error("under XLA, with SAME padding and a stride of ", attributes.strides[i],
                          ", the size of spatial axis ", i,
                          " must not depend on data. Give the padding in numbers."));
      }
    }
    return absl::OkStatus();
  }

  DynamicSizes ResultSizes(const conv::Problem& problem, const Inputs& inputs) const {
    DynamicSizes sizes = inputs.sizes[0];
    if (kPass == Pass::kFilterGradient) return {};
    if (kPass == Pass::kInputGradient) {
      sizes.erase(sizes.begin());
      if (!sizes[0]) sizes[0] = inputs.sizes[2][0];  // The caller may have stated the bound.
      return sizes;
    }
    if (options_.attributes.padding == conv::Padding::kSame) return sizes;
    const std::vector<int64_t>& paddings = options_.attributes.explicit_paddings;
    for (size_t i = 0; i < rank(); ++i) {
      std::optional<XlaOp>& size = sizes[spatial_axis(sizes.size(), i)];
      if (!size) continue;
      const conv::Axis& axis = problem.axes[conv::kAxes - rank() + i];
      const int64_t padding = paddings.empty() ? 0 : paddings[2 * i] + paddings[2 * i + 1];
      const XlaOp reach = *size + xla::ScalarLike(*size, padding - axis.span() + axis.stride);
      size = xla::Max(reach / xla::ScalarLike(reach, axis.stride), xla::ScalarLike(reach, 0));
    }
    return sizes;
  }

  // TensorFlow's own lowering takes one batch axis, and attributes for every axis.
  absl::StatusOr<XlaOp> Convolve(const conv::Problem& problem, const ConvShapes& shapes,
                                 const Inputs& inputs) const {
    tf::ConvOpAttrs attrs{/*depthwise=*/false,
                          static_cast<int>(rank()),
                          std::vector<int32_t>(rank() + 2, 1),
                          std::vector<int32_t>(rank() + 2, 1),
                          tf::EXPLICIT,
                          std::vector<int64_t>(2 * rank() + 4, 0),
                          channels_first() ? tf::FORMAT_NCHW : tf::FORMAT_NHWC};
    for (size_t i = 0; i < rank(); ++i) {
      const conv::Axis& axis = problem.axes[conv::kAxes - rank() + i];
      const size_t at = i + (channels_first() ? 2 : 1);
      attrs.strides[at] = static_cast<int32_t>(axis.stride);
      attrs.dilations[at] = static_cast<int32_t>(axis.dilation);
      attrs.explicit_paddings[2 * at] = axis.pad_before;
      attrs.explicit_paddings[2 * at + 1] = axis.pad_after();
    }

    const bool has_batch_axes = shapes.input.size() > rank() + 2;
    const auto merged = [&](const Shape& shape) {
      Shape sizes(shape.end() - static_cast<int>(rank()) - 2, shape.end());
      sizes[0] = problem.batch;
      return sizes;
    };
    const auto operand = [&](int i) {
      const XlaOp value = inputs.values[i];
      return has_batch_axes ? xla::Reshape(value, merged(inputs.shapes[i])) : value;
    };
    if (kPass == Pass::kFilterGradient) {
      const xla::Shape filter = xla::ShapeUtil::MakeShape(inputs.type, shapes.filter);
      return MakeXlaBackpropFilterConvOp(type_string(), operand(0), filter, operand(2), attrs);
    }
    const XlaOp filter = inputs.values[1];
    const xla::Shape input = xla::ShapeUtil::MakeShape(inputs.type, merged(shapes.input));
    TF_ASSIGN_OR_RETURN(
        const XlaOp result,
        kPass == Pass::kForward
            ? MakeXlaForwardConvOp(type_string(), operand(0), filter, attrs)
            : MakeXlaBackpropInputConvOp(type_string(), input, filter, operand(2), attrs));
    return has_batch_axes ? xla::Reshape(result, shapes.result) : result;
  }

  // The epilogue.
  XlaOp Finish(XlaOp sums, const Shape& shape, const Inputs& inputs) const {
    const auto channels = static_cast<int64_t>(channel_axis(shape.size()));
    const auto [bias, activation] = conv::Epilogue<XlaOp>{
        inputs.values.size() == 3 ? &inputs.values[2] : nullptr, options_.activation};
    if (bias != nullptr) sums = xla::Add(sums, *bias, {channels});
    return Activated(activation, sums);
  }

  ConvOptions options_;
};

class EpilogueGradientKernel final : public Kernel {
 public:
  explicit EpilogueGradientKernel(tf::OpKernelConstruction* context) : Kernel(context) {
    OP_REQUIRES_OK(context, ReadEpilogueGradientOptions(context, &options_));
  }

 private:
  absl::Status Emit(tf::XlaOpKernelContext* context, const Inputs& inputs) override {
    const Shape& shape = inputs.shapes[0];
    const Result<size_t> axis =
        EpilogueChannelAxis(shape, inputs.shapes[1], options_.layout, options_.spatial_rank);
    TF_RETURN_IF_ERROR(ToTf(axis.status()));
    const bool activated = options_.activation != Activation::kNone;
    XlaOp masked = inputs.values[0];
    XlaOp sums;
    if (lowers()) {
      masked = GradientOf(options_.activation, inputs.values[1], masked);
      std::vector<int64_t> others = Range(0, shape.size());
      others.erase(others.begin() + static_cast<int64_t>(*axis));
      sums = SumWidely(masked, inputs.type, [&](XlaOp terms, XlaOp zero, const auto& add) {
        return xla::Reduce(terms, zero, add, others);
      });
    } else if (activated) {
      const XlaOp both = CustomCall(kEpilogueTarget, inputs, {{shape[*axis]}, shape});
      sums = xla::GetTupleElement(both, 0);
      masked = xla::GetTupleElement(both, 1);
    } else {
      sums = CustomCall(kEpilogueTarget, inputs, {{shape[*axis]}});
    }
    SetOutput(context, 0, masked, inputs.sizes[0]);
    SetOutput(context, 1, sums, {inputs.sizes[0][*axis]});
    return absl::OkStatus();
  }

  EpilogueGradientOptions options_;
};

// A gather in the terms that XLA's Gather and Scatter share.
struct Lookup {
  Lookup(const Shape& params, const Shape& indices_shape, const gather::Attributes& attributes,
         XlaOp indices, std::optional<XlaOp> dynamic_limit)
      : axis(attributes.axis), batch_axes(Range(0, attributes.batch_dims)) {
    const size_t end = axis + indices_shape.size() - attributes.batch_dims;
    index_axes = batch_axes;
    for (const int64_t i : Range(axis, end)) index_axes.push_back(i);
    slice_axes = Range(attributes.batch_dims, axis);
    for (const int64_t i : Range(end, end + params.size() - axis - 1)) slice_axes.push_back(i);

    rows = xla::ConvertElementType(indices, xla::S64);
    const XlaOp zero = xla::ScalarLike(rows, 0);
    const XlaOp limit = dynamic_limit ? xla::ConvertElementType(*dynamic_limit, xla::S64)
                                      : xla::ScalarLike(rows, params[axis]);
    if (attributes.mode == gather::Mode::kNegative) {
      rows = xla::Select(xla::Lt(rows, zero), rows + limit, rows);
    }
    const XlaOp nearest = xla::Clamp(zero, rows, limit - xla::ScalarLike(rows, 1));
    found = xla::Eq(attributes.mode == gather::Mode::kClip ? nearest : rows, nearest);
    rows = nearest;
  }

  // Zeroes the slices that bad indices stand for: a compiled program has no way to raise.
  XlaOp Masked(XlaOp slices, const Shape& shape) const {
    return xla::Select(xla::BroadcastInDim(found, shape, index_axes), slices,
                       xla::ZerosLike(slices));
  }

  int64_t axis;
  std::vector<int64_t> batch_axes;
  std::vector<int64_t> index_axes;  // Of the output: those that come from the indices,
  std::vector<int64_t> slice_axes;  // and the others.
  XlaOp rows;                       // All in range.
  XlaOp found;
};

template <bool kGradient>
class GatherKernel final : public Kernel {
 public:
  explicit GatherKernel(tf::OpKernelConstruction* context) : Kernel(context) {
    OP_REQUIRES_OK(context, ReadGatherAttributes(context, &attributes_));
  }

 private:
  absl::Status Emit(tf::XlaOpKernelContext* context, const Inputs& inputs) override {
    Shape params = inputs.shapes[0];
    const Shape& indices = inputs.shapes[1];
    if (kGradient) TF_RETURN_IF_ERROR(CarriedShape("params_shape", inputs.shapes[0], &params));
    const Result<Shape> output = OutputShape(params, indices, attributes_);
    TF_RETURN_IF_ERROR(ToTf(output.status()));
    if (kGradient) TF_RETURN_IF_ERROR(ToTf(gather::CheckOutputGradient(inputs.shapes[2], *output)));

    const Shape& shape = kGradient ? params : *output;
    const gather::Attributes attributes = *Normalize(params, indices, attributes_);
    const DynamicSizes sizes(inputs.sizes[0].begin() + kGradient, inputs.sizes[0].end());
    const std::optional<XlaOp> limit = sizes[attributes.axis];
    // gather_slices.py merges half slices with a top_k, on which XLA would go on to abort.
    if (kGradient && limit && (inputs.type == xla::F16 || inputs.type == xla::BF16)) {
      return ToTf(Error("under XLA, the number of rows of a half type's gradient must not depend ",
                        "on data"));
    }
    // The core would take padding for rows, or look the indices' padding up in an empty table.
    const bool fits_core = !limit && !(IsEmpty(params) && IsDynamic(inputs.sizes[1]));
    XlaOp result = Zeros(inputs, shape);
    if (!lowers() && fits_core && !PicksSizes(context, inputs)) {
      result = CustomCall(kGradient ? kGatherGradTarget : kGatherTarget, inputs, {shape});
    } else if (!IsEmpty(params) && !IsEmpty(*output)) {
      const Lookup lookup(params, indices, attributes, inputs.values[1], limit);
      result = kGradient ? Scatter(lookup, inputs, params)
                         : lookup.Masked(Gather(lookup, inputs), shape);
    }
    SetOutput(context, 0, result,
              kGradient ? sizes : OutputSizes(sizes, inputs.sizes[1], attributes));
    return absl::OkStatus();
  }

  static DynamicSizes OutputSizes(DynamicSizes params, const DynamicSizes& indices,
                                  const gather::Attributes& attributes) {
    for (int64_t axis = 0; axis < attributes.batch_dims; ++axis) {
      if (!params[axis]) params[axis] = indices[axis];
    }
    const auto at = params.erase(params.begin() + attributes.axis);
    params.insert(at, indices.begin() + attributes.batch_dims, indices.end());
    return params;
  }

  // Whether this takes good, constant indices from a vector such as tf.shape(x). The result may be
  // a shape, which XLA must work out while it compiles, and it cannot see into a custom call.
  bool PicksSizes(tf::XlaOpKernelContext* context, const Inputs& inputs) const {
    std::vector<int64_t> indices;
    if ((inputs.type != xla::S32 && inputs.type != xla::S64) || inputs.shapes[0].size() != 1 ||
        !context->ConstantInputReshapedToIntVector(1, &indices).ok()) {
      return false;
    }
    return std::all_of(indices.begin(), indices.end(), [&](int64_t index) {
      return RowOf(index, inputs.shapes[0][0], attributes_.mode) != gather::kNoRow;
    });
  }

  static XlaOp Gather(const Lookup& lookup, const Inputs& inputs) {
    xla::GatherDimensionNumbers numbers;
    Shape slice = inputs.shapes[0];
    for (const int64_t axis : lookup.batch_axes) {
      numbers.add_operand_batching_dims(axis);
      numbers.add_start_indices_batching_dims(axis);
      slice[axis] = 1;
    }
    for (const int64_t axis : lookup.slice_axes) numbers.add_offset_dims(axis);
    numbers.add_collapsed_slice_dims(lookup.axis);
    numbers.add_start_index_map(lookup.axis);
    numbers.set_index_vector_dim(static_cast<int64_t>(lookup.index_axes.size()));
    slice[lookup.axis] = 1;
    return xla::Gather(inputs.values[0], lookup.rows, numbers, slice);
  }

  static XlaOp Scatter(const Lookup& lookup, const Inputs& inputs, const Shape& params) {
    xla::ScatterDimensionNumbers numbers;
    for (const int64_t axis : lookup.batch_axes) {
      numbers.add_input_batching_dims(axis);
      numbers.add_scatter_indices_batching_dims(axis);
    }
    for (const int64_t axis : lookup.slice_axes) numbers.add_update_window_dims(axis);
    numbers.add_inserted_window_dims(lookup.axis);
    numbers.add_scatter_dims_to_operand_dims(lookup.axis);
    numbers.set_index_vector_dim(static_cast<int64_t>(lookup.index_axes.size()));
    const XlaOp slices = lookup.Masked(inputs.values[2], inputs.shapes[2]);
    return SumWidely(slices, inputs.type, [&](XlaOp terms, XlaOp zero, const auto& add) {
      return xla::Scatter(xla::Broadcast(zero, params), lookup.rows, terms, add, numbers);
    });
  }

  gather::Attributes attributes_;
};

template <Direction kDirection>
class LayoutKernel final : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  absl::Status Emit(tf::XlaOpKernelContext* context, const Inputs& inputs) override {
    const Shape& shape = inputs.shapes[0];
    const auto problem =
        MakeProblem(shape, kDirection, xla::primitive_util::ByteWidth(inputs.type));
    TF_RETURN_IF_ERROR(ToTf(problem.status()));
    const Shape order = *OutputShape(Range(0, shape.size()), kDirection);
    const XlaOp result =
        lowers() || !problem->moves_bytes()
            ? xla::Transpose(inputs.values[0], order)
            : CustomCall(XlaTarget(kDirection), inputs, {*OutputShape(shape, kDirection)});
    DynamicSizes sizes;
    for (const int64_t axis : order) sizes.push_back(inputs.sizes[0][axis]);
    SetOutput(context, 0, result, sizes);
    return absl::OkStatus();
  }
};

// REGISTER_XLA_OP has no effect once any op has run, which is before most programs load tfops.
#define TFOPS_REGISTER_XLA_KERNEL(name, kernel)                                       \
  REGISTER_KERNEL_BUILDER(Name(name).Device("XLA_CPU_JIT"), kernel);                  \
  REGISTER_KERNEL_BUILDER(Name(name).Device("XLA_CPU_JIT").Label("lowered"), kernel); \
  REGISTER_KERNEL_BUILDER(Name(name).Device("XLA_GPU_JIT"), kernel)

TFOPS_REGISTER_XLA_KERNEL("Tfops>GemmConv", ConvKernel<Pass::kForward>);
TFOPS_REGISTER_XLA_KERNEL("Tfops>GemmConvGradInput", ConvKernel<Pass::kInputGradient>);
TFOPS_REGISTER_XLA_KERNEL("Tfops>GemmConvGradFilter", ConvKernel<Pass::kFilterGradient>);
TFOPS_REGISTER_XLA_KERNEL("Tfops>GemmConvGradEpilogue", EpilogueGradientKernel);
TFOPS_REGISTER_XLA_KERNEL("Tfops>Gather", GatherKernel<false>);
TFOPS_REGISTER_XLA_KERNEL("Tfops>ResourceGather", GatherKernel<false>);
TFOPS_REGISTER_XLA_KERNEL("Tfops>GatherGrad", GatherKernel<true>);
TFOPS_REGISTER_XLA_KERNEL("Tfops>NchwToNhwc", LayoutKernel<Direction::kNchwToNhwc>);
TFOPS_REGISTER_XLA_KERNEL("Tfops>NhwcToNchw", LayoutKernel<Direction::kNhwcToNchw>);

}  // namespace
}  // namespace tfops
