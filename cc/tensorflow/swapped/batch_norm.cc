// What FusedBatchNorm and its gradient compute for each channel. The work on whole tensors is left
// to elementwise ops (see graph/batch_norm.cc), so the first three outputs of each op broadcast
// along the channels of x. The others are the stock op's, from its second on.
#include <algorithm>
#include <cmath>
#include <vector>

#include "cc/base/integer.h"
#include "cc/pointwise/moments.h"
#include "cc/tensorflow/adapter.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

#define TFOPS_REGISTER_BATCH_NORM_OP(name) \
  REGISTER_OP(name)                        \
      .Attr("rank: int")                   \
      .Attr("axis: int")                   \
      .Attr("epsilon: float")              \
      .Attr("is_training: bool")           \
      .SetShapeFn(tf::shape_inference::UnknownShape)

// y = (x - centre) * factor + shift.
TFOPS_REGISTER_BATCH_NORM_OP("_TfopsBatchStatistics")
    .Input("x: T")
    .Input("scale: float")
    .Input("offset: float")
    .Input("mean: float")
    .Input("variance: float")
    .Output("centre: float")
    .Output("factor: float")
    .Output("shift: float")
    .Output("moving_mean: float")
    .Output("moving_variance: float")
    .Output("used_mean: float")
    .Output("used_variance: float")
    .Output("unused: float")
    .Attr("T: {half, bfloat16, float}")
    .Attr("exponential_avg_factor: float");

// `sums` are those of dy, and `products` those of dy * (x - mean). In training,
// dx = (dy - shift - (x - mean) * slope) * factor, and otherwise dy * factor.
TFOPS_REGISTER_BATCH_NORM_OP("_TfopsBatchGradient")
    .Input("dy_shape: int32")
    .Input("x_shape: int32")
    .Input("scale: float")
    .Input("mean: float")
    .Input("variance: float")
    .Input("sums: float")
    .Input("products: float")
    .Output("factor: float")
    .Output("shift: float")
    .Output("slope: float")
    .Output("scale_gradient: float")
    .Output("offset_gradient: float")
    .Output("unused: float");

class BatchNormKernel : public tf::OpKernel {
 public:
  explicit BatchNormKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("rank", &rank_));
    OP_REQUIRES_OK(context, context->GetAttr("axis", &axis_));
    OP_REQUIRES_OK(context, context->GetAttr("epsilon", &epsilon_));
    OP_REQUIRES_OK(context, context->GetAttr("is_training", &is_training_));
  }

  void Compute(tf::OpKernelContext* context) final { OP_REQUIRES_OK(context, Run(context)); }

 protected:
  virtual absl::Status Run(tf::OpKernelContext* context) const = 0;

  // Each of `vectors` is an input with an element for each channel of `x`.
  Status CheckShapes(tf::OpKernelContext* context, const Shape& x, Range vectors) const {
    if (static_cast<int64_t>(x.size()) != rank_)
      return Error("FusedBatchNorm: x must have rank ", rank_, ", got ", ToString(x));
    for (auto i = static_cast<int>(vectors.begin); i < vectors.end; ++i) {
      const Shape shape = ShapeOf(context->input(i).shape());
      if (shape == Shape{x[axis_]}) continue;
      return Error("FusedBatchNorm: its scale, offset, mean and variance must each have ", x[axis_],
                   " elements, as x ", ToString(x), " has channels, got ", ToString(shape));
    }
    return {};
  }

  Shape AlongChannels(const Shape& x) const {
    Shape shape(rank_, 1);
    shape[axis_] = x[axis_];
    return shape;
  }

  // The last output is there only for the stock op's readers.
  absl::Status AllocateOutputs(tf::OpKernelContext* context, const Shape& x, const Shape& last,
                               float** outputs) const {
    for (int i = 0; i < context->num_outputs(); ++i) {
      const bool is_last = i + 1 == context->num_outputs();
      const Shape shape = is_last ? last : i < 3 ? AlongChannels(x) : Shape{x[axis_]};
      tf::Tensor* output = nullptr;
      TF_RETURN_IF_ERROR(AllocateOutput(context, i, shape, &output));
      if (is_last) output->flat<float>().setZero();
      if (!is_last) outputs[i] = output->flat<float>().data();
    }
    return absl::OkStatus();
  }

  // The values in each channel.
  double Count(const Shape& x) const {
    return static_cast<double>(Elements(x)) / static_cast<double>(x[axis_]);
  }

  int64_t rank_ = 0;
  int64_t axis_ = 0;
  float epsilon_ = 0;
  bool is_training_ = false;
};

