// The means that tf.nn.moments takes, as one op: see cc/pointwise/moments.h.
#include "cc/pointwise/moments.h"

#include <vector>

#include "cc/tensorflow/adapter.h"
#include "cc/tensorflow/swapped/pointwise.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

// The outputs keep the rank of the input.
REGISTER_OP("_TfopsMoments")
    .Input("x: T")
    .Output("mean: U")
    .Output("squares: U")
    .Output("rest: U")
    .Attr("T: {half, bfloat16, float, double}")
    .Attr("U: {float, double}")
    .Attr("axes: list(int)")
    .SetShapeFn(tf::shape_inference::UnknownShape);

class SwappedMoments final : public tf::OpKernel {
 public:
  explicit SwappedMoments(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("axes", &axes_));
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    const pointwise::Input x = {input.data(), ShapeOf(input.shape()), DTypeOf(input.dtype())};
    const Result<Shape> kept = Reduced(x.shape, axes_, true);
    OP_REQUIRES_OK(context, ToTf(kept.status()));
    void* results[3];
    for (int i = 0; i < 3; ++i) {
      tf::Tensor* output = nullptr;
      OP_REQUIRES_OK(context, AllocateOutput(context, i, *kept, &output));
      results[i] = output->data();
    }
    OpHost host(context);
    OP_REQUIRES_OK(context, host.Explain(FindMoments(x, *kept, {results[0], results[1], results[2]},
                                                     *simd::ActiveIsa(), host)));
  }

 private:
  std::vector<int64_t> axes_;
};

REGISTER_KERNEL_BUILDER(Name("_TfopsMoments").Device(tf::DEVICE_CPU), SwappedMoments);

}  // namespace
}  // namespace tfops
