// The two gradients of a large dense layer, as those of a 1 x 1 convolution, on the inputs of the
// stock MatMul.
#include <algorithm>

#include "cc/base/integer.h"
#include "cc/conv/cpu/convolve.h"
#include "cc/tensorflow/swapped/stock_kernel.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

// One operand is transposed: `a` in the gradient of the weights, and else `b`.
REGISTER_OP("_TfopsMatMul")
    .Input("a: float")
    .Input("b: float")
    .Output("product: float")
    .Attr("transpose_a: bool")
    .Attr("stock: string")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// From this size on, malloc takes fresh pages for every gradient of the weights.
constexpr int64_t kLeastFreshBytes = 32 * kMiB;
// From this size on, stock spends much of its time on transposing the weights, unless for one row.
constexpr int64_t kLeastTransposedBytes = 4 * kMiB;

class SwappedMatMul final : public tf::OpKernel {
 public:
  explicit SwappedMatMul(tf::OpKernelConstruction* context) : OpKernel(context), stock_(context) {
    OP_REQUIRES_OK(context, context->GetAttr("transpose_a", &of_weights_));
  }

  void Compute(tf::OpKernelContext* context) override {
    const Shape a = ShapeOf(context->input(0).shape());
    const Shape b = ShapeOf(context->input(1).shape());
    const Result<conv::Problem> problem = Describe(a, b);
    if (!problem.ok()) return stock_.Run(context, problem.status().message());
    tf::Tensor* result = nullptr;
    OP_REQUIRES_OK(
        context,
        AllocateOutput(context, 0, of_weights_ ? Shape{a[1], b[1]} : Shape{a[0], b[0]}, &result));
    OpHost host(context);
    const Result<conv::Algorithm> ran =
        Convolve(*problem, of_weights_ ? conv::Pass::kFilterGradient : conv::Pass::kInputGradient,
                 conv::Algorithm::kDirect,
                 {context->input(0).data(), context->input(1).data(), result->data()},
                 *simd::ActiveIsa(), host);
    OP_REQUIRES_OK(context, host.Explain(ran.status()));
    TraceRun(type_string(), Name(*ran));
  }

 private:
  Result<conv::Problem> Describe(const Shape& a, const Shape& b) const {
    const int shared = of_weights_ ? 0 : 1;
    if (a.size() != 2 || b.size() != 2 || a[shared] != b[shared] || a[0] == 0)
      return Error("tfops does not take these shapes");
    const int64_t inputs = of_weights_ ? a[1] : b[0];
    const int64_t least = (of_weights_ ? kLeastFreshBytes : kLeastTransposedBytes) / kSizeOf<float>;
    // With very few units on one side, the vectors of a convolution would be mostly empty.
    constexpr int64_t kLeastUnits = 64;
    if (std::min(inputs, b[1]) < kLeastUnits || inputs < least / b[1] ||
        (!of_weights_ && a[0] == 1))
      return Error("tfops does not take these sizes since stock is as fast");
    return MakeProblem({1, a[0], inputs}, {1, inputs, b[1]},
                       conv::Attributes{{1}, {1}, conv::Padding::kValid, {}}, DType::kFloat32);
  }

  StockKernel stock_;
  bool of_weights_ = false;
};

REGISTER_KERNEL_BUILDER(Name("_TfopsMatMul").Device(tf::DEVICE_CPU), SwappedMatMul);

}  // namespace
}  // namespace tfops
