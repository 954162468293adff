// The GPU kernels of every op. Each prepares its call as the CPU's does, and hands it to cc/cuda
// with TensorFlow's stream and allocator. This file is compiled only when CUDA is.
#include <vector>

#include "cc/cuda/conv.h"
#include "cc/cuda/epilogue_gradient.h"
#include "cc/cuda/gather.h"
#include "cc/cuda/transpose.h"
#include "cc/tensorflow/conv_call.h"
#include "cc/tensorflow/gather_call.h"
#include "cc/tensorflow/layout_call.h"
#include "tensorflow/core/platform/tensor_float_32_utils.h"
#include "xla/stream_executor/stream.h"

namespace tfops {
namespace {

using conv::Pass;
using layout::Direction;

cuda::Stream StreamOf(tf::OpKernelContext* op) {
  return static_cast<cuda::Stream>(
      op->op_device_context()->stream()->platform_specific_handle().stream);
}

// Scratch memory is given back before the kernels have run. That is TensorFlow's custom, and safe:
// whoever gets it next queues behind them on the same stream.
class Gpu final : public cuda::Context {
 public:
  explicit Gpu(tf::OpKernelContext* op) : Context(StreamOf(op)), op_(op) {}

  absl::Status Explain(const Status& status) const {
    if (!allocated_.ok()) return allocated_;
    return device_failed() ? absl::InternalError(status.message()) : ToTf(status);
  }

 private:
  Result<void*> AllocateBytes(int64_t bytes) override {
    allocated_ =
        op_->allocate_temp(tf::DT_UINT8, tf::TensorShape({bytes}), &scratch_.emplace_back());
    if (!allocated_.ok()) return Error(allocated_.message());
    return scratch_.back().data();
  }

  tf::OpKernelContext* op_;
  std::vector<tf::Tensor> scratch_;
  absl::Status allocated_;
};

template <Pass kPass>
class GpuConv final : public tf::OpKernel {
 public:
  explicit GpuConv(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, ReadConvOptions(context, kPass, &options_));
  }

  void Compute(tf::OpKernelContext* context) override {
    ConvCall call;
    OP_REQUIRES_OK(context, PrepareConvCall(context, kPass, options_, &call));
    const cuda::ConvChoices choices = {options_.algorithm, tf::tensor_float_32_execution_enabled()};
    Gpu gpu(context);
    OP_REQUIRES_OK(context,
                   gpu.Explain(cuda::RunConv(call.problem, kPass, choices, call.operands, gpu)));
  }

 private:
  ConvOptions options_;
};

class GpuEpilogue final : public tf::OpKernel {
 public:
  explicit GpuEpilogue(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, ReadEpilogueGradientOptions(context, &options_));
  }

  void Compute(tf::OpKernelContext* context) override {
    EpilogueGradientCall call;
    OP_REQUIRES_OK(context, PrepareEpilogueGradientCall(context, options_, &call));
    Gpu gpu(context);
    OP_REQUIRES_OK(context,
                   gpu.Explain(cuda::RunEpilogueGradient(call.problem, call.operands, gpu)));
  }

 private:
  EpilogueGradientOptions options_;
};

class GpuGather final : public tf::OpKernel {
 public:
  explicit GpuGather(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, ReadGatherAttributes(context, &attributes_));
  }

  void Compute(tf::OpKernelContext* context) override {
    GatherCall call;
    OP_REQUIRES_OK(context, PrepareGatherCall(context, attributes_, &call));
    Gpu gpu(context);
    const Status status = cuda::Gather(call.problem, tf::DataTypeSize(call.source->dtype()),
                                       call.source->data(), call.indices, call.result->data(), gpu);
    OP_REQUIRES_OK(context, gpu.Explain(status));
  }

 private:
  gather::Attributes attributes_;
};

class GpuGatherGrad final : public tf::OpKernel {
 public:
  explicit GpuGatherGrad(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, ReadGatherAttributes(context, &attributes_));
  }

  void Compute(tf::OpKernelContext* context) override {
    GatherCall call;
    DType dtype = DType::kFloat32;
    OP_REQUIRES_OK(context, PrepareGatherGradCall(context, attributes_, &call, &dtype));
    Gpu gpu(context);
    const Status status = cuda::GatherGradient(call.problem, dtype, call.source->data(),
                                               call.indices, call.result->data(), gpu);
    OP_REQUIRES_OK(context, gpu.Explain(status));
  }

 private:
  gather::Attributes attributes_;
};

template <Direction kDirection>
class GpuLayout final : public tf::OpKernel {
 public:
  explicit GpuLayout(tf::OpKernelConstruction* context) : OpKernel(context) {}

  void Compute(tf::OpKernelContext* context) override {
    LayoutCall call;
    OP_REQUIRES_OK(context, PrepareLayoutCall(context, kDirection, &call));
    if (!call.problem.moves_bytes()) return;
    Gpu gpu(context);
    OP_REQUIRES_OK(context,
                   gpu.Explain(cuda::Transpose(call.problem, call.input, call.output, gpu)));
  }
};

// The numbers and bool. Other types, strings above all, are left to the CPU.
constexpr tf::DataType kPlainTypes[] = {
    tf::DT_HALF,       tf::DT_BFLOAT16, tf::DT_FLOAT,  tf::DT_DOUBLE, tf::DT_COMPLEX64,
    tf::DT_COMPLEX128, tf::DT_INT8,     tf::DT_INT16,  tf::DT_INT32,  tf::DT_INT64,
    tf::DT_UINT8,      tf::DT_UINT16,   tf::DT_UINT32, tf::DT_UINT64, tf::DT_BOOL};

// Shape carriers are not HostMemory. The host knows every tensor's shape wherever the tensor lies,
// and fetching one from the device, even an empty one, would wait for the stream.
REGISTER_KERNEL_BUILDER(Name("Tfops>GemmConv").Device(tf::DEVICE_GPU), GpuConv<Pass::kForward>);
REGISTER_KERNEL_BUILDER(Name("Tfops>GemmConvGradInput").Device(tf::DEVICE_GPU),
                        GpuConv<Pass::kInputGradient>);
REGISTER_KERNEL_BUILDER(Name("Tfops>GemmConvGradFilter").Device(tf::DEVICE_GPU),
                        GpuConv<Pass::kFilterGradient>);
REGISTER_KERNEL_BUILDER(Name("Tfops>GemmConvGradEpilogue").Device(tf::DEVICE_GPU), GpuEpilogue);
REGISTER_KERNEL_BUILDER(
    Name("Tfops>Gather").Device(tf::DEVICE_GPU).TypeConstraint("T", kPlainTypes), GpuGather);
REGISTER_KERNEL_BUILDER(Name("Tfops>ResourceGather")
                            .Device(tf::DEVICE_GPU)
                            .HostMemory("resource")
                            .TypeConstraint("dtype", kPlainTypes),
                        GpuGather);
REGISTER_KERNEL_BUILDER(Name("Tfops>GatherGrad").Device(tf::DEVICE_GPU), GpuGatherGrad);
REGISTER_KERNEL_BUILDER(
    Name("Tfops>NchwToNhwc").Device(tf::DEVICE_GPU).TypeConstraint("T", kPlainTypes),
    GpuLayout<Direction::kNchwToNhwc>);
REGISTER_KERNEL_BUILDER(
    Name("Tfops>NhwcToNchw").Device(tf::DEVICE_GPU).TypeConstraint("T", kPlainTypes),
    GpuLayout<Direction::kNhwcToNchw>);

}  // namespace
}  // namespace tfops
