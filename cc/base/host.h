// What the caller of the core lends it for one call on the CPU: threads, and one block of memory.
#ifndef TFOPS_CC_BASE_HOST_H_
#define TFOPS_CC_BASE_HOST_H_

#include <cstddef>
#include <cstdint>

#include "cc/base/executor.h"
#include "cc/base/status.h"

namespace tfops {

class Host : public Executor {
 public:
  // Memory that is aligned to a cache line, may hold anything, and lasts until the call ends.
  virtual Result<std::byte*> Workspace(int64_t bytes) = 0;

  // Whether the threads are likely to be waiting for work, and not asleep. Small calls then pay for
  // sharing out too.
  virtual bool threads_are_awake() const { return false; }
};

}  // namespace tfops

#endif  // TFOPS_CC_BASE_HOST_H_
