// An expression of stock elementwise ops, with sums of its values.
#include "cc/tensorflow/swapped/pointwise.h"

#include <algorithm>
#include <string>
#include <vector>

#include "cc/tensorflow/swapped/formula.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

// Each output is the `reduction` of one of the results. If the op `stores`, the first is that
// result itself. For BiasAddGrad, `axes` holds the one axis that is kept: 1 or -1.
TFOPS_REGISTER_FORMULA_OP("_TfopsPointwise")
    .Output("outputs: Toutputs")
    .Attr("Toutputs: list({half, bfloat16, float, double})")
    .Attr("stores: bool")
    .Attr("reduction: {'Sum', 'Mean', 'BiasAddGrad'} = 'Sum'")
    .Attr("axes: list(int) = []")
    .Attr("keep_dims: bool = false")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// It has no kernel: the pass makes it only as a member of an expression.
REGISTER_OP("_TfopsMask")
    .Input("x: T")
    .Input("mask: T")
    .Output("y: T")
    .Attr("T: type")
    .SetShapeFn(tf::shape_inference::UnknownShape);

class Pointwise final : public tf::OpKernel {
 public:
  explicit Pointwise(tf::OpKernelConstruction* context) : OpKernel(context), formula_(context) {
    OP_REQUIRES_OK(context, context->GetAttr("stores", &stores_));
    OP_REQUIRES_OK(context, context->GetAttr("reduction", &reduction_));
    OP_REQUIRES_OK(context, context->GetAttr("axes", &axes_));
    OP_REQUIRES_OK(context, context->GetAttr("keep_dims", &keep_dims_));
  }

  void Compute(tf::OpKernelContext* context) override {
    Formula::Call call;
    OP_REQUIRES_OK(context, formula_.ReadCall(context, &call));
    const std::vector<int>& outputs = formula_.whole().results;
    const auto has_one_shape = [&](int output) {
      return formula_.ShapeOfResult(call, output) == formula_.ShapeOfResult(call, 0);
    };
    if (std::all_of(outputs.begin(), outputs.end(), has_one_shape)) {
      OP_REQUIRES_OK(context, Run(context, call, formula_.whole()));
      return;
    }
    for (const int output : outputs)
      OP_REQUIRES_OK(context, Run(context, call, formula_.PartFor({output})));
  }

 private:
  absl::Status Run(tf::OpKernelContext* context, const Formula::Call& call,
                   const Formula::Part& part) const {
    pointwise::Problem problem = formula_.Describe(call, part);
    problem.means = reduction_ == "Mean";
    for (size_t i = 0; i < part.results.size(); ++i) {
      const int output = part.results[i];
      tf::Tensor* result = nullptr;
      if (stores_ && output == 0) {
        TF_RETURN_IF_ERROR(AllocateOutput(context, 0, problem.shape, &result, part.reusable));
        problem.stored = {part.values[i], result->data()};
      } else {
        const Result<Shape> shape = Reduce(&problem);
        TF_RETURN_IF_ERROR(ToTf(shape.status()));
        TF_RETURN_IF_ERROR(AllocateOutput(context, output, *shape, &result));
        problem.sums.push_back({part.values[i], result->data(), DTypeOf(result->dtype())});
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
      const size_t kept = axes_ == Shape{1} ? 1 : problem->shape.size() - 1;
      problem->sum_shape = Shape(problem->shape.size(), 1);
      problem->sum_shape[kept] = problem->shape[kept];
      return Shape{problem->shape[kept]};
    }
    Result<Shape> kept = Reduced(problem->shape, axes_, true);
    if (kept.ok()) problem->sum_shape = *kept;
    return keep_dims_ ? kept : Reduced(problem->shape, axes_, false);
  }

  Formula formula_;
  bool stores_ = false;
  std::string reduction_;
  std::vector<int64_t> axes_;
  bool keep_dims_ = false;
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
