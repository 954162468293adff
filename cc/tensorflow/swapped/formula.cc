#include "cc/tensorflow/swapped/formula.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

namespace tfops {
namespace {

Result<Shape> BroadcastTo(const Shape& input, const tf::Tensor& sizes) {
  const Shape target = IntegersOf(sizes);
  if (sizes.dims() != 1 || !IsKnown(target)) {
    return Error("BroadcastTo takes a vector of sizes, got ", sizes.DebugString());
  }
  Result<Shape> result = Broadcast(input, target);
  if (!result.ok() || *result == target) return result;
  return Error("Incompatible shapes: ", ToString(input), " vs. ", ToString(target));
}

// Gradients tile only along axes of size 1, which is to broadcast, and needs no copy. Otherwise
// `input` becomes one, in `copy`. Either way `shape` becomes the result's.
absl::Status Tile(tf::OpKernelContext* context, tf::DataType type, const tf::Tensor& multiples,
                  pointwise::Input* input, Shape* shape, tf::Tensor* copy) {
  const Shape counts = IntegersOf(multiples);
  if (multiples.dims() != 1 || counts.size() != shape->size() || !IsKnown(counts)) {
    return ToTf(Error("Tile takes a count for each axis of ", ToString(*shape), ", got ",
                      multiples.DebugString()));
  }
  // With each axis split into its repeats and its own size, every tiling is a broadcast.
  pointwise::Problem split;
  split.inputs = {{input->data, {}, input->dtype}};
  split.steps = {{pointwise::Op::kCopy, 0, 0, input->dtype}};
  bool broadcasts = true;
  for (size_t i = 0; i < counts.size(); ++i) {
    split.shape.insert(split.shape.end(), {counts[i], (*shape)[i]});
    split.inputs[0].shape.insert(split.inputs[0].shape.end(), {1, (*shape)[i]});
    broadcasts &= counts[i] == 1 || (*shape)[i] == 1;
  }
  TF_RETURN_IF_ERROR(ToTf(CheckShape("result", split.shape)));
  for (size_t i = 0; i < counts.size(); ++i) (*shape)[i] *= counts[i];
  if (broadcasts) return absl::OkStatus();

  TF_RETURN_IF_ERROR(AllocateScratch(context, type, tf::TensorShape(*shape), copy));
  *input = {copy->data(), *shape, input->dtype};
  split.stored = {1, copy->data()};
  OpHost host(context);
  return host.Explain(Evaluate(split, *simd::ActiveIsa(), host));
}

}  // namespace

Formula::Formula(tf::OpKernelConstruction* context) {
  std::vector<std::string> names;
  std::vector<int> operands;
  std::vector<tf::DataType> types;
  std::vector<float> slopes;
  inputs_ = static_cast<int>(std::count_if(context->input_types().begin(),
                                           context->input_types().end(), tf::DataTypeIsFloating));
  OP_REQUIRES_OK(context, context->GetAttr("types", &types));
  OP_REQUIRES_OK(context, context->GetAttr("slopes", &slopes));
  OP_REQUIRES_OK(context, context->GetAttr("ops", &names));
  OP_REQUIRES_OK(context, context->GetAttr("operands", &operands));
  OP_REQUIRES_OK(context, context->GetAttr("results", &results_));
  for (size_t i = 0; i < names.size(); ++i) {
    const DType dtype = DTypeOf(types[i]);
    // Stock rounds a slope to the op's type.
    const float slope = VisitDType(dtype, [&](auto zero) {
      return static_cast<float>(static_cast<decltype(zero)>(slopes[i]));
    });
    terms_.push_back({FindElementwiseOp(names[i]), names[i] == "Tile", operands[2 * i],
                      operands[2 * i + 1], dtype, slope});
  }
  std::vector<int> all(results_.size());
  std::iota(all.begin(), all.end(), 0);
  whole_ = PartFor(all);
}

Formula::Part Formula::PartFor(const std::vector<int>& results) const {
  // The last value that is computed from each. A result is read last of all.
  const int values = inputs_ + static_cast<int>(terms_.size());
  std::vector<int> last_reader(values, -1);
  for (const int result : results) last_reader[results_[result]] = values;
  for (int value = values - 1; value >= inputs_; --value) {
    if (last_reader[value] < 0) continue;
    const Term& term = terms_[value - inputs_];
    // The core broadcasts by itself, so there a BroadcastTo or a Tile is just its operand.
    const int reader = term.op != nullptr ? value : last_reader[value];
    for (const int operand : {term.first, term.op != nullptr ? term.second : term.first}) {
      last_reader[operand] = std::max(last_reader[operand], reader);
    }
  }

  Part part;
  std::vector<int> numbers(values);
  for (int value = 0, next = 0; value < values; ++value) {
    if (last_reader[value] < 0) continue;
    if (value < inputs_) {
      part.inputs.push_back(value);
      if (results.size() == results_.size() && last_reader[value] <= results_[0]) {
        part.reusable.push_back(value);
      }
    } else if (const Term& term = terms_[value - inputs_]; term.op != nullptr) {
      part.steps.push_back(
          {term.op->op, numbers[term.first], numbers[term.second], term.dtype, term.slope});
    } else {
      numbers[value] = numbers[term.first];
      continue;
    }
    numbers[value] = next++;
  }
  part.results = results;
  for (const int result : results) part.values.push_back(numbers[results_[result]]);
  return part;
}

absl::Status Formula::ReadCall(tf::OpKernelContext* context, Call* call) const {
  auto& [inputs, shapes, copies] = *call;
  shapes.reserve(inputs_ + terms_.size());
  inputs.reserve(inputs_);
  for (int i = 0; i < inputs_; ++i) {
    const tf::Tensor& input = context->input(i);
    shapes.push_back(ShapeOf(input.shape()));
    inputs.push_back({input.data(), shapes.back(), DTypeOf(input.dtype())});
  }
  for (const auto& [op, tiles, first, second, dtype, slope] : terms_) {
    if (tiles) {
      shapes.push_back(shapes[first]);
      TF_RETURN_IF_ERROR(Tile(context, context->input_dtype(first),
                              context->input(inputs_ + second), &inputs[first], &shapes.back(),
                              &copies.emplace_back()));
      continue;
    }
    if (op != nullptr && !op->broadcasts && shapes[first] != shapes[second]) {
      return ToTf(Error(op->name, " takes operands of one shape, got ", ToString(shapes[first]),
                        " and ", ToString(shapes[second])));
    }
    Result<Shape> shape = op != nullptr
                              ? Broadcast(shapes[first], shapes[second])
                              : BroadcastTo(shapes[first], context->input(inputs_ + second));
    TF_RETURN_IF_ERROR(ToTf(shape.status()));
    shapes.push_back(*std::move(shape));
  }
  return absl::OkStatus();
}

pointwise::Problem Formula::Describe(const Call& call, const Part& part) const {
  pointwise::Problem problem;
  problem.shape = ShapeOfResult(call, part.results[0]);
  problem.steps = part.steps;
  problem.inputs.reserve(part.inputs.size());
  for (const int input : part.inputs) problem.inputs.push_back(call.inputs[input]);
  return problem;
}

}  // namespace tfops
