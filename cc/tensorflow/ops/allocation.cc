#include "cc/tensorflow/allocation.h"

#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "cc/base/heap.h"
#include "cc/base/integer.h"
#include "tensorflow/core/framework/allocation_description.pb.h"

namespace tfops {
namespace {

constexpr int64_t kHeapBytes = 1024 * kMiB;
constexpr int64_t kLeastBytes = 32 * kKiB;  // malloc reuses smaller buffers well.

// Never destroyed, since a tensor may outlive any static object.
Heap& TheHeap() {
  static Heap* const heap = new Heap(kHeapBytes);
  return *heap;
}

class HeapBuffer final : public tf::TensorBuffer {
 public:
  HeapBuffer(std::byte* data, int64_t bytes) : TensorBuffer(data), bytes_(bytes) {}
  ~HeapBuffer() override { TheHeap().Free(base<std::byte>(), bytes_); }

  size_t size() const override { return bytes_; }
  TensorBuffer* root_buffer() override { return this; }
  tf::AllocatorMemoryType GetMemoryType() const override {
    return tf::AllocatorMemoryType::kHostPageable;
  }
  void FillAllocationDescription(tf::AllocationDescription* description) const override {
    description->set_requested_bytes(bytes_);
  }

 private:
  int64_t bytes_;
};

std::optional<tf::Tensor> FromHeap(tf::OpKernelContext* context, tf::AllocatorAttributes attributes,
                                   tf::DataType type, const tf::TensorShape& shape) {
  if (shape.num_elements() > kHeapBytes) return std::nullopt;
  const int64_t bytes = shape.num_elements() * tf::DataTypeSize(type);
  if (bytes < kLeastBytes || context->track_allocations()) return std::nullopt;
  // The usual allocator, without oneDNN and with it. Any other gives memory of a special kind.
  const std::string allocator = context->get_allocator(attributes)->Name();
  if (allocator != "cpu" && allocator != "mklcpu") return std::nullopt;
  std::byte* data = TheHeap().Allocate(bytes);
  if (data == nullptr) return std::nullopt;
  return tf::Tensor(type, shape,
                    tf::core::RefCountPtr<tf::TensorBuffer>(new HeapBuffer(data, bytes)));
}

}  // namespace

absl::Status AllocateOutput(tf::OpKernelContext* context, int index, const Shape& shape,
                            tf::Tensor** output, const std::vector<int>& reusable) {
  tf::TensorShape checked;
  TF_RETURN_IF_ERROR(tf::TensorShape::BuildTensorShape(shape, &checked));
  for (const int input : reusable) {
    if (context->forward_input_to_output_with_shape(input, index, checked, output)) {
      return absl::OkStatus();
    }
  }
  std::optional<tf::Tensor> kept = FromHeap(context, context->output_alloc_attr(index),
                                            context->expected_output_dtype(index), checked);
  if (!kept) return context->allocate_output(index, checked, output);
  context->set_output(index, *std::move(kept));
  *output = context->mutable_output(index);
  return absl::OkStatus();
}

absl::Status AllocateScratch(tf::OpKernelContext* context, tf::DataType type,
                             const tf::TensorShape& shape, tf::Tensor* scratch) {
  std::optional<tf::Tensor> kept = FromHeap(context, {}, type, shape);
  if (!kept) return context->allocate_temp(type, shape, scratch);
  *scratch = *std::move(kept);
  return absl::OkStatus();
}

}  // namespace tfops
