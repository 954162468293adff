// Zeros that a Pad puts round a convolution's input become its own padding. In the input gradient,
// a Slice takes them off again.
#include <optional>
#include <utility>

#include "cc/tensorflow/graph/convolution.h"

namespace tfops::graph {
namespace {

// Before and after every axis.
std::optional<Shape> ReadPad(const Node* node, const Node* stock) {
  if (node->type_string() != "Pad" || !OnOneDevice(node, stock)) return std::nullopt;
  return ConstantIntegers(InputOf(node, 1));
}

// The same for what a Slice cuts off a tensor of `sizes`.
std::optional<Shape> ReadSlice(const Node* node, const Value& sizes, const Node* stock) {
  if (node == nullptr || node->type_string() != "Slice") return std::nullopt;
  const std::optional<Shape> begin = ConstantIntegers(InputOf(node, 1));
  const std::optional<Shape> kept = ConstantIntegers(InputOf(node, 2));
  const std::optional<Shape> whole = ConstantIntegers(sizes);
  if (!begin) return std::nullopt;
  if (kept && whole) {
    if (kept->size() != begin->size() || whole->size() != begin->size()) return std::nullopt;
    Shape borders;
    for (size_t i = 0; i < begin->size(); ++i) {
      const int64_t before = (*begin)[i];
      const int64_t size = (*kept)[i];
      if (before < 0 || size < 0 || (*whole)[i] < size) return std::nullopt;
      borders.insert(borders.end(), {before, (*whole)[i] - size - before});
    }
    return borders;
  }

  // Where a size is unknown, the two are the shapes of the Pad's output and input.
  const std::optional<Value> padded = MeasuredBy(sizes);
  const std::optional<Value> unpadded = MeasuredBy(InputOf(node, 2));
  std::optional<Shape> borders = padded ? ReadPad(padded->node, stock) : std::nullopt;
  if (!borders || !unpadded || borders->size() != 2 * begin->size()) return std::nullopt;
  const Value input = InputOf(padded->node, 0);
  bool undoes = input.node == unpadded->node && input.index == unpadded->index;
  for (size_t i = 0; i < begin->size(); ++i) undoes &= (*begin)[i] == (*borders)[2 * i];
  return undoes ? borders : std::nullopt;
}

}  // namespace

void TakeInPad(Convolution& convolution) {
  if (convolution.attributes.padding != conv::Padding::kValid) return;
  Node* stock = convolution.members[0];
  Value& first = convolution.inputs[0];
  const bool slices = convolution.pass == conv::Pass::kInputGradient;
  Node* neighbour = slices ? SoleReader(stock) : first.node;
  const std::optional<Shape> borders =
      slices ? ReadSlice(neighbour, first, stock) : ReadPad(neighbour, stock);
  if (!borders) return;

  conv::Attributes padded = convolution.attributes;
  padded.padding = conv::Padding::kExplicit;
  padded.explicit_paddings = SpatialPart(*borders, padded.strides.size(), padded.layout, 2, 0);
  if (!CheckAttributes(padded).ok()) return;
  convolution.attributes = std::move(padded);
  convolution.has_stock_inputs = false;
  first = InputOf(neighbour, slices ? 2 : 0);
  convolution.members = slices ? std::vector{stock, neighbour} : std::vector{neighbour, stock};
}

}  // namespace tfops::graph
