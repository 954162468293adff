// An expression of stock elementwise ops, with sums of its values. It checks the shapes as each of
// those ops would.
#include "cc/tensorflow/swapped/pointwise.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "cc/pointwise/evaluate.h"
#include "cc/tensorflow/adapter.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

// Values are numbered: first the inputs, and then the result of each of `ops`, which has two
// `operands`, one of `types`, and one of `slopes` for a leaky relu's sake. An op is one of
// kElementwiseOps, or BroadcastTo or Tile, whose second operand is in `shapes`. A Tile's first is
// an input that no other op reads.
//
// Each output is the `reduction` of the value that `results` names. If the op `stores`, the first
// is that value itself.
REGISTER_OP("_TfopsPointwise")
    .Input("inputs: Tinputs")
    .Input("shapes: num_shapes * int32")
    .Output("outputs: Toutputs")
    .Attr("Tinputs: list({half, bfloat16, float})")
    .Attr("num_shapes: int >= 0")
    .Attr("ops: list(string)")
    .Attr("types: list(type) >= 0")
    .Attr("slopes: list(float)")
    .Attr("operands: list(int)")
    .Attr("Toutputs: list({half, bfloat16, float})")
    .Attr("results: list(int)")
    .Attr("stores: bool")
    .Attr("reduction: {'Sum', 'Mean', 'BiasAddGrad'} = 'Sum'")
    .Attr("axes: list(int) = []")
    .Attr("keep_dims: bool = false")
    .SetShapeFn(tf::shape_inference::UnknownShape);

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
absl::Status Tile(tf::OpKernelContext* context, const tf::Tensor& multiples,
                  pointwise::Input* input, Shape* shape, tf::Tensor* copy) {
  const Shape counts = IntegersOf(multiples);
  if (multiples.dims() != 1 || counts.size() != shape->size() || !IsKnown(counts)) {
    return ToTf(Error("Tile takes a count for each axis of ", ToString(*shape), ", got ",
                      multiples.DebugString()));
  }
  // With each axis split into its repeats and its own size, every tiling is a broadcast.
  pointwise::Problem split;
  split.inputs = {{input->data, {}}};
  split.steps = {{pointwise::Op::kCopy, 0, 0}};
  bool broadcasts = true;
  for (size_t i = 0; i < counts.size(); ++i) {
    split.shape.insert(split.shape.end(), {counts[i], (*shape)[i]});
    split.inputs[0].shape.insert(split.inputs[0].shape.end(), {1, (*shape)[i]});
    broadcasts &= counts[i] == 1 || (*shape)[i] == 1;
  }
  TF_RETURN_IF_ERROR(ToTf(CheckShape("result", split.shape)));
  for (size_t i = 0; i < counts.size(); ++i) (*shape)[i] *= counts[i];
  if (broadcasts) return absl::OkStatus();

  TF_RETURN_IF_ERROR(AllocateScratch(context, tf::DT_FLOAT, tf::TensorShape(*shape), copy));
  *input = {copy->data(), *shape};
  split.stored = {1, copy->data()};
  OpHost host(context);
  return host.Explain(Evaluate(split, *simd::ActiveIsa(), host));
}

class Pointwise final : public tf::OpKernel {
 public:
  explicit Pointwise(tf::OpKernelConstruction* context) : OpKernel(context) {
    std::vector<std::string> names;
    std::vector<int> operands;
    std::vector<tf::DataType> types;
    std::vector<float> slopes;
    inputs_ = static_cast<int>(
        std::count_if(input_types().begin(), input_types().end(), tf::DataTypeIsFloating));
    OP_REQUIRES_OK(context, context->GetAttr("types", &types));
    OP_REQUIRES_OK(context, context->GetAttr("slopes", &slopes));
    OP_REQUIRES_OK(context, context->GetAttr("ops", &names));
    OP_REQUIRES_OK(context, context->GetAttr("operands", &operands));
    OP_REQUIRES_OK(context, context->GetAttr("results", &results_));
    OP_REQUIRES_OK(context, context->GetAttr("stores", &stores_));
    OP_REQUIRES_OK(context, context->GetAttr("reduction", &reduction_));
    OP_REQUIRES_OK(context, context->GetAttr("axes", &axes_));
    OP_REQUIRES_OK(context, context->GetAttr("keep_dims", &keep_dims_));
    for (size_t i = 0; i < names.size(); ++i) {
      const DType dtype = DTypeOf(types[i]);
      // Stock rounds a slope to the op's type.
      const float slope = VisitDType(dtype, [&](auto zero) {
        return static_cast<float>(static_cast<decltype(zero)>(slopes[i]));
      });
      terms_.push_back({FindElementwiseOp(names[i]), names[i] == "Tile", operands[2 * i],
                        operands[2 * i + 1], dtype, slope});
    }
    std::vector<int> outputs(results_.size());
    std::iota(outputs.begin(), outputs.end(), 0);
    together_ = Compile(outputs);
  }

  void Compute(tf::OpKernelContext* context) override {
    Call call;
    OP_REQUIRES_OK(context, InferShapes(context, &call));
    const auto has_one_shape = [&](int value) {
      return call.shapes[value] == call.shapes[results_[0]];
    };
    if (std::all_of(results_.begin(), results_.end(), has_one_shape)) {
      OP_REQUIRES_OK(context, Run(context, call, together_));
      return;
    }
    for (int output = 0; output < num_outputs(); ++output) {
      OP_REQUIRES_OK(context, Run(context, call, Compile({output})));
    }
  }

