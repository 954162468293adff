// The sizes of one core's data caches. They differ between machines that should give the same bits,
// so they may decide how much a task takes on, but never the order of a sum.
#ifndef TFOPS_CC_SIMD_CACHES_H_
#define TFOPS_CC_SIMD_CACHES_H_

#include <cstdint>

#include "cc/base/integer.h"

namespace tfops::simd {

// The defaults are the smallest that current server and desktop cores have.
struct Caches {
  int64_t level1 = 32 * kKiB;
  int64_t level2 = 512 * kKiB;
};

// As the C library reports them, but no smaller than the defaults: on Arm it reports 0.
const Caches& MachineCaches();

}  // namespace tfops::simd

#endif  // TFOPS_CC_SIMD_CACHES_H_
