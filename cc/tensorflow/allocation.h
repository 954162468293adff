// Memory for the outputs and the scratch of ops. It comes from a bounded heap of huge pages, which
// keeps them between steps.
#ifndef TFOPS_CC_TENSORFLOW_ALLOCATION_H_
#define TFOPS_CC_TENSORFLOW_ALLOCATION_H_

#include <vector>

#include "cc/base/shape.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfops {

namespace tf = ::tensorflow;

// TensorFlow hands over one of the `reusable` inputs if it has as many elements, and nothing else
// reads it.
absl::Status AllocateOutput(tf::OpKernelContext* context, int index, const Shape& shape,
                            tf::Tensor** output, const std::vector<int>& reusable = {});

absl::Status AllocateScratch(tf::OpKernelContext* context, tf::DataType type,
                             const tf::TensorShape& shape, tf::Tensor* scratch);

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_ALLOCATION_H_
