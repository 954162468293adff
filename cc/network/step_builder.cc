#include "cc/network/step_builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cc/base/memory_block.h"
#include "cc/base/team.h"
#include "cc/layout/convert.h"
#include "cc/pointwise/evaluate.h"

namespace tfops::network {

using pointwise::Op;

bool StepBuilder::IsConstantWithin(int value, float bound) const {
  const float* first = steps_.values[value].constant;
  return first != nullptr && std::all_of(first, first + Elements(ShapeOf(value)),
                                         [bound](float w) { return std::abs(w) <= bound; });
}

int StepBuilder::Append(decltype(Step::work) work, std::vector<int> inputs, Shape result) {
  const int output = steps_.Add({std::move(result)});
  steps_.steps.push_back({std::move(work), std::move(inputs), output, node_});
  return output;
}

int StepBuilder::Scalar(float number) { return steps_.AddConstant({number}); }

int StepBuilder::Reshape(int value, const Shape& shape) {
  if (ShapeOf(value) == shape) return value;
  if (!IsConstant(value)) return Append(step::Reshape{}, {value}, shape);
  return steps_.Add({shape, steps_.values[value].constant, steps_.values[value].storage});
}

int StepBuilder::Transpose(int value, layout::Direction direction) {
  const layout::Problem problem = *MakeProblem(ShapeOf(value), direction, kSizeOf<float>);
  const Shape result = *OutputShape(ShapeOf(value), direction);
  if (!problem.moves_bytes()) return Reshape(value, result);
  if (!IsConstant(value)) return Append(problem, {value}, result);
  Team alone;
  if (float* to = NewConstant(result))
    Convert(problem, steps_.values[value].constant, to, isa_, alone);
  return last();
}

int StepBuilder::Elementwise(Op op, int first, int second, const Shape& result) {
  if (IsConstant(first) && IsConstant(second)) {
    pointwise::Problem problem;
    problem.shape = result;
    for (const int input : {first, second})
      problem.inputs.push_back({steps_.values[input].constant, ShapeOf(input)});
    problem.steps = {{op, 0, 1}};
    problem.stored = {2, NewConstant(result)};
    Team alone;
    if (status_.ok()) status_ = Evaluate(problem, isa_, alone);
    return last();
  }
  const auto is_whole = [&](int value) { return !IsConstant(value) && ShapeOf(value) == result; };
  if ((op == Op::kAdd || op == Op::kMultiply) && !is_whole(first)) std::swap(first, second);
  const std::optional<Map> map = is_whole(first) ? AsMap(op, first, second) : std::nullopt;
  return map ? Append(*map, {first}, result) : Append(step::Broadcast{op}, {first, second}, result);
}

float* StepBuilder::NewConstant(const Shape& shape) {
  const auto block = std::make_shared<MemoryBlock>();
  if (status_.ok()) status_ = block->Reserve(Elements(shape) * kSizeOf<float>);
  steps_.Add({shape, block->floats(), block});
  return block->floats();
}

std::optional<Map> StepBuilder::AsMap(Op op, int x, int other) {
  Map map;
  const auto with = [&](Operand& place, float (*change)(float)) -> std::optional<Map> {
    const std::optional<Operand> operand = AsOperand(other, ShapeOf(x), change);
    if (!operand) return std::nullopt;
    place = *operand;
    return map;
  };
  switch (op) {
    case Op::kAdd:
      return with(map.term, nullptr);
    case Op::kSubtract:
      return with(map.term, [](float w) { return -w; });
    case Op::kMultiply:
      return with(map.factor, nullptr);
    case Op::kDivide:
      return with(map.factor, [](float w) { return std::isnormal(1 / w) ? 1 / w : NAN; });
    case Op::kRelu:
      return Map{{}, {}, {Activation::kRelu}};
    case Op::kRelu6:
      return Map{{}, {}, {Activation::kRelu6}};
    case Op::kSigmoid:
      return Map{{}, {}, {Activation::kSigmoid}};
    case Op::kSwish:
      return Map{{}, {}, {Activation::kSwish}};
    default:
      return std::nullopt;
  }
}

// `value` broadcasts to `whole`. `change`, if given, is applied to each element, which only a
// constant allows. A constant must come out finite, so that it can be folded into others.
std::optional<Operand> StepBuilder::AsOperand(int value, const Shape& whole,
                                              float (*change)(float)) {
  const Value operand = steps_.values[value];
  const int64_t channels = Value{whole}.channels();
  if (operand.constant != nullptr) {
    if (operand.pixels() > 1) return std::nullopt;
    std::vector<float> row(channels, operand.constant[0]);
    std::copy_n(operand.constant, operand.channels(), row.begin());
    if (change != nullptr) std::transform(row.begin(), row.end(), row.begin(), change);
    if (!std::all_of(row.begin(), row.end(), [](float w) { return std::isfinite(w); }))
      return std::nullopt;
    return Operand{steps_.AddConstant(std::move(row))};
  }
  if (change != nullptr || operand.channels() != channels) return std::nullopt;
  // Its pixels must be those of the leading axes.
  Shape shape = operand.shape;
  shape.insert(shape.begin(), whole.size() - shape.size(), 1);
  const size_t leading =
      std::mismatch(shape.begin(), shape.end(), whole.begin()).first - shape.begin();
  if (leading == shape.size()) return Operand{value, 1};
  if (ElementsIn(shape, leading, shape.size() - 1) > 1) return std::nullopt;
  return Operand{value, ElementsIn(whole, leading, whole.size() - 1)};
}

}  // namespace tfops::network
