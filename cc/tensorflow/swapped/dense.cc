// The products of a large dense layer, as the passes of a 1 x 1 convolution, on the inputs of the
// stock MatMul.
#include <algorithm>

#include "cc/base/integer.h"
#include "cc/conv/cpu/convolve.h"
#include "cc/tensorflow/swapped/stock_kernel.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/util/util.h"

namespace tfops {
namespace {

// `a` is transposed in the gradient of the weights, and `b` in that of the input. Never both are.
REGISTER_OP("_TfopsMatMul")
    .Input("a: T")
    .Input("b: T")
    .Output("product: T")
    .Attr("T: {half, bfloat16, float}")
    .Attr("transpose_a: bool")
    .Attr("transpose_b: bool")
    .Attr("stock: string")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// From so many weights on, stock spends much of its time on memory: on fresh pages for the
// gradient of the weights, on transposing them for that of the input, and on float32 copies of all
// operands of a half type.
constexpr int64_t kLeastWeights = 1024 * kKiB;
constexpr int64_t kLeastHalfWeights = 256 * kKiB;
// oneDNN's allocator keeps its pages, and its gradient of the weights beats ours above this batch.
constexpr int64_t kMostRowsBesideOneDnn = 32;

class SwappedMatMul final : public tf::OpKernel {
 public:
  explicit SwappedMatMul(tf::OpKernelConstruction* context) : OpKernel(context), stock_(context) {
    bool transpose_a = false, transpose_b = false;
    OP_REQUIRES_OK(context, context->GetAttr("transpose_a", &transpose_a));
    OP_REQUIRES_OK(context, context->GetAttr("transpose_b", &transpose_b));
    if (transpose_a) pass_ = conv::Pass::kFilterGradient;
    if (transpose_b) pass_ = conv::Pass::kInputGradient;
  }

  void Compute(tf::OpKernelContext* context) override {
    const Shape a = ShapeOf(context->input(0).shape());
    const Shape b = ShapeOf(context->input(1).shape());
    const Result<conv::Problem> problem = Describe(a, b);
    if (!problem.ok()) return stock_.Run(context, problem.status().message());
    tf::Tensor* result = nullptr;
    const Shape shape = {a[transposes_a() ? 1 : 0], b[transposes_b() ? 0 : 1]};
    OP_REQUIRES_OK(context, AllocateOutput(context, 0, shape, &result));
    OpHost host(context);
    const Result<conv::Algorithm> ran =
        Convolve(*problem, pass_, conv::Algorithm::kDirect,
                 {context->input(0).data(), context->input(1).data(), result->data()},
                 *simd::ActiveIsa(), host);
    OP_REQUIRES_OK(context, host.Explain(ran.status()));
    TraceRun(type_string(), Name(*ran));
  }

 private:
  bool transposes_a() const { return pass_ == conv::Pass::kFilterGradient; }
  bool transposes_b() const { return pass_ == conv::Pass::kInputGradient; }

  Result<conv::Problem> Describe(const Shape& a, const Shape& b) const {
    if (a.size() != 2 || b.size() != 2 || a[0] == 0 ||
        a[transposes_a() ? 0 : 1] != b[transposes_b() ? 1 : 0]) {
      return Error("tfops does not take these shapes");
    }
    const DType dtype = DTypeOf(output_type(0));
    const bool is_half = dtype != DType::kFloat32;
    const int64_t inputs = transposes_a() ? a[1] : b[0];
    const int64_t least = is_half ? kLeastHalfWeights : kLeastWeights;
    // With very few units on one side, the vectors of a convolution would be mostly empty.
    constexpr int64_t kLeastUnits = 64;
    if (std::min(inputs, b[1]) < kLeastUnits || inputs < least / b[1] ||
        (transposes_b() && !is_half && a[0] == 1) ||
        (transposes_a() && tf::IsMKLEnabled() && a[0] > kMostRowsBesideOneDnn))
      return Error("tfops does not take these sizes since stock is as fast");
    return MakeProblem({1, a[0], inputs}, {1, inputs, b[1]},
                       conv::Attributes{{1}, {1}, conv::Padding::kValid, {}}, dtype);
  }

  StockKernel stock_;
  conv::Pass pass_ = conv::Pass::kForward;
};

REGISTER_KERNEL_BUILDER(Name("_TfopsMatMul").Device(tf::DEVICE_CPU), SwappedMatMul);

}  // namespace
}  // namespace tfops
