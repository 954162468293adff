// What every op needs to speak to the core: statuses, shapes, threads and scratch memory.
#ifndef TFOPS_CC_TENSORFLOW_ADAPTER_H_
#define TFOPS_CC_TENSORFLOW_ADAPTER_H_

#include <algorithm>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "cc/base/dtype.h"
#include "cc/base/host.h"
#include "cc/base/job_board.h"
#include "cc/base/shape.h"
#include "cc/base/status.h"
#include "cc/tensorflow/allocation.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tfops {

using tf::shape_inference::InferenceContext;
using tf::shape_inference::ShapeHandle;

inline absl::Status ToTf(const Status& status) {
  return status.ok() ? absl::OkStatus() : absl::InvalidArgumentError(status.message());
}

// Takes one of the four types that DType has.
inline DType DTypeOf(tf::DataType type) {
  if (type == tf::DT_HALF) return DType::kFloat16;
  if (type == tf::DT_BFLOAT16) return DType::kBFloat16;
  return type == tf::DT_FLOAT ? DType::kFloat32 : DType::kFloat64;
}

inline Shape ShapeOf(const tf::TensorShape& shape) {
  const auto sizes = shape.dim_sizes();
  return {sizes.begin(), sizes.end()};
}

// The values of an int32 or int64 tensor.
inline Shape IntegersOf(const tf::Tensor& tensor) {
  const auto copy = [](auto flat) { return Shape(flat.data(), flat.data() + flat.size()); };
  return tensor.dtype() == tf::DT_INT32 ? copy(tensor.flat<int32_t>())
                                        : copy(tensor.flat<int64_t>());
}

// Takes a shape of known rank.
inline Shape ShapeOf(ShapeHandle handle) {
  static_assert(InferenceContext::kUnknownDim == kUnknownSize);
  Shape shape(InferenceContext::Rank(handle));
  for (size_t i = 0; i < shape.size(); ++i) {
    shape[i] = InferenceContext::Value(InferenceContext::DimKnownRank(handle, static_cast<int>(i)));
  }
  return shape;
}

inline ShapeHandle HandleOf(InferenceContext* context, const Shape& shape) {
  std::vector<tf::shape_inference::DimensionHandle> sizes;
  sizes.reserve(shape.size());
  for (const int64_t size : shape) sizes.push_back(context->MakeDim(size));
  return context->MakeShape(sizes);
}

// An op that needs a shape but no values takes a "shape carrier": an empty tensor of shape
// [0, *shape]. XLA knows every tensor's shape when it compiles, but not a vector's contents.
inline absl::Status CarriedShape(const char* name, const Shape& carrier, Shape* shape) {
  if (carrier.empty() || carrier[0] > 0) {
    return ToTf(Error(name, " must be an empty tensor of shape [0, *shape], got shape ",
                      ToString(carrier)));
  }
  shape->assign(carrier.begin() + 1, carrier.end());
  return absl::OkStatus();
}

// What an op and an XLA custom call have in common as hosts of the core.
class TensorFlowHost : public Host {
 public:
  // TensorFlow can allow the calling thread fewer than the pool has, as tf.data does for
  // `max_intra_op_parallelism`.
  explicit TensorFlowHost(int64_t pool_threads)
      : threads_(std::max(
            std::min(static_cast<int>(pool_threads), tf::GetPerThreadMaxParallelism()), 1)) {}

  int threads() const final { return threads_; }

  Result<std::byte*> Workspace(int64_t bytes) final {
    allocated_ = Allocate(tf::TensorShape({bytes}), &workspace_);
    if (!allocated_.ok()) return Error("no memory for a workspace of ", bytes, " bytes");
    return static_cast<std::byte*>(workspace_.data());
  }

  // As ToTf, but a failed allocation keeps its own code.
  absl::Status Explain(const Status& status) const {
    return allocated_.ok() ? ToTf(status) : allocated_;
  }

 private:
  virtual absl::Status Allocate(const tf::TensorShape& bytes, tf::Tensor* tensor) = 0;

  int threads_;
  tf::Tensor workspace_;
  absl::Status allocated_;
  // The pool's threads flush subnormals. So must the caller's, or bits would depend on the thread.
  tf::port::ScopedFlushDenormal flush_;
};

// Set while an op runs that others will follow closely, on the same thread: see swapped/inlined.h.
inline thread_local JobBoard* shared_helpers = nullptr;

// Lends the core TensorFlow's intra-op pool and the op's scratch.
class OpHost final : public TensorFlowHost {
 public:
  explicit OpHost(tf::OpKernelContext* context)
      : TensorFlowHost(context->device()->tensorflow_cpu_worker_threads()->num_threads),
        context_(context) {}

  bool threads_are_awake() const override { return shared_helpers != nullptr; }

 private:
  void Schedule(std::function<void()> job) override {
    tf::thread::ThreadPool* pool = context_->device()->tensorflow_cpu_worker_threads()->workers;
    JobBoard* board = shared_helpers;
    if (board == nullptr) return pool->Schedule(std::move(job));
    if (board->Post(std::move(job), threads() - 1)) pool->Schedule([board] { board->Help(); });
  }

  absl::Status Allocate(const tf::TensorShape& bytes, tf::Tensor* tensor) override {
    return AllocateScratch(context_, tf::DT_UINT8, bytes, tensor);
  }

  tf::OpKernelContext* context_;
};

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_ADAPTER_H_
