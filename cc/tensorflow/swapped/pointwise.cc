// An expression of stock elementwise ops, with or without a sum at its end. It checks the shapes as
// each of those ops would.
#include "cc/tensorflow/swapped/pointwise.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "cc/pointwise/evaluate.h"
#include "cc/tensorflow/adapter.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

using pointwise::Reduction;

// Values are numbered: first the inputs, and then the result of each of `ops`, which has two
// `operands`. An op is one of kElementwiseOps or BroadcastTo, whose second operand is in `shapes`.
REGISTER_OP("_TfopsPointwise")
    .Input("inputs: num_inputs * float")
    .Input("shapes: num_shapes * int32")
    .Output("output: float")
    .Attr("num_inputs: int >= 1")
    .Attr("num_shapes: int >= 0")
    .Attr("ops: list(string)")
    .Attr("operands: list(int)")
    .Attr("reduction: {'none', 'Sum', 'Mean'} = 'none'")
    .Attr("axes: list(int) = []")
    .Attr("keep_dims: bool = false")
    .SetShapeFn(tf::shape_inference::UnknownShape);

Status Incompatible(const Shape& a, const Shape& b) {
  return Error("Incompatible shapes: ", ToString(a), " vs. ", ToString(b));
}

Result<Shape> Broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() > b.size() ? a : b;
  const Shape& shorter = a.size() > b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size) return Incompatible(a, b);
  }
  TFOPS_RETURN_IF_ERROR(CheckShape("result", result));
  return result;
}

Result<Shape> BroadcastTo(const Shape& input, const tf::Tensor& sizes) {
  const Shape target = IntegersOf(sizes);
  if (sizes.dims() != 1 || !IsKnown(target)) {
    return Error("BroadcastTo takes a vector of sizes, got ", sizes.DebugString());
  }
  Result<Shape> result = Broadcast(input, target);
  return !result.ok() || *result == target ? result : Incompatible(input, target);
}

class Pointwise final : public tf::OpKernel {
 public:
  explicit Pointwise(tf::OpKernelConstruction* context) : OpKernel(context) {
    std::vector<std::string> names;
    std::vector<int> operands;
    std::string reduction;
    OP_REQUIRES_OK(context, context->GetAttr("num_inputs", &inputs_));
    OP_REQUIRES_OK(context, context->GetAttr("ops", &names));
    OP_REQUIRES_OK(context, context->GetAttr("operands", &operands));
    OP_REQUIRES_OK(context, context->GetAttr("reduction", &reduction));
    OP_REQUIRES_OK(context, context->GetAttr("axes", &axes_));
    OP_REQUIRES_OK(context, context->GetAttr("keep_dims", &keep_dims_));
    reduction_ = reduction == "Sum"    ? Reduction::kSum
                 : reduction == "Mean" ? Reduction::kMean
                                       : Reduction::kNone;

    // The core broadcasts by itself, so there a BroadcastTo is no step, but its operand again.
    std::vector<int> in_core(inputs_);
    for (int i = 0; i < inputs_; ++i) in_core[i] = i;
    for (size_t i = 0; i < names.size(); ++i) {
      const Term term = {FindElementwiseOp(names[i]), operands[2 * i], operands[2 * i + 1]};
      terms_.push_back(term);
      if (term.op == nullptr) {
        in_core.push_back(in_core[term.first]);
      } else {
        in_core.push_back(inputs_ + static_cast<int>(steps_.size()));
        steps_.push_back({term.op->op, in_core[term.first], in_core[term.second]});
      }
    }
  }

  void Compute(tf::OpKernelContext* context) override {
    pointwise::Problem problem;
    Shape shape;
    OP_REQUIRES_OK(context, ToTf(Describe(context, &problem)));
    OP_REQUIRES_OK(context, ToTf(Reduce(&problem, &shape)));
    tf::Tensor* result = nullptr;
    if (reduction_ != Reduction::kNone || !ReuseAnInput(context, shape, &result)) {
      OP_REQUIRES_OK(context, AllocateOutput(context, 0, shape, &result));
    }
    OpHost host(context);
    OP_REQUIRES_OK(context, host.Explain(Evaluate(problem, static_cast<float*>(result->data()),
                                                  *simd::ActiveIsa(), host)));
  }

 private:
  struct Term {
    const ElementwiseOp* op;  // Null for a BroadcastTo.
    int first;
    int second;
  };

  Status Describe(tf::OpKernelContext* context, pointwise::Problem* problem) const {
    std::vector<Shape> shapes;
    shapes.reserve(inputs_ + terms_.size());
    problem->inputs.reserve(inputs_);
    for (int i = 0; i < inputs_; ++i) {
      const tf::Tensor& input = context->input(i);
      shapes.push_back(ShapeOf(input.shape()));
      problem->inputs.push_back({static_cast<const float*>(input.data()), shapes.back()});
    }
    for (const auto& [op, first, second] : terms_) {
      if (op != nullptr && !op->broadcasts && shapes[first] != shapes[second]) {
        return Error(op->name, " takes operands of one shape, got ", ToString(shapes[first]),
                     " and ", ToString(shapes[second]));
      }
      Result<Shape> shape = op != nullptr
                                ? Broadcast(shapes[first], shapes[second])
                                : BroadcastTo(shapes[first], context->input(inputs_ + second));
      TFOPS_RETURN_IF_ERROR(shape.status());
      shapes.push_back(*std::move(shape));
    }
    problem->shape = std::move(shapes.back());
    problem->steps = steps_;
    return {};
  }

  // Also gives the shape of the op's output.
  Status Reduce(pointwise::Problem* problem, Shape* output) const {
    const auto rank = static_cast<int64_t>(problem->shape.size());
    *output = problem->result_shape = problem->shape;
    problem->reduction = reduction_;
    for (const int64_t given : axes_) {
      const int64_t axis = given < 0 ? given + rank : given;
      if (axis < 0 || axis >= rank || (*output)[axis] == kUnknownSize) {
        return Error("Invalid reduction axes ", ToString(axes_), " for an input of rank ", rank);
      }
      problem->result_shape[axis] = 1;
      (*output)[axis] = kUnknownSize;
    }
    output->erase(std::remove(output->begin(), output->end(), kUnknownSize), output->end());
    if (keep_dims_) *output = problem->result_shape;
    return {};
  }

  // TensorFlow allows it if nothing else reads that input, and it has as many elements.
  bool ReuseAnInput(tf::OpKernelContext* context, const Shape& shape, tf::Tensor** result) const {
    tf::TensorShape checked;
    if (!tf::TensorShape::BuildTensorShape(shape, &checked).ok()) return false;
    for (int i = 0; i < inputs_; ++i) {
      if (context->forward_input_to_output_with_shape(i, 0, checked, result)) return true;
    }
    return false;
  }

  int inputs_ = 0;
  std::vector<Term> terms_;
  std::vector<pointwise::Step> steps_;
  Reduction reduction_ = Reduction::kNone;
  std::vector<int64_t> axes_;
  bool keep_dims_ = false;
};

REGISTER_KERNEL_BUILDER(Name("_TfopsPointwise").Device(tf::DEVICE_CPU), Pointwise);

}  // namespace
}  // namespace tfops
