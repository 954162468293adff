#include "cc/tensorflow/swapped/inlined.h"

#include <chrono>
#include <memory>

#include "cc/base/job_board.h"
#include "cc/tensorflow/adapter.h"
#include "tensorflow/core/framework/kernel_def_builder.h"
#include "tensorflow/core/framework/node_def.pb.h"
#include "tsl/profiler/lib/traceme.h"

namespace tfops {
namespace {

// All steps and pools share it. It is never destroyed, since a helper may still be polling when the
// process exits.
JobBoard* Helpers() {
  // Long enough to span the small ops between two large ones. Not longer, since a thread that polls
  // cannot take a stock op's work.
  constexpr std::chrono::microseconds kPatience(400);
  static JobBoard* const board = new JobBoard(kPatience);
  return board;
}

class Inlined final : public tf::OpKernel {
 public:
  explicit Inlined(tf::OpKernelConstruction* context) : OpKernel(context) {
    tf::NodeDef usual = context->def();
    usual.mutable_attr()->erase("_kernel");
    absl::Status status;
    usual_ =
        tf::CreateOpKernel(tf::DEVICE_CPU, context->device(), context->device()->GetAllocator({}),
                           usual, context->graph_def_version(), &status);
    OP_REQUIRES_OK(context, status);
  }

  bool IsExpensive() override { return false; }

  void Compute(tf::OpKernelContext* context) override {
    // TensorFlow's profiler leaves out the ops that are never expensive.
    const tsl::profiler::TraceMe trace([&] { return TraceString(*context, false); },
                                       tsl::profiler::TraceMeLevel::kInfo);
    shared_helpers = Helpers();
    usual_->Compute(context);
    shared_helpers = nullptr;
  }

 private:
  std::unique_ptr<tf::OpKernel> usual_;
};

[[maybe_unused]] const bool kHasInlinedKernels = [] {
  for (const char* op : kInlinedOps) {
    const tf::kernel_factory::OpKernelRegistrar registrar(
        tf::KernelDefBuilder(op).Device(tf::DEVICE_CPU).Label(kInlinedLabel).Build(), "Inlined",
        [](tf::OpKernelConstruction* context) -> tf::OpKernel* { return new Inlined(context); });
  }
  return true;
}();

}  // namespace
}  // namespace tfops
