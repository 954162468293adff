#include "cc/tensorflow/swapped/chain_members.h"

#include <string>
#include <tuple>

#include "tensorflow/core/framework/function.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/util/util.h"

namespace tfops {
namespace {

// With oneDNN on, stock would have run its kernels, which differ from the plain ones in two ways. A
// dense layer's bias may have leading axes,
void FlattenBias(const tf::NodeDef& node, std::vector<tf::Tensor>& operands) {
  if (!tf::IsMKLEnabled() || node.op() != "_FusedMatMul") return;
  const tf::Tensor bias = operands[2];
  if (bias.dims() > 1) std::ignore = operands[2].CopyFrom(bias, {bias.NumElements()});
}

// and a pooling window must fit its input.
absl::Status CheckWindow(const tf::NodeDef& node, const tf::Tensor& input,
                         const tf::Tensor& output) {
  const bool pools = node.op() == "MaxPool" || node.op() == "AvgPool";
  if (!tf::IsMKLEnabled() || !pools || output.NumElements() > 0 || input.NumElements() == 0)
    return absl::OkStatus();
  return ToTf(
      Error(node.name(), ": its window is larger than its input, ", input.shape().DebugString()));
}

}  // namespace

ChainMembers::ChainMembers(tf::OpKernelConstruction* context)
    : inputs_(context->num_inputs()), version_(context->graph_def_version()) {
  std::vector<std::string> nodes;
  std::vector<int> operands;
  OP_REQUIRES_OK(context, context->GetAttr("arguments", &arguments_));
  OP_REQUIRES_OK(context, context->GetAttr("members", &nodes));
  OP_REQUIRES_OK(context, context->GetAttr("operands", &operands));
  OP_REQUIRES_OK(context, context->GetAttr("results", &results_));
  auto next = operands.begin();
  for (const std::string& serialized : nodes) {
    Member& member = members_.emplace_back();
    OP_REQUIRES(context, member.node.ParseFromString(serialized),
                absl::InternalError("a bad NodeDef"));
    member.operands.assign(next, next + member.node.input_size());
    next += member.node.input_size();
  }
}

absl::Status ChainMembers::MakeKernels(tf::OpKernelContext* context) {
  absl::Status status;
  for (const Member& member : members_) {
    kernels_.push_back(tf::CreateOpKernel(tf::DEVICE_CPU, context->device(),
                                          context->device()->GetAllocator({}), member.node,
                                          version_, &status));
    if (!status.ok()) return tf::AttachDef(status, member.node);
  }
  return status;
}

absl::Status ChainMembers::GetSources(tf::OpKernelContext* context, Sources* sources) const {
  sources->reserve(this->sources());
  for (int i = 0; i < inputs_; ++i) sources->push_back(&context->input(i));
  for (const int index : arguments_)
    TF_RETURN_IF_ERROR(context->call_frame()->GetArg(index, &sources->emplace_back()));
  return absl::OkStatus();
}

absl::Status ChainMembers::Run(tf::OpKernelContext* context, const Sources& sources) {
  std::call_once(once_, [&] { status_ = MakeKernels(context); });
  TF_RETURN_IF_ERROR(status_);
  std::vector<tf::Tensor> values;
  values.reserve(sources.size() + members_.size());
  for (const tf::Tensor* source : sources) values.push_back(*source);
  std::vector<int> reads(values.size() + members_.size());
  for (const int result : results_) ++reads[result];
  for (const Member& member : members_) {
    for (const int operand : member.operands) ++reads[operand];
  }

  for (size_t i = 0; i < members_.size(); ++i) {
    // Copies, so that a kernel never takes a tensor for its own, and overwrites it.
    std::vector<tf::Tensor> operands;
    std::vector<tf::TensorValue> inputs;
    operands.reserve(members_[i].operands.size());
    for (const int operand : members_[i].operands)
      inputs.emplace_back(&operands.emplace_back(values[operand]));
    FlattenBias(members_[i].node, operands);
    const std::vector<tf::AllocatorAttributes> input_attributes(inputs.size());
    const std::vector<tf::AllocatorAttributes> output_attributes(kernels_[i]->num_outputs());
    tf::OpKernelContext::Params params = *context->params();
    params.op_kernel = kernels_[i].get();
    params.inputs = inputs;
    params.input_alloc_attrs = input_attributes;
    params.output_attr_array = output_attributes.data();
    params.forward_from_array = nullptr;
    params.outputs_required_array = nullptr;
    params.track_allocations = false;

    tf::OpKernelContext inner(&params);
    kernels_[i]->Compute(&inner);
    if (!inner.status().ok()) return tf::AttachDef(inner.status(), members_[i].node);
    values.push_back(*inner.mutable_output(0));
    TF_RETURN_IF_ERROR(CheckWindow(members_[i].node, operands[0], values.back()));
    for (const int operand : members_[i].operands) {
      if (--reads[operand] == 0) values[operand] = {};
    }
  }
  for (int i = 0; i < context->num_outputs(); ++i) context->set_output(i, values[results_[i]]);
  return absl::OkStatus();
}

}  // namespace tfops
