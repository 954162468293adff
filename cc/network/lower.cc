#include "cc/network/lower.h"

#include <algorithm>

#include "cc/network/reshapes.h"
#include "cc/network/step_builder.h"

namespace tfops::network {
namespace {

using conv::Layout;
using layout::Direction;
using pointwise::Op;

// A tensor of the graph. One that the graph has channels-first stays channels-last for as long as
// it can, so that such a network converts only its input.
struct Tensor {
  int value;
  bool moved = false;  // The graph's second axis is the value's last.
};

using Tensors = std::vector<Tensor>;

class Lowering {
 public:
  explicit Lowering(StepBuilder& builder) : builder_(builder) {}

  // The value, with its axes in the graph's order.
  int Plain(Tensor x) {
    return x.moved ? builder_.Transpose(x.value, Direction::kNhwcToNchw) : x.value;
  }

  Result<Tensor> operator()(const op::Convolution& convolution, const Tensors& inputs) {
    const bool moved = convolution.attributes.layout == Layout::kChannelsFirst;
    const size_t rank = convolution.attributes.strides.size() + 2;
    if (RankOf(inputs[0]) != rank || RankOf(inputs[1]) != rank)
      return Error("a convolution's rank is not ", rank);
    const int x = In(inputs[0], moved);
    const int filter = Plain(inputs[1]);
    const Shape input = builder_.ShapeOf(x);
    Shape sizes = builder_.ShapeOf(filter);
    if (convolution.depthwise) {
      if (sizes[2] != input.back()) return Error("a depthwise filter is for other channels");
      sizes = {sizes[0], sizes[1], 1, sizes[2] * sizes[3]};
    }
    conv::Attributes attributes = convolution.attributes;
    attributes.layout = Layout::kChannelsLast;
    const Result<conv::Problem> problem = MakeProblem(input, sizes, attributes, DType::kFloat32);
    TFOPS_RETURN_IF_ERROR(problem.status());
    TFOPS_RETURN_IF_ERROR(CheckBlocks(*problem, convolution.cropped));
    return Convolve({*problem, convolution.algorithm, convolution.insists, filter}, {x, moved},
                    *OutputShape(input, sizes, attributes));
  }

  Result<Tensor> operator()(op::Dense, const Tensors& inputs) {
    const int x = Plain(inputs[0]);
    const int filter = Plain(inputs[1]);
    const Shape input = builder_.ShapeOf(x);
    const Shape sizes = builder_.ShapeOf(filter);
    if (input.size() != 2 || sizes.size() != 2 || input[1] != sizes[0])
      return Error("the matrices do not fit");
    conv::Problem problem;
    problem.batch = input[0];
    problem.group_inputs = sizes[0];
    problem.group_outputs = sizes[1];
    return Convolve({problem, conv::Algorithm::kAuto, false, filter}, {x}, {input[0], sizes[1]});
  }

  Result<Tensor> operator()(op::BiasAdd bias_add, const Tensors& inputs) {
    const Result<Tensor> x = WithChannelsLast(inputs, bias_add.layout);
    TFOPS_RETURN_IF_ERROR(x.status());
    return Tensor{Apply(Op::kAdd, x->value, inputs[1].value), x->moved};
  }

  Result<Tensor> operator()(op::Normalize normalize, const Tensors& inputs) {
    if (RankOf(inputs[0]) != 4) return Error("a normalization's rank is not 4");
    const Result<Tensor> x = WithChannelsLast(inputs, normalize.layout);
    TFOPS_RETURN_IF_ERROR(x.status());
    const int variance = Apply(Op::kAdd, inputs[4].value, builder_.Scalar(normalize.epsilon));
    const int inverse = Apply(Op::kInverseSquareRoot, variance, variance);
    const int factor = Apply(Op::kMultiply, inputs[1].value, inverse);
    // One multiply-add does it, unless the mean is so many deviations that it would swamp the rest.
    constexpr float kMostDeviations = 16;
    int y = x->value;
    int term = inputs[2].value;
    if (builder_.IsConstantWithin(Apply(Op::kMultiply, inputs[3].value, inverse),
                                  kMostDeviations)) {
      term = Apply(Op::kSubtract, term, Apply(Op::kMultiply, inputs[3].value, factor));
    } else {
      y = Apply(Op::kSubtract, y, inputs[3].value);
    }
    return Tensor{Apply(Op::kAdd, Apply(Op::kMultiply, y, factor), term), x->moved};
  }

