// The size of one core's cache. It differs between machines that should give the same bits, so it
// may decide how much a task takes on, but never the order of a sum. That leaves level 1 nothing to
// decide: what must fit there is a slice of a sum.
#ifndef TFOPS_CC_SIMD_CACHES_H_
#define TFOPS_CC_SIMD_CACHES_H_

#include <cstdint>

#include "cc/base/integer.h"

namespace tfops::simd {

// The default is the smallest that current server and desktop cores have.
struct Caches {
  int64_t level2 = 512 * kKiB;
};

// As the C library reports it, but no smaller than the default: on Arm it reports 0.
const Caches& MachineCaches();

}  // namespace tfops::simd

#endif  // TFOPS_CC_SIMD_CACHES_H_
