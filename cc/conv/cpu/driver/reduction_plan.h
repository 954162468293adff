// The driver of the filter gradient, for every method.
//
// A task sums one block of the filter over one *split* of the pixels, a bundle at a time; a second
// pass adds the splits in order. The bundles and splits follow from the problem alone. Only the
// blocks follow the thread count, and a Reducer's order of summation must not depend on them.
#ifndef TFOPS_CC_CONV_CPU_DRIVER_REDUCTION_PLAN_H_
#define TFOPS_CC_CONV_CPU_DRIVER_REDUCTION_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "cc/conv/cpu/driver/block.h"
#include "cc/conv/cpu/driver/staging.h"
#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// Takes finished parts of a filter gradient, in the shapes that FilterReader gives.
template <typename T>
class FilterWriter {
 public:
  FilterWriter(const Problem& problem, const Converter<T>& converter, void* filter)
      : problem_(problem), converter_(converter), filter_(filter) {}

  void Write(const T* from, int64_t pitch, int64_t tap, int64_t group, Range sources,
             Range targets) const {
    const int64_t offset = Offset(tap, group, sources.begin, targets.begin);
    converter_.Store(from, pitch, filter_,
                     {offset, sources.size(), problem_.output_channels(), targets.size(), 1});
  }

  void WriteAcrossGroups(const T* from, int64_t pitch, int64_t tap, Range groups, int64_t source,
                         Range targets) const {
    const int64_t offset = Offset(tap, groups.begin, source, targets.begin);
    converter_.Store(from, pitch, filter_,
                     {offset, targets.size(), 1, groups.size(), problem_.group_outputs});
  }

  // Where the block's first tap lies in the filter gradient, which must be float32.
  float* InPlace(const Block& block) const {
    return static_cast<float*>(filter_) +
           Offset(0, block.groups.begin, block.sources.begin, block.targets.begin);
  }

 private:
  int64_t Offset(int64_t tap, int64_t group, int64_t source, int64_t target) const {
    return (tap * problem_.group_inputs + source) * problem_.output_channels() +
           group * problem_.group_outputs + target;
  }

  const Problem& problem_;
  const Converter<T>& converter_;
  void* filter_;
};

// The most channels in a block.
struct BlockSize {
  int64_t groups;
  int64_t sources;
  int64_t targets;
};

struct ReductionTask {
  const Bundles& bundles;
  BlockSize most;
  Block block;
  std::byte* scratch;   // Keeps the sums from one call to the next.
  bool sparse = false;  // See ReductionBlocking::sparse_below. All tasks of a run agree.
  Lookahead* lookahead = nullptr;
  // Where the sums of the block's first tap belong. It is set for the last Accumulate and for
  // WriteSums, if those sums are float32. A method that stores them there has nothing left to
  // write.
  float* result = nullptr;
};

struct ReductionBlocking {
  Point granule = {1, 1, 1};
  int64_t pixels;  // In a bundle.
  // Writing a split out and adding it in costs about as much as summing 20 pixels directly.
  int64_t least_split_pixels = 1024;
  BlockSize block;
  BlockSize unit;  // To fill more threads, the driver shrinks blocks to multiples of this.
  int64_t tasks_per_thread = 2;  // Until there are this many.
  Staging staging = Staging::kPadded;
  bool looks_ahead = false;  // The driver queues the next bundle for the products to prefetch.
  // Tasks are told if the share of nonzero values in the input is below this. The driver then
  // looks ahead too.
  double sparse_below = 0;
};

template <typename T>
class Reducer {
 public:
  virtual ~Reducer() = default;

  virtual ReductionBlocking blocking() const = 0;
  virtual int64_t ScratchBytes(const Bundles& bundles, const BlockSize& most) const = 0;

  // The targets are the output gradient. Under kPadded and kDense, their pixels follow each other
  // without a break from box to box.
  virtual void Accumulate(const ReductionTask& task, const BoxPatches<const T>& boxes,
                          bool first) const = 0;
  virtual void WriteSums(const ReductionTask& task, const FilterWriter<T>& filter) const = 0;
};

// Fails if even the smallest task would pass the workspace limit.
template <typename T>
Result<std::unique_ptr<Plan>> MakeReductionPlan(const Problem& problem, const Machine& machine,
                                                std::unique_ptr<Reducer<T>> reducer);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_REDUCTION_PLAN_H_
