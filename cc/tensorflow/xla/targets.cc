#include "cc/tensorflow/xla/targets.h"

#include <string>
#include <string_view>
#include <vector>

#include "cc/conv/cpu/convolve.h"
#include "cc/conv/cpu/epilogue_gradient.h"
#include "cc/gather/gather.h"
#include "cc/gather/gradient.h"
#include "cc/layout/convert.h"
#include "cc/tensorflow/conv_call.h"
#include "cc/tensorflow/gather_call.h"
#include "xla/ffi/api/ffi.h"

// The header above declares this only from TensorFlow 2.22 on.
namespace xla::ffi {
const XLA_FFI_Api* GetXlaFfiApi();
}

namespace tfops {
namespace {

namespace ffi = ::xla::ffi;
using conv::Pass;
using layout::Direction;

// One run of a custom call: its buffers, its attributes, and XLA's threads.
class Call final : public TensorFlowHost {
 public:
  Call(ffi::ThreadPool pool, ffi::RemainingArgs inputs, ffi::RemainingRets outputs,
       ffi::Dictionary attributes)
      : TensorFlowHost(pool.num_threads()),
        pool_(pool),
        inputs_(inputs),
        outputs_(outputs),
        attributes_(attributes) {}

  size_t inputs() const { return inputs_.size(); }
  const void* input(size_t index) const { return Input(index).untyped_data(); }
  void* output(size_t index) const {
    return (*outputs_.get<ffi::AnyBuffer>(index))->untyped_data();
  }
  int element_bytes(size_t index) const {
    return static_cast<int>(ByteWidth(Input(index).element_type()));
  }
  Shape shape(size_t index) const {
    const auto sizes = Input(index).dimensions();
    return {sizes.begin(), sizes.end()};
  }

  absl::Status GetAttr(const char* name, int64_t* value) const {
    return Get<int64_t>(name, [&](int64_t number) { *value = number; });
  }
  absl::Status GetAttr(const char* name, tf::DataType* value) const {
    return Get<int64_t>(name, [&](int64_t type) { *value = static_cast<tf::DataType>(type); });
  }
  absl::Status GetAttr(const char* name, std::string* value) const {
    return Get<std::string_view>(name, [&](std::string_view text) { *value = text; });
  }
  absl::Status GetAttr(const char* name, std::vector<int64_t>* value) const {
    return Get<ffi::Span<const int64_t>>(
        name, [&](auto numbers) { value->assign(numbers.begin(), numbers.end()); });
  }

 private:
  // XLA lends no memory on the CPU, and when it compiles, the number of threads is not known.
  absl::Status Allocate(const tf::TensorShape& bytes, tf::Tensor* tensor) override {
    *tensor = tf::Tensor(tf::DT_UINT8, bytes);
    if (tensor->IsInitialized()) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        Concat("no memory for a workspace of ", bytes.num_elements(), " bytes"));
  }

  void Schedule(std::function<void()> job) override { pool_.Schedule(std::move(job)); }

  ffi::AnyBuffer Input(size_t index) const { return *inputs_.get<ffi::AnyBuffer>(index); }

  template <typename Stored, typename Use>
  absl::Status Get(const char* name, Use use) const {
    const auto stored = attributes_.get<Stored>(name);
    if (!stored.has_value()) return absl::InternalError(stored.error().message());
    use(*stored);
    return absl::OkStatus();
  }

