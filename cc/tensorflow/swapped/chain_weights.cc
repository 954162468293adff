#include "cc/tensorflow/swapped/chain_weights.h"

#include <utility>

#include "tensorflow/core/common_runtime/dma_helper.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tensorflow/core/framework/tensor_util.h"

namespace tfops {
namespace {

std::vector<network::Weight> ViewsOf(const std::vector<tf::Tensor>& tensors) {
  std::vector<network::Weight> views;
  views.reserve(tensors.size());
  for (const tf::Tensor& tensor : tensors)
    views.push_back({static_cast<const float*>(tensor.data()), ShapeOf(tensor.shape())});
  return views;
}

bool SameBuffer(const tf::Tensor& a, const tf::Tensor& b) {
  return a.data() == b.data() && a.IsSameSize(b);
}

bool SameBytes(const tf::Tensor& a, const tf::Tensor& b) {
  return a.IsSameSize(b) && a.tensor_data() == b.tensor_data();
}

// A session's feed, or DLPack, wraps memory that its owner may write again.
bool IsBorrowed(tf::Tensor tensor) {
  tf::TensorBuffer* buffer = tf::DMAHelper::buffer(&tensor);
  return buffer != nullptr && !buffer->root_buffer()->OwnsMemory();
}

// Returns whether an input's value is other than `held`, and if so puts it in `weight`.
Result<bool> Refresh(tf::OpKernelContext* context, const tf::Tensor& input, const tf::Tensor* held,
                     tf::Tensor* weight) {
  if (input.dtype() != tf::DT_RESOURCE) {
    if (held != nullptr && (SameBuffer(input, *held) || SameBytes(input, *held))) return false;
    *weight = IsBorrowed(input) ? tf::tensor::DeepCopy(input) : input;
    return true;
  }
  tf::core::RefCountPtr<tf::Var> variable;
  if (input.NumElements() != 1 ||
      !LookupResource(context, input.flat<tf::ResourceHandle>()(0), &variable).ok()) {
    return Error("a variable does not exist");
  }
  const tf::tf_shared_lock lock(*variable->mu());
  const tf::Tensor& value = *variable->tensor();
  if (value.dtype() != tf::DT_FLOAT || !value.IsInitialized())
    return Error("a variable holds no float32");
  if (held != nullptr && SameBuffer(value, *held)) return false;
  // After a gather or a scatter, a variable is changed in place, and its readers must copy it.
  const bool copies = variable->copy_on_read_mode || IsBorrowed(value);
  if (held != nullptr && copies && SameBytes(value, *held)) return false;
  *weight = copies ? tf::tensor::DeepCopy(value) : value;
  return true;
}

// The last call has pushed the variables out of the caches, and Refresh's locks would make it wait
// for one after the other.
void PrefetchVariables(const Sources& sources, const std::vector<tf::Tensor>& held) {
  for (const tf::Tensor* source : sources) {
    if (source->dtype() != tf::DT_RESOURCE || source->NumElements() != 1) continue;
    const auto* handle = static_cast<const tf::ResourceHandle*>(source->data());
    __builtin_prefetch(handle->device().data());
    const auto* variable = reinterpret_cast<const char*>(handle->resource().get());
    for (size_t byte = 0; variable != nullptr && byte < sizeof(tf::Var); byte += kCacheLineBytes)
      __builtin_prefetch(variable + byte);
  }
  for (const tf::Tensor& tensor : held) __builtin_prefetch(tf::DMAHelper::buffer(&tensor));
}

}  // namespace

ChainWeights::Loaded::Loaded(const network::Graph& graph, std::vector<tf::Tensor> weights,
                             Loaded* earlier)
    : tensors(std::move(weights)), network(graph, ViewsOf(tensors), *simd::ActiveIsa()) {
  if (earlier != nullptr) network.Inherit(earlier->network);
}

Result<std::shared_ptr<ChainWeights::Loaded>> ChainWeights::Load(tf::OpKernelContext* context,
                                                                 const Sources& sources,
                                                                 const std::vector<int>& weights,
                                                                 const network::Graph& graph) {
  const std::scoped_lock lock(mutex_);
  if (loaded_ != nullptr) PrefetchVariables(sources, loaded_->tensors);
  std::vector<tf::Tensor> changed;  // Empty until one has.
  for (size_t i = 0; i < weights.size(); ++i) {
    tf::Tensor weight;
    const Result<bool> differs =
        Refresh(context, *sources[weights[i]], loaded_ != nullptr ? &loaded_->tensors[i] : nullptr,
                &weight);
    TFOPS_RETURN_IF_ERROR(differs.status());
    if (!*differs) continue;
    if (changed.empty())
      changed = loaded_ != nullptr ? loaded_->tensors : std::vector<tf::Tensor>(weights.size());
    changed[i] = std::move(weight);
  }
  if (!changed.empty())
    loaded_ = std::make_shared<Loaded>(graph, std::move(changed), loaded_.get());
  return loaded_;
}

}  // namespace tfops
