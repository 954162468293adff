// The kinds of chip that have kernels of their own. What counts is not the chip itself, but the
// architecture that the code it runs was compiled for.
#ifndef TFOPS_CC_CUDA_GENERATION_H_
#define TFOPS_CC_CUDA_GENERATION_H_

#include <cstdint>

#include "cc/base/integer.h"
#include "cc/base/status.h"
#include "cc/cuda/context.h"

namespace tfops::cuda {

// Each can do all that those before it can.
enum class Generation : uint8_t {
  kTuring,  // sm_75: tensor cores for float16.
  kAmpere,  // sm_80 and later: also for bfloat16 and TF32, and asynchronous copies.
  kHopper,  // sm_90a alone: warpgroup products, which later chips lack.
};

// For one block, on the generation's smallest chip.
constexpr int64_t MostSharedBytes(Generation generation) {
  return kKiB * (generation == Generation::kHopper   ? 227
                 : generation == Generation::kAmpere ? 99
                                                     : 64);
}

// Of the code that the current device runs.
Result<Generation> LoadedGeneration(Context& context);

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_GENERATION_H_
