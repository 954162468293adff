// How the forward pass or an input gradient is cut into tasks of (bundle of boxes, block of
// channels). The cut follows threads and caches, and has no bearing on the order of a sum.
#ifndef TFOPS_CC_CONV_CPU_DRIVER_CORRELATION_CUT_H_
#define TFOPS_CC_CONV_CPU_DRIVER_CORRELATION_CUT_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "cc/conv/cpu/driver/bundles.h"
#include "cc/conv/cpu/driver/correlator.h"

namespace tfops::conv {

class CorrelationCut {
 public:
  struct Task {
    int64_t index;
    Range phases;
    Range boxes;  // The same in each of the phases.
    int64_t group_block;
    Block block;
    bool repeats = false;  // As in CorrelationTask.
  };

  // Starts with the largest tasks that the blocking allows. It keeps a reference to `phases`.
  CorrelationCut(const Problem& problem, Pass pass, const std::vector<Phase>& phases,
                 bool may_interleave, const CorrelationBlocking& blocking, const Channels& channels,
                 int threads);

  // These shrink a task that is too large for its scratch memory, or return false if they cannot.
  bool HalveTargets();
  bool HalvePixels();

  // One of these then makes tasks smaller still, to suit the threads.
  void CutFinely();
  void CutEvenly();

  int64_t tasks() const { return most_bundles_ * turns() * group_blocks_ * target_blocks(); }
  int64_t parts() const { return parts_; }  // Into which the executor may divide a task.
  Task PartsOf(int64_t index, Range parts) const;

  // The next task that has sources to stage, if `task` is the last to use its own.
  std::optional<Task> NextToStage(const Task& task) const;

  const Bundles& bundles(int64_t phase) const { return bundles_[phase]; }
  int64_t most_bundles() const { return most_bundles_; }
  // So many successive tasks have the same sources.
  int64_t target_blocks() const { return CeilDiv(chunks_, task_chunks_); }
  // Whether a task has all phases rather than one.
  bool interleaves() const { return task_phases_ > 1; }
  // Whether a task's sources are all in scratch when it ends.
  bool StagesOnce() const { return !interleaves() && blocking_.sources >= channels_.sources; }

  // Of the largest task, in each of its groups.
  int64_t task_pixels() const { return task_pixels_; }
  int64_t task_targets() const {
    return std::min(task_chunks_ * blocking_.targets, channels_.targets);
  }

 private:
  int64_t turns() const { return static_cast<int64_t>(phases_.size()) / task_phases_; }
  Task TaskAt(int64_t index) const;
  bool IsBusy(const Task& task) const;
  int64_t BusyTasks() const;
  void Bundle(int64_t pixels);
  double EstimateTime() const;

  Problem problem_;
  Pass pass_;
  const std::vector<Phase>& phases_;
  CorrelationBlocking blocking_;
  Channels channels_;
  int threads_;
  int64_t group_blocks_;
  int64_t chunks_;

  int64_t task_phases_;
  int64_t task_chunks_;
  int64_t parts_ = 1;
  int64_t pixels_ = 0;            // As asked of each bundle.
  std::vector<Bundles> bundles_;  // For each phase.
  int64_t most_bundles_ = 0;
  int64_t task_pixels_ = 0;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_CORRELATION_CUT_H_
