// The vocabulary that the two drivers share with the methods.
#ifndef TFOPS_CC_CONV_CPU_DRIVER_BLOCK_H_
#define TFOPS_CC_CONV_CPU_DRIVER_BLOCK_H_

#include <algorithm>
#include <cstdint>

#include "cc/base/integer.h"
#include "cc/base/span.h"
#include "cc/conv/cpu/driver/staging.h"
#include "cc/conv/problem.h"

namespace tfops::conv {

// Of the 8 MiB that a thread may use, the rest is left for what the threads share.
inline constexpr int64_t kMostScratchBytes = 6 * kMiB;
// To stay well inside that, a block of groups keeps its filter and one window to this size each.
inline constexpr int64_t kMostWindowElements = 128 * kKiB;

// A longer chain of float32 additions would come too near the error bound.
inline constexpr int64_t kMostChainTerms = 64 * kKiB;

// The channels that a pass reads and writes in each group. Only the input gradient swaps them.
struct Channels {
  Channels(const Problem& problem, Pass pass)
      : groups(problem.groups),
        sources(pass == Pass::kInputGradient ? problem.group_outputs : problem.group_inputs),
        targets(pass == Pass::kInputGradient ? problem.group_inputs : problem.group_outputs) {}

  // How many groups go in a block of about `width` channels.
  int64_t GroupsWithin(int64_t width) const {
    return EvenPart(groups, width / std::max(sources, targets));
  }

  int64_t groups;
  int64_t sources;
  int64_t targets;
};

// The problem with each two bfloat16 source channels seen as one float (see multiply_pairs).
inline Problem WithPairedSources(Problem problem, Pass pass) {
  problem.dtype = DType::kFloat32;
  (pass == Pass::kInputGradient ? problem.group_outputs : problem.group_inputs) /= 2;
  return problem;
}

// A task's channels: part of one group, or all of several, so that they are contiguous in a tensor.
struct Block {
  Range groups;
  Range sources;
  Range targets;

  Range InTensor(Range within_group, int64_t group_size) const {
    return {groups.begin * group_size + within_group.begin,
            (groups.end - 1) * group_size + within_group.end};
  }
};

// The patches of one box, from the block's first channels on. T is const in the filter gradient.
template <typename T>
struct BoxPatch {
  Patch<const T> source;
  Patch<T> target;
  Point margin = {};  // The padding that was clipped off before the source.
};

template <typename T>
using BoxPatches = Span<BoxPatch<T>>;

// Whether threads that take equal tasks finish together, and have `each` apiece: one that starts
// late or runs slowly keeps the others waiting for up to a task.
inline bool FillsThreads(int64_t tasks, int threads, int64_t each) {
  return threads == 1 || (tasks >= each * threads && tasks * 16 >= RoundUp(tasks, threads) * 15);
}

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_BLOCK_H_
