// Adds an expression to a variable, or subtracts it, in the trip that computes it. That is the last
// step of every optimizer.
#include <utility>

#include "cc/tensorflow/swapped/formula.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tfops {
namespace {

// The formula's one result, which is float32, goes into the variable. So the op has no outputs.
TFOPS_REGISTER_FORMULA_OP("_TfopsUpdate")
    .Input("variable: resource")
    .Attr("subtracts: bool")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::NoOutputs);

class Update final : public tf::OpKernel {
 public:
  explicit Update(tf::OpKernelConstruction* context) : OpKernel(context), formula_(context) {
    OP_REQUIRES_OK(context, context->GetAttr("subtracts", &subtracts_));
  }

  void Compute(tf::OpKernelContext* context) override { OP_REQUIRES_OK(context, Run(context)); }

 private:
  absl::Status Run(tf::OpKernelContext* context) const {
    Formula::Call call;
    TF_RETURN_IF_ERROR(formula_.ReadCall(context, &call));
    pointwise::Problem problem = formula_.Describe(call, formula_.whole());

    const tf::Tensor& handle = context->input(context->num_inputs() - 1);
    if (handle.NumElements() == 0) return ToTf(Error("the variable's handle is empty"));
    tf::core::RefCountPtr<tf::Var> variable;
    TF_RETURN_IF_ERROR(LookupResource(context, handle.flat<tf::ResourceHandle>()(0), &variable));
    const tf::mutex_lock lock(*variable->mu());
    tf::Tensor& tensor = *variable->tensor();
    if (tensor.dtype() != tf::DT_FLOAT || ShapeOf(tensor.shape()) != problem.shape) {
      return ToTf(Error("Cannot update a variable of type ", tf::DataTypeString(tensor.dtype()),
                        " and shape ", ToString(ShapeOf(tensor.shape())), " with floats of shape ",
                        ToString(problem.shape)));
    }

    // A tensor that was read from the variable must keep its values.
    const bool is_shared = !tensor.RefCountIsOne();
    tf::Tensor fresh;
    if (is_shared) {
      tf::AllocatorAttributes attributes;
      attributes.set_gpu_compatible(true);
      attributes.set_nic_compatible(true);
      TF_RETURN_IF_ERROR(context->allocate_temp(tf::DT_FLOAT, tensor.shape(), &fresh, attributes));
    }
    EndInUpdate(tensor.data(), (is_shared ? fresh : tensor).data(), &problem);
    OpHost host(context);
    TF_RETURN_IF_ERROR(host.Explain(Evaluate(problem, *simd::ActiveIsa(), host)));
    if (is_shared) tensor = std::move(fresh);
    return absl::OkStatus();
  }

  // The variable becomes the first input, which moves every other value's number up.
  void EndInUpdate(const void* before, void* after, pointwise::Problem* problem) const {
    problem->inputs.insert(problem->inputs.begin(), {before, problem->shape});
    for (pointwise::Step& step : problem->steps) {
      ++step.first;
      ++step.second;
    }
    problem->stored = {static_cast<int>(problem->inputs.size() + problem->steps.size()), after};
    problem->steps.push_back({subtracts_ ? pointwise::Op::kSubtract : pointwise::Op::kAdd, 0,
                              formula_.whole().values[0] + 1});
  }

  Formula formula_;
  bool subtracts_ = false;
};

REGISTER_KERNEL_BUILDER(Name("_TfopsUpdate").Device(tf::DEVICE_CPU), Update);

}  // namespace
}  // namespace tfops
