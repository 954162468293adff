// Lets a caller do elementwise work on a forward pass's input or result while that is in the cache,
// and keep either tensor with gaps between its pixels.
#ifndef TFOPS_CC_CONV_CPU_PORT_H_
#define TFOPS_CC_CONV_CPU_PORT_H_

#include <cstdint>

#include "cc/conv/cpu/driver/converter.h"
#include "cc/conv/cpu/driver/lookahead.h"

namespace tfops::conv {

// Stands for a dense, channels-last tensor of float32. A `part` is in that tensor's terms, and has
// a column stride of 1. It never holds padding. Many threads call at once.
class Port {
 public:
  virtual ~Port() = default;

  // The input's port fills `staged`, maybe more than once for an element. The result's port takes
  // each element from there exactly once.
  virtual void Move(const Strided& part, float* staged, int64_t pitch) const = 0;

  // Queues the memory that Move will touch.
  virtual void Anticipate(const Strided& part, Lookahead& lookahead) const = 0;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_PORT_H_