  Result<Tensor> operator()(op::Elementwise elementwise, const Tensors& inputs) {
    const size_t rank = std::max(RankOf(inputs.front()), RankOf(inputs.back()));
    const bool moved = std::any_of(inputs.begin(), inputs.end(),
                                   [&](Tensor x) { return x.moved && RankOf(x) == rank; });
    const auto align = [&](Tensor x) {
      if (!moved || RankOf(x) == rank) return In(x, moved);
      const int plain = Plain(x);
      Shape shape = builder_.ShapeOf(plain);
      shape.insert(shape.begin(), rank - shape.size(), 1);
      return In({builder_.Reshape(plain, shape)}, true);
    };
    const int first = align(inputs.front());
    const int second = inputs.size() == 1 ? first : align(inputs.back());
    const Result<Shape> result = Broadcast(builder_.ShapeOf(first), builder_.ShapeOf(second));
    TFOPS_RETURN_IF_ERROR(result.status());
    if (!elementwise.broadcasts && (RankOf(inputs.front()) != RankOf(inputs.back()) ||
                                    builder_.ShapeOf(first) != builder_.ShapeOf(second))) {
      return Error("the operands' shapes differ");
    }
    return Tensor{builder_.Elementwise(elementwise.op, first, second, *result), moved};
  }

  Result<Tensor> operator()(op::LeakyRelu leaky, const Tensors& inputs) {
    const auto [x, moved] = inputs[0];
    const Map map = {{}, {}, {Activation::kLeakyRelu, leaky.slope}};
    return Tensor{builder_.Append(map, {x}, builder_.ShapeOf(x)), moved};
  }

  Result<Tensor> operator()(const op::Pool& pool, const Tensors& inputs) {
    const int x = Plain(inputs[0]);
    const Result<pool::Problem> problem =
        MakeProblem(builder_.ShapeOf(x), pool.attributes, DType::kFloat32);
    TFOPS_RETURN_IF_ERROR(problem.status());
    return Tensor{
        builder_.Append(pool::Forward{*problem, pool.averages}, {x}, OutputShape(*problem))};
  }

  // Padding runs as an average pooling whose window is one pixel, and whose padding counts as
  // zeros.
  Result<Tensor> operator()(const op::Pad& pad, const Tensors& inputs) {
    if (RankOf(inputs[0]) != 4) return Error("a padding's rank is not 4");
    const bool moved = pad.paddings[6] + pad.paddings[7] > 0;
    const int x = In(inputs[0], moved);
    const Shape input = builder_.ShapeOf(x);
    const auto axis = [&](size_t i) {
      const int64_t* sides = &pad.paddings[2 * (moved ? i + 1 : i)];
      return conv::Axis{input[i], 1, sides[0] + input[i] + sides[1], 1, 1, sides[0]};
    };
    const pool::Problem problem = {DType::kFloat32, input[0], input[3], axis(1), axis(2)};
    return Tensor{builder_.Append(pool::Forward{problem, true, true}, {x}, OutputShape(problem)),
                  moved};
  }

  Result<Tensor> operator()(const op::Mean& mean, const Tensors& inputs) {
    const Result<std::vector<bool>> marked = MarkAxes(mean.axes, RankOf(inputs[0]));
    TFOPS_RETURN_IF_ERROR(marked.status());
    std::vector<bool> along = *marked;
    const bool moved =
        inputs[0].moved && std::all_of(along.begin() + 2, along.end(), [](bool is) { return is; });
    if (moved) std::rotate(along.begin() + 1, along.begin() + 2, along.end());
    const int x = In(inputs[0], moved);
    Shape kept = builder_.ShapeOf(x);
    Shape dropped;
    for (size_t i = 0; i < kept.size(); ++i) {
      if (along[i]) {
        kept[i] = 1;
      } else {
        dropped.push_back(kept[i]);
      }
    }
    return Tensor{builder_.Append(step::Mean{kept}, {x}, mean.keep_dims ? kept : dropped),
                  moved && mean.keep_dims};
  }

  Result<Tensor> operator()(op::Concat concat, const Tensors& inputs) {
    const size_t rank = RankOf(inputs[0]);
    const Result<std::vector<bool>> along = MarkAxes({concat.axis}, rank);
    TFOPS_RETURN_IF_ERROR(along.status());
    const bool moved = !along->back();
    if (moved && !(rank <= 5 && (*along)[1]))
      return Error("a concatenation is not along the channels");
    std::vector<int> parts;
    Shape result;
    for (const Tensor input : inputs) {
      if (RankOf(input) != rank) return Error("the parts' ranks differ");
      const Shape part = builder_.ShapeOf(parts.emplace_back(In(input, moved)));
      if (!result.empty() && !std::equal(part.begin(), part.end() - 1, result.begin()))
        return Error("the parts' pixels differ");
      const int64_t before = result.empty() ? 0 : result.back();
      result = part;
      result.back() += before;
    }
    return Tensor{builder_.Append(step::Concat{}, parts, result), moved};
  }

