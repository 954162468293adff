// tf.nn.convolution writes a dilated convolution, and TensorFlow its gradients, like this:
//
//   forward           BatchToSpace(Conv(SpaceToBatch(x, pads), filter), crops)
//   input gradient    BatchToSpace(Conv(sizes, filter, SpaceToBatch(dy, crops)), pads)
//   filter gradient   Conv(SpaceToBatch(x, pads), sizes, SpaceToBatch(dy, crops))
//
// Each is the pass of one convolution that is dilated by the block, and padded by pads - crops.
#include <algorithm>
#include <optional>

#include "cc/tensorflow/graph/convolution.h"

namespace tfops::graph {
namespace {

using conv::Pass;

// A SpaceToBatchND or a BatchToSpaceND. The lists cover the spatial axes only.
struct Blocking {
  Node* node;
  Shape block;
  Shape borders;  // What it pads or crops, before and after each axis.
};

std::optional<Blocking> ReadBlocking(Node* node, const char* op, const Convolution& convolution) {
  if (node == nullptr || node->type_string() != op || !OnOneDevice(node, convolution.members[0])) {
    return std::nullopt;
  }
  std::optional<Shape> block = ConstantIntegers(InputOf(node, 1));
  std::optional<Shape> borders = ConstantIntegers(InputOf(node, 2));
  const size_t rank = convolution.attributes.strides.size();
  if (!block || !borders || block->size() > rank + 1 || borders->size() != 2 * block->size()) {
    return std::nullopt;
  }
  const auto out_of_range = [](int64_t size) { return size < 0 || size > conv::kMaxAttribute; };
  if (std::any_of(borders->begin(), borders->end(), out_of_range)) return std::nullopt;

  // Its lists start after the batch, and may end early.
  block->resize(rank + 1, 1);
  borders->resize(2 * (rank + 1), 0);
  const bool channels_first = convolution.attributes.layout == conv::Layout::kChannelsFirst;
  const auto channels = static_cast<int64_t>(channels_first ? 0 : rank);
  if ((*block)[channels] != 1 || (*borders)[2 * channels] + (*borders)[2 * channels + 1] != 0) {
    return std::nullopt;
  }
  block->erase(block->begin() + channels);
  borders->erase(borders->begin() + 2 * channels, borders->begin() + 2 * channels + 2);
  return Blocking{node, *block, *borders};
}

// The sizes that an input gradient has outside the batch, if the graph shows them.
std::optional<Value> UnblockedSizes(Editor& editor, const Convolution& convolution,
                                    const Blocking& pads) {
  Node* stock = convolution.members[0];
  const Value sizes = convolution.inputs[0];
  const size_t rank = pads.block.size();
  if (std::optional<Shape> known = ConstantIntegers(sizes); known && known->size() == rank + 2) {
    Shape& shape = *known;
    const size_t first = convolution.attributes.layout == conv::Layout::kChannelsFirst ? 2 : 1;
    const auto in_range = [](int64_t size) { return size >= 0 && size <= conv::kMaxAttribute; };
    if (!std::all_of(shape.begin(), shape.end(), in_range)) return std::nullopt;
    for (size_t i = 0; i < rank; ++i) {
      int64_t& size = shape[first + i];
      size = size * pads.block[i] - pads.borders[2 * i] - pads.borders[2 * i + 1];
      if (shape[0] % pads.block[i] != 0 || !in_range(size)) return std::nullopt;
      shape[0] /= pads.block[i];
    }
    return editor.Constant(stock, InputOf(stock, 0), shape, {static_cast<int64_t>(shape.size())});
  }
  const std::optional<Value> blocked = MeasuredBy(sizes);
  const auto forward =
      ReadBlocking(blocked ? blocked->node : nullptr, "SpaceToBatchND", convolution);
  if (!forward || forward->block != pads.block || forward->borders != pads.borders) {
    return std::nullopt;
  }
  return editor.Apply(stock, "Shape", {InputOf(forward->node, 0)});
}

}  // namespace

void TakeInSpaceToBatch(Editor& editor, Convolution& convolution) {
  auto& [pass, depthwise, attributes, algorithm, activation, cropped, has_stock_inputs, inputs,
         members] = convolution;
  const Shape ones(attributes.strides.size(), 1);
  if (attributes.padding != conv::Padding::kValid || attributes.strides != ones ||
      attributes.dilations != ones) {
    return;
  }
  Node* stock = members[0];
  const auto before = [&, &inputs = inputs](int index) {
    return ReadBlocking(inputs[index].node, "SpaceToBatchND", convolution);
  };
  const auto after = ReadBlocking(SoleReader(stock), "BatchToSpaceND", convolution);
  const std::optional<Blocking> pads = pass == Pass::kInputGradient ? after : before(0);
  const std::optional<Blocking> crops = pass == Pass::kForward ? after : before(2);
  if (!pads || !crops || pads->block != crops->block) return;

  conv::Attributes dilated = {ones, pads->block, conv::Padding::kExplicit, pads->borders,
                              attributes.layout};
  for (size_t i = 0; i < crops->borders.size(); ++i) {
    dilated.explicit_paddings[i] -= crops->borders[i];
  }
  if (!CheckAttributes(dilated).ok()) return;

  if (pass == Pass::kInputGradient) {
    const std::optional<Value> sizes = UnblockedSizes(editor, convolution, *pads);
    if (!sizes) return;
    inputs = {*sizes, inputs[1], InputOf(crops->node, 0)};
    members = {crops->node, stock, pads->node};
  } else if (pass == Pass::kForward) {
    inputs[0] = InputOf(pads->node, 0);
    members = {pads->node, stock, crops->node};
  } else {
    inputs = {InputOf(pads->node, 0), inputs[1], InputOf(crops->node, 0)};
    members = {pads->node, crops->node, stock};
    if (pads->node == crops->node) members.erase(members.begin());
  }
  attributes = dilated;
  has_stock_inputs = false;
  for (size_t i = 0; i < ones.size(); ++i) {
    cropped.push_back(crops->borders[2 * i] + crops->borders[2 * i + 1]);
  }
}

}  // namespace tfops::graph
