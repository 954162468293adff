// The ops in this folder exist only in running graphs, where the pass puts them in place of stock
// ops. Whether tfops can serve a call may depend on shapes and values that the pass cannot know, so
// each keeps the node that it replaced, and hands that node's kernel whatever it does not take. A
// bad call thus gets stock's own error.
//
// Their names begin with an underscore, so Python gets no wrappers, and the profiler lists them.
#ifndef TFOPS_CC_TENSORFLOW_SWAPPED_STOCK_KERNEL_H_
#define TFOPS_CC_TENSORFLOW_SWAPPED_STOCK_KERNEL_H_

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "cc/tensorflow/adapter.h"
#include "cc/tensorflow/trace.h"
#include "tensorflow/core/framework/node_def.pb.h"

namespace tfops {

// Reads the attribute "stock": a serialized NodeDef, whose inputs are the op's first.
class StockKernel {
 public:
  explicit StockKernel(tf::OpKernelConstruction* context) : version_(context->graph_def_version()) {
    std::string serialized;
    OP_REQUIRES_OK(context, context->GetAttr("stock", &serialized));
    OP_REQUIRES(context, node_.ParseFromString(serialized), absl::InternalError("a bad NodeDef"));
  }

  bool exists() const { return !node_.op().empty(); }
  const tf::NodeDef& node() const { return node_; }

  void Run(tf::OpKernelContext* context, std::string_view reason) {
    // Not earlier, since stock refuses to make a kernel for some attributes that tfops serves.
    std::call_once(once_, [&] {
      kernel_ = tf::CreateOpKernel(tf::DEVICE_CPU, context->device(),
                                   context->device()->GetAllocator({}), node_, version_, &status_);
    });
    OP_REQUIRES_OK(context, status_);
    TraceStock(context->op_kernel().name(), node_.op(), reason);
    delete context->release_output(0).tensor;  // Of an attempt that failed.
    kernel_->Compute(context);
  }

 private:
  tf::NodeDef node_;
  int version_;
  std::once_flag once_;
  absl::Status status_;
  std::unique_ptr<tf::OpKernel> kernel_;
};

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_SWAPPED_STOCK_KERNEL_H_