class BatchStatistics final : public BatchNormKernel {
 public:
  explicit BatchStatistics(tf::OpKernelConstruction* context) : BatchNormKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("exponential_avg_factor", &rate_));
  }

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    const tf::Tensor& x = context->input(0);
    const Shape shape = ShapeOf(x.shape());
    const bool reads_averages = !is_training_ || rate_ != 1;
    TF_RETURN_IF_ERROR(ToTf(CheckShapes(context, shape, {1, reads_averages ? 5 : 3})));
    float* outputs[7];
    TF_RETURN_IF_ERROR(AllocateOutputs(context, shape, {}, outputs));
    const auto [centre, factor, shift, moving_mean, moving_variance, mean, variance] = outputs;
    const auto input = [&](int index, int64_t i) { return context->input(index).flat<float>()(i); };

    std::vector<float> rest(shape[axis_]);
    if (is_training_) {
      OpHost host(context);
      TF_RETURN_IF_ERROR(host.Explain(
          FindMoments(pointwise::Input{x.data(), shape, DTypeOf(x.dtype())}, AlongChannels(shape),
                      {mean, variance, rest.data()}, *simd::ActiveIsa(), host)));
    }
    // Only the moving variance is unbiased.
    const double correction = Count(shape) / std::max(Count(shape) - 1, 1.0);
    for (int64_t i = 0; i < shape[axis_]; ++i) {
      if (is_training_) {
        const auto follow = [&](int index, double value) {
          return static_cast<float>(reads_averages ? (1.0 - rate_) * input(index, i) + rate_ * value
                                                   : value);
        };
        if (variance[i] > 0) variance[i] = std::max(variance[i] - rest[i] * rest[i], 0.0f);
        moving_mean[i] = follow(3, mean[i]);
        moving_variance[i] = follow(4, variance[i] * correction);
      } else {
        moving_mean[i] = mean[i] = input(3, i);
        moving_variance[i] = variance[i] = input(4, i);
      }
      centre[i] = mean[i];
      factor[i] = input(1, i) / std::sqrt(variance[i] + epsilon_);
      shift[i] = input(2, i) - rest[i] * factor[i];
    }
    return absl::OkStatus();
  }

  float rate_ = 1;
};

class BatchGradient final : public BatchNormKernel {
 public:
  using BatchNormKernel::BatchNormKernel;

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    const Shape shape = IntegersOf(context->input(1));
    if (const Shape dy = IntegersOf(context->input(0)); dy != shape) {
      return ToTf(Error("FusedBatchNormGrad: y_backprop must have the shape of x, ",
                        ToString(shape), ", got ", ToString(dy)));
    }
    TF_RETURN_IF_ERROR(ToTf(CheckShapes(context, shape, {2, 7})));
    float* outputs[5];
    TF_RETURN_IF_ERROR(AllocateOutputs(context, shape, {0}, outputs));
    const auto [factor, shift, slope, scale_gradient, offset_gradient] = outputs;
    const auto input = [&](int index, int64_t i) { return context->input(index).flat<float>()(i); };

    const auto count = static_cast<float>(Count(shape));
    for (int64_t i = 0; i < shape[axis_]; ++i) {
      // The variance of an empty batch is NaN.
      const float inverse = count > 0 ? 1 / std::sqrt(input(4, i) + epsilon_) : 0;
      factor[i] = input(2, i) * inverse;
      offset_gradient[i] = input(5, i);
      scale_gradient[i] = input(6, i) * inverse;
      shift[i] = offset_gradient[i] / count;
      slope[i] = scale_gradient[i] * inverse / count;
    }
    return absl::OkStatus();
  }
};

REGISTER_KERNEL_BUILDER(Name("_TfopsBatchStatistics").Device(tf::DEVICE_CPU), BatchStatistics);
REGISTER_KERNEL_BUILDER(Name("_TfopsBatchGradient").Device(tf::DEVICE_CPU), BatchGradient);

}  // namespace
}  // namespace tfops