  ffi::ThreadPool pool_;
  ffi::RemainingArgs inputs_;
  ffi::RemainingRets outputs_;
  ffi::Dictionary attributes_;
};

template <Pass kPass>
absl::Status Convolve(Call& call, simd::Isa isa) {
  std::vector<Shape> inputs(call.inputs());
  std::vector<const void*> data(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = call.shape(i);
    data[i] = call.input(i);
  }
  ConvOptions options;
  ConvShapes shapes;
  conv::Problem problem;
  TF_RETURN_IF_ERROR(ReadConvOptions(&call, kPass, &options));
  TF_RETURN_IF_ERROR(ResolveConvProblem(kPass, options, inputs, &shapes, &problem));
  const conv::Operands operands = OperandsOf(kPass, options, data, call.output(0));
  return call.Explain(
      conv::Convolve(problem, kPass, options.algorithm, operands, isa, call).status());
}

// Without an activation the masked gradient is the gradient itself, and is not among the outputs.
absl::Status RunEpilogue(Call& call, simd::Isa isa) {
  EpilogueGradientOptions options;
  tf::DataType type = tf::DT_FLOAT;
  TF_RETURN_IF_ERROR(ReadEpilogueGradientOptions(&call, &options));
  TF_RETURN_IF_ERROR(call.GetAttr("T", &type));
  const auto problem =
      MakeEpilogueGradientProblem(call.shape(0), call.shape(1), options.layout,
                                  options.spatial_rank, options.activation, DTypeOf(type));
  TF_RETURN_IF_ERROR(ToTf(problem.status()));

  void* masked = options.activation == conv::Activation::kNone ? nullptr : call.output(1);
  return call.Explain(RunEpilogueGradient(
      *problem, {call.input(0), call.input(1), masked, call.output(0)}, isa, call));
}

absl::Status Gather(Call& call, simd::Isa /*isa*/) {
  gather::Attributes attributes;
  TF_RETURN_IF_ERROR(ReadGatherAttributes(&call, &attributes));
  const auto problem = MakeProblem(call.shape(0), call.shape(1), attributes);
  TF_RETURN_IF_ERROR(ToTf(problem.status()));
  return ToTf(gather::Gather(*problem, call.element_bytes(0), call.input(0),
                             {call.input(1), call.element_bytes(1)}, call.output(0), call));
}

absl::Status SumRows(Call& call, simd::Isa isa) {
  gather::Attributes attributes;
  tf::DataType type = tf::DT_FLOAT;
  Shape params;
  TF_RETURN_IF_ERROR(ReadGatherAttributes(&call, &attributes));
  TF_RETURN_IF_ERROR(call.GetAttr("T", &type));
  TF_RETURN_IF_ERROR(CarriedShape("params_shape", call.shape(0), &params));
  const auto made = MakeProblem(params, call.shape(1), attributes);
  TF_RETURN_IF_ERROR(ToTf(made.status()));
  gather::Problem problem = *made;
  const DType dtype = AsReal(type, &problem);

  const gather::GradientPlan plan(problem, dtype, isa, call.threads());
  const Result<std::byte*> workspace = call.Workspace(plan.workspace_bytes());
  TF_RETURN_IF_ERROR(call.Explain(workspace.status()));
  return ToTf(plan.Run({call.input(1), call.element_bytes(1)}, call.input(2), call.output(0),
                       *workspace, call));
}

template <Direction kDirection>
absl::Status ConvertLayout(Call& call, simd::Isa isa) {
  const auto problem = MakeProblem(call.shape(0), kDirection, call.element_bytes(0));
  if (problem.ok()) Convert(*problem, call.input(0), call.output(0), isa, call);
  return ToTf(problem.status());
}

template <absl::Status (*kRun)(Call&, simd::Isa)>
ffi::Error Run(ffi::ThreadPool pool, ffi::RemainingArgs inputs, ffi::RemainingRets outputs,
               ffi::Dictionary attributes) {
  Call call(pool, inputs, outputs, attributes);
  const Result<simd::Isa>& isa = simd::ActiveIsa();
  const absl::Status status = isa.ok() ? kRun(call, *isa) : ToTf(isa.status());
  // Both number their codes alike.
  return {static_cast<ffi::ErrorCode>(status.code()), std::string(status.message())};
}

#define TFOPS_REGISTER_TARGET(target, function) \
  XLA_FFI_REGISTER_HANDLER(ffi::GetXlaFfiApi(), target, "Host", Handle<function>)

template <absl::Status (*kRun)(Call&, simd::Isa)>
XLA_FFI_Error* Handle(XLA_FFI_CallFrame* frame) {
  static const auto* const handler = ffi::Ffi::Bind()
                                         .Ctx<ffi::ThreadPool>()
                                         .RemainingArgs()
                                         .RemainingRets()
                                         .Attrs()
                                         .To(Run<kRun>)
                                         .release();
  return handler->Call(frame);
}

TFOPS_REGISTER_TARGET(XlaTarget(Pass::kForward), Convolve<Pass::kForward>);
TFOPS_REGISTER_TARGET(XlaTarget(Pass::kInputGradient), Convolve<Pass::kInputGradient>);
TFOPS_REGISTER_TARGET(XlaTarget(Pass::kFilterGradient), Convolve<Pass::kFilterGradient>);
TFOPS_REGISTER_TARGET(kEpilogueTarget, RunEpilogue);
TFOPS_REGISTER_TARGET(kGatherTarget, Gather);
TFOPS_REGISTER_TARGET(kGatherGradTarget, SumRows);
TFOPS_REGISTER_TARGET(XlaTarget(Direction::kNchwToNhwc), ConvertLayout<Direction::kNchwToNhwc>);
TFOPS_REGISTER_TARGET(XlaTarget(Direction::kNhwcToNchw), ConvertLayout<Direction::kNhwcToNchw>);

}  // namespace
}  // namespace tfops