 private:
  struct Term {
    const ElementwiseOp* op;  // Null for a BroadcastTo or a Tile.
    bool tiles;
    int first;
    int second;
    DType dtype;
    float slope;
  };

  // The part of the expression that some outputs need, in the core's numbers.
  struct Program {
    std::vector<int> inputs;
    std::vector<pointwise::Step> steps;
    std::vector<std::pair<int, int>> outputs;  // The op's index of each, and its value.
    std::vector<int> reusable;                 // The inputs that the stored value may overwrite.
  };

  struct Call {
    std::vector<pointwise::Input> inputs;
    std::vector<Shape> shapes;  // Of every value.
    std::vector<tf::Tensor> copies;
  };

  Program Compile(const std::vector<int>& outputs) const {
    // The last value that is computed from each. An output is read last of all.
    const int values = inputs_ + static_cast<int>(terms_.size());
    std::vector<int> last_reader(values, -1);
    for (const int output : outputs) last_reader[results_[output]] = values;
    for (int value = values - 1; value >= inputs_; --value) {
      if (last_reader[value] < 0) continue;
      const Term& term = terms_[value - inputs_];
      // The core broadcasts by itself, so there a BroadcastTo or a Tile is just its operand.
      const int reader = term.op != nullptr ? value : last_reader[value];
      for (const int operand : {term.first, term.op != nullptr ? term.second : term.first}) {
        last_reader[operand] = std::max(last_reader[operand], reader);
      }
    }

    Program program;
    std::vector<int> numbers(values);
    for (int value = 0, next = 0; value < values; ++value) {
      if (last_reader[value] < 0) continue;
      if (value < inputs_) {
        program.inputs.push_back(value);
        if (outputs.size() == results_.size() && last_reader[value] <= results_[0]) {
          program.reusable.push_back(value);
        }
      } else if (const Term& term = terms_[value - inputs_]; term.op != nullptr) {
        program.steps.push_back(
            {term.op->op, numbers[term.first], numbers[term.second], term.dtype, term.slope});
      } else {
        numbers[value] = numbers[term.first];
        continue;
      }
      numbers[value] = next++;
    }
    for (const int output : outputs)
      program.outputs.emplace_back(output, numbers[results_[output]]);
    return program;
  }

  absl::Status InferShapes(tf::OpKernelContext* context, Call* call) const {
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
        TF_RETURN_IF_ERROR(Tile(context, context->input(inputs_ + second), &inputs[first],
                                &shapes.back(), &copies.emplace_back()));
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

  absl::Status Run(tf::OpKernelContext* context, const Call& call, const Program& program) const {
    pointwise::Problem problem;
    problem.shape = call.shapes[results_[program.outputs[0].first]];
    problem.steps = program.steps;
    problem.means = reduction_ == "Mean";
    for (const int input : program.inputs) problem.inputs.push_back(call.inputs[input]);
    for (const auto& [output, value] : program.outputs) {
      tf::Tensor* result = nullptr;
      if (stores_ && output == 0) {
        TF_RETURN_IF_ERROR(AllocateOutput(context, 0, problem.shape, &result, program.reusable));
        problem.stored = {value, result->data()};
      } else {
        const Result<Shape> shape = Reduce(&problem);
        TF_RETURN_IF_ERROR(ToTf(shape.status()));
        TF_RETURN_IF_ERROR(AllocateOutput(context, output, *shape, &result));
        problem.sums.push_back({value, result->data()});
      }
    }
    OpHost host(context);
    return host.Explain(Evaluate(problem, *simd::ActiveIsa(), host));
  }

  // Sets the problem's `sum_shape`, and returns the shape of the op's output.
  Result<Shape> Reduce(pointwise::Problem* problem) const {
    if (reduction_ == "BiasAddGrad") {
      if (problem->shape.size() < 2)
        return Error("Input tensor must be at least 2D: ", ToString(problem->shape));
      return problem->sum_shape = {problem->shape.back()};
    }
    Result<Shape> kept = Reduced(problem->shape, axes_, true);
    if (kept.ok()) problem->sum_shape = *kept;
    return keep_dims_ ? kept : Reduced(problem->shape, axes_, false);
  }

  int inputs_ = 0;
  std::vector<Term> terms_;
  std::vector<int> results_;
  bool stores_ = false;
  std::string reduction_;
  std::vector<int64_t> axes_;
  bool keep_dims_ = false;
  Program together_;  // For all outputs, if they are computed over one shape, as is usual.
};

REGISTER_KERNEL_BUILDER(Name("_TfopsPointwise").Device(tf::DEVICE_CPU), Pointwise);

}  // namespace

Result<Shape> Reduced(Shape shape, const Shape& axes, bool keep_dims) {
  const auto rank = static_cast<int64_t>(shape.size());
  for (const int64_t given : axes) {
    const int64_t axis = given < 0 ? given + rank : given;
    if (axis < 0 || axis >= rank || shape[axis] == kUnknownSize)
      return Error("Invalid reduction axes ", ToString(axes), " for an input of rank ", rank);
    shape[axis] = kUnknownSize;
  }
  if (keep_dims) std::replace(shape.begin(), shape.end(), kUnknownSize, int64_t{1});
  shape.erase(std::remove(shape.begin(), shape.end(), kUnknownSize), shape.end());
  return shape;
}

}  // namespace tfops
