// A long reduction is split among blocks, which each write a partial result. This second pass adds
// those in a fixed order, where atomics would add them in whatever order the blocks finished.
#ifndef TFOPS_CC_CUDA_SUM_PARTS_H_
#define TFOPS_CC_CUDA_SUM_PARTS_H_

#include <cstdint>

#include "cc/base/dtype.h"
#include "cc/cuda/context.h"

namespace tfops::cuda {

// result[i] = the sum of parts[0..count)[i], rounded once. `parts` has the Accumulator of `dtype`.
Status SumParts(DType dtype, const void* parts, int64_t count, int64_t size, void* result,
                Context& context);

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_SUM_PARTS_H_