  Result<Tensor> operator()(op::Transpose transpose, const Tensors& inputs) {
    if (RankOf(inputs[0]) != transpose.rank)
      return Error("a transpose's rank is not ", transpose.rank);
    if (transpose.direction == Direction::kNchwToNhwc) return Tensor{In(inputs[0], true)};
    return Tensor{Plain(inputs[0]), true};
  }

  Result<Tensor> operator()(op::Identity, const Tensors& inputs) { return inputs[0]; }

  // Reshape, Squeeze and ExpandDims.
  template <typename Reshaping>
  Result<Tensor> operator()(const Reshaping& reshaping, const Tensors& inputs) {
    const int x = Plain(inputs[0]);
    const Result<Shape> result = Reshaped(builder_.ShapeOf(x), reshaping);
    TFOPS_RETURN_IF_ERROR(result.status());
    return Tensor{builder_.Reshape(x, *result)};
  }

 private:
  size_t RankOf(Tensor x) const { return builder_.ShapeOf(x.value).size(); }

  int In(Tensor x, bool moved) {
    if (!moved) return Plain(x);
    return x.moved ? x.value : builder_.Transpose(x.value, Direction::kNchwToNhwc);
  }

  // `second` broadcasts to `first`.
  int Apply(Op op, int first, int second) {
    return builder_.Elementwise(op, first, second, builder_.ShapeOf(first));
  }

  // The first of `inputs`, if each of the others has one value for each of its channels.
  Result<Tensor> WithChannelsLast(const Tensors& inputs, Layout layout) {
    const size_t rank = RankOf(inputs[0]);
    const bool moved = layout == Layout::kChannelsFirst && rank > 2;
    if (rank < 2 || (moved && rank > 5))
      return Error("a tensor of rank ", rank, " has no channels");
    const int x = In(inputs[0], moved);
    for (size_t i = 1; i < inputs.size(); ++i) {
      if (builder_.ShapeOf(inputs[i].value) != Shape{builder_.ShapeOf(x).back()})
        return Error("a vector is for other channels");
    }
    return Tensor{x, moved};
  }

  Result<Tensor> Convolve(const step::Convolve& convolve, Tensor x, const Shape& result) {
    if (!builder_.IsConstant(convolve.filter)) return Error("a filter is not constant");
    return Tensor{builder_.Append(convolve, {x.value}, result), x.moved};
  }

  StepBuilder& builder_;
};

Status CheckHasElements(const Shape& shape) {
  TFOPS_RETURN_IF_ERROR(CheckShape("tensor", shape));
  return Elements(shape) > 0 ? Status() : Error("a tensor is empty");
}

}  // namespace

Result<Steps> Lower(const Graph& graph, const std::vector<Shape>& inputs,
                    const std::vector<Weight>& weights, simd::Isa isa) {
  Steps steps;
  steps.inputs = graph.inputs;
  Tensors tensors;
  for (const Shape& input : inputs) tensors.push_back({steps.Add({input})});
  for (const Weight& weight : weights) tensors.push_back({steps.Add({weight.shape, weight.data})});
  for (const Value& value : steps.values) TFOPS_RETURN_IF_ERROR(CheckHasElements(value.shape));

  StepBuilder builder(steps, isa);
  Lowering lowering(builder);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    Tensors operands;
    for (const int input : graph.nodes[i].inputs) operands.push_back(tensors[input]);
    builder.Begin(static_cast<int>(i));
    const Result<Tensor> result =
        std::visit([&](const auto& operation) { return lowering(operation, operands); },
                   graph.nodes[i].operation);
    TFOPS_RETURN_IF_ERROR(result.status());
    TFOPS_RETURN_IF_ERROR(builder.status());
    TFOPS_RETURN_IF_ERROR(CheckHasElements(builder.ShapeOf(result->value)));
    tensors.push_back(*result);
  }

  // Each output needs memory of its own. Fusion takes out the copies that it can.
  for (const int output : graph.outputs) {
    const int value = lowering.Plain(tensors[output]);
    steps.outputs.push_back(builder.Append(Map{}, {value}, builder.ShapeOf(value)));
  }
  TFOPS_RETURN_IF_ERROR(builder.status());
  return steps;
}

}  // namespace tfops::network
