// The core starts no threads. Its caller lends it some through this interface.
#ifndef TFOPS_CC_BASE_EXECUTOR_H_
#define TFOPS_CC_BASE_EXECUTOR_H_

#include <cstdint>
#include <functional>

#include "cc/base/function_ref.h"
#include "cc/base/integer.h"

namespace tfops {

class Executor {
 public:
  using Task = FunctionRef<void(int64_t index, int worker)>;
  using DivisibleTask = FunctionRef<void(int64_t index, Range parts, int worker)>;

  virtual ~Executor() = default;

  // How many threads may work at once, the caller's among them.
  virtual int threads() const = 0;

  // Runs task(index, worker) for every index in [0, count), and returns when all have finished.
  // `worker` is below both threads() and count, and no two running tasks share it, so it can select
  // scratch memory. Which worker gets which index varies: no result may depend on it.
  void ParallelFor(int64_t count, const Task& task);

  // Two such loops, the second starting when the first has finished. Waking a thread takes longer
  // than a short loop does, so this wakes each only once, and uses no more than `most_workers`.
  void ParallelFor(int most_workers, int64_t first_count, const Task& first, int64_t second_count,
                   const Task& second);

  // The same, where each of the second tasks has `parts` that different workers can run. Most calls
  // get all parts, which costs less. The last tasks are divided, so that workers finish together.
  void ParallelFor(int most_workers, int64_t first_count, const Task& first, int64_t second_count,
                   int64_t parts, const DivisibleTask& second);

 protected:
  friend class Team;

  // Runs `job` on another thread, at any later time: ParallelFor never waits for a job to start, so
  // it finishes even when the pool is busy, or is the caller's own.
  virtual void Schedule(std::function<void()> job) = 0;
};

}  // namespace tfops

#endif  // TFOPS_CC_BASE_EXECUTOR_H_
