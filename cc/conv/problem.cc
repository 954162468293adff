#include "cc/conv/problem.h"

#include <algorithm>
#include <string>

#include "cc/base/integer.h"

namespace tfops::conv {
namespace {

bool Known(int64_t size) { return size != kUnknownSize; }

// Where things are in an input or output shape.
struct Positions {
  Positions(const Shape& shape, const Attributes& attributes)
      : spatial_rank(attributes.strides.size()), batch_rank(shape.size() - spatial_rank - 1) {
    const bool channels_first = attributes.layout == Layout::kChannelsFirst;
    channels = channels_first ? batch_rank : shape.size() - 1;
    spatial = channels_first ? batch_rank + 1 : batch_rank;
  }

  size_t spatial_rank;
  size_t batch_rank;
  size_t channels;
  size_t spatial;
};

std::string Describe(const Shape& input, const Shape& filter, const Attributes& attributes) {
  const std::string spatial = std::string("DHW").substr(kAxes - attributes.strides.size());
  const bool channels_first = attributes.layout == Layout::kChannelsFirst;
  return Concat(" (input ", ToString(input), channels_first ? " NC" : " N", spatial,
                channels_first ? "" : "C", ", filter ", ToString(filter), ")");
}

Status CheckList(const char* name, const std::vector<int64_t>& values, size_t count,
                 int64_t least) {
  if (values.size() != count) {
    return Error(name, " must have ", count, " entries, got ", values.size());
  }
  for (const int64_t value : values) {
    if (value < least || value > kMaxAttribute) {
      return Error(name, " must be between ", least, " and ", kMaxAttribute, ", got ", value);
    }
  }
  return {};
}

Status CheckChannels(int64_t channels, int64_t depth, int64_t outputs) {
  if (!Known(channels) || !Known(depth) || channels == depth) return {};
  if (channels == 0 || depth == 0 || channels % depth != 0) {
    return Error("the input has ", channels, " channels, which the filter's depth of ", depth,
                 " does not divide into groups");
  }
  if (Known(outputs) && outputs % (channels / depth) != 0) {
    return Error("the filter has ", outputs, " output channels, which cannot be shared among ",
                 channels / depth, " groups of ", depth, " input channels");
  }
  return {};
}

// The axis's output and padding are meaningful only as far as `input` and `filter` are known.
Result<Axis> MakeAxis(size_t index, int64_t input, int64_t filter, const Attributes& attributes) {
  if (filter == 0 || filter > kMaxAttribute) {
    return Error("the filter's spatial sizes must be between 1 and ", kMaxAttribute);
  }
  Axis axis{input, filter, kUnknownSize, attributes.strides[index], attributes.dilations[index]};
  if (!Known(input)) return axis;
  if (attributes.padding == Padding::kSame) {
    axis.output = CeilDiv(input, axis.stride);
    axis.pad_before = axis.pad_after() / 2;  // Until here, all the padding is after.
    return axis;
  }
  if (!Known(filter)) return axis;
  int64_t padded = input;
  if (attributes.padding == Padding::kExplicit) {
    axis.pad_before = attributes.explicit_paddings[2 * index];
    padded += axis.pad_before + attributes.explicit_paddings[2 * index + 1];
  }
  if (padded - axis.span() + axis.stride < 0) {
    return Error("the output would have a negative size: along spatial axis ", index,
                 " the filter spans ", axis.span(), " with its dilation, but the input only ",
                 padded, " with its padding");
  }
  axis.output = (padded - axis.span() + axis.stride) / axis.stride;
  return axis;
}

Result<Shape> InferOutput(const Shape& input, const Shape& filter, const Attributes& attributes) {
  const size_t rank = attributes.strides.size() + 2;
  if (filter.size() != rank) return Error("the filter must have rank ", rank);
  if (input.size() < rank) return Error("the input must have rank ", rank, " or more");
  TFOPS_RETURN_IF_ERROR(CheckShape("input", input));
  TFOPS_RETURN_IF_ERROR(CheckShape("filter", filter));

  const Positions at(input, attributes);
  TFOPS_RETURN_IF_ERROR(CheckChannels(input[at.channels], filter[rank - 2], filter.back()));
  Shape output = input;
  output[at.channels] = filter.back();
  for (size_t i = 0; i < at.spatial_rank; ++i) {
    const Result<Axis> axis = MakeAxis(i, input[at.spatial + i], filter[i], attributes);
    if (!axis.ok()) return axis.status();
    output[at.spatial + i] = axis->output;
  }
  TFOPS_RETURN_IF_ERROR(CheckShape("output", output));
  return output;
}

// A mistaken data_format is the usual reason for a channel mismatch.
const char* LayoutHint(const Shape& input, const Shape& filter, Attributes attributes) {
  const bool channels_first = attributes.layout == Layout::kChannelsFirst;
  attributes.layout = channels_first ? Layout::kChannelsLast : Layout::kChannelsFirst;
  if (!InferOutput(input, filter, attributes).ok()) return "";
  return channels_first ? ". Is the input channels-last?" : ". Is the input channels-first?";
}

}  // namespace

Status CheckAttributes(const Attributes& attributes) {
  const size_t rank = attributes.strides.size();
  if (rank < 1 || rank > kAxes) {
    return Error("strides must have one entry for each of 1 to 3 spatial axes, got ", rank);
  }
  TFOPS_RETURN_IF_ERROR(CheckList("strides", attributes.strides, rank, 1));
  TFOPS_RETURN_IF_ERROR(CheckList("dilations", attributes.dilations, rank, 1));
  const size_t pads = attributes.padding == Padding::kExplicit ? 2 * rank : 0;
  return CheckList("explicit_paddings", attributes.explicit_paddings, pads, 0);
}

Result<Shape> OutputShape(const Shape& input, const Shape& filter, const Attributes& attributes) {
  TFOPS_RETURN_IF_ERROR(CheckAttributes(attributes));
  Result<Shape> output = InferOutput(input, filter, attributes);
  if (output.ok()) return output;
  return Error(output.status().message(), Describe(input, filter, attributes),
               LayoutHint(input, filter, attributes));
}

Status CheckBias(const Shape& bias, const Shape& output, const Attributes& attributes) {
  const int64_t channels = output[Positions(output, attributes).channels];
  if (Compatible(bias, {channels})) return {};
  return Error("the bias must have shape ", ToString({channels}),
               ", one value for each output channel, got ", ToString(bias));
}

Status CheckOutputGradient(const Shape& gradient, const Shape& output, const Shape& input,
                           const Shape& filter, const Attributes& attributes) {
  if (Compatible(gradient, output)) return {};
  return Error("out_backprop must have the shape of the convolution's output, ", ToString(output),
               ", got ", ToString(gradient), Describe(input, filter, attributes));
}

Status CheckBlocks(const Problem& problem, const Shape& cropped) {
  for (size_t i = 0; i < cropped.size(); ++i) {
    const Axis& axis = problem.axes[kAxes - cropped.size() + i];
    if ((axis.output + cropped[i]) % axis.dilation != 0) {
      return Error("along spatial axis ", i, " the input, of size ", axis.input,
                   ", is not padded to a multiple of the block size ", axis.dilation);
    }
  }
  return {};
}

Result<Problem> MakeProblem(const Shape& input, const Shape& filter, const Attributes& attributes,
                            DType dtype) {
  TFOPS_RETURN_IF_ERROR(OutputShape(input, filter, attributes).status());
  if (!IsKnown(input) || !IsKnown(filter)) {
    return Error("every size must be known", Describe(input, filter, attributes));
  }

  const Positions at(input, attributes);
  Problem problem;
  problem.dtype = dtype;
  problem.layout = attributes.layout;
  problem.batch = ElementsIn(input, 0, at.batch_rank);
  problem.group_inputs = filter[at.spatial_rank];
  problem.groups = problem.group_inputs == 0 ? 1 : input[at.channels] / problem.group_inputs;
  problem.group_outputs = filter.back() / problem.groups;
  for (size_t i = 0; i < at.spatial_rank; ++i) {
    problem.axes[kAxes - at.spatial_rank + i] =
        *MakeAxis(i, input[at.spatial + i], filter[i], attributes);
  }
  return problem;
}

}  // namespace tfops::conv
