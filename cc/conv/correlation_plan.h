// The driver of the forward pass and the input gradient, for every fast algorithm.
//
// It cuts the phases into tasks of (batch of boxes, block of channels), stages each task's sources,
// hands them to the algorithm's Correlator, and writes the targets back. Tasks share no target.
// Their cut may follow the thread count, so a Correlator's order of summation must not follow it.
#ifndef TFOPS_CC_CONV_CORRELATION_PLAN_H_
#define TFOPS_CC_CONV_CORRELATION_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "cc/conv/block.h"
#include "cc/conv/gemm_kernel.h"
#include "cc/conv/plan.h"
#include "cc/conv/staging.h"

namespace tfops::conv {

// The filter as a pass sees it: for each tap and group, a matrix of source by target channels.
template <typename T>
class FilterReader {
 public:
  FilterReader(const Problem& problem, Pass pass, const Phase& phase, const Converter<T>& converter,
               const void* filter)
      : problem_(problem),
        phase_(phase),
        converter_(converter),
        filter_(filter),
        source_stride_(pass == Pass::kForward ? problem.output_channels() : 1),
        target_stride_(pass == Pass::kForward ? 1 : problem.output_channels()) {}

  // Rows are sources, and columns targets.
  void Read(int64_t tap, int64_t group, Range sources, Range targets, T* to, int64_t pitch) const {
    const int64_t offset = Offset(tap, group, sources.begin, targets.begin);
    converter_.Load(filter_,
                    {offset, sources.size(), source_stride_, targets.size(), target_stride_}, to,
                    pitch);
  }

  void Anticipate(int64_t tap, int64_t group, Range sources, Range targets,
                  Lookahead& lookahead) const {
    const int64_t offset = Offset(tap, group, sources.begin, targets.begin);
    converter_.Anticipate(filter_,
                          {offset, sources.size(), source_stride_, targets.size(), target_stride_},
                          lookahead);
  }

  // Rows are targets, and columns groups.
  void ReadAcrossGroups(int64_t tap, Range groups, int64_t source, Range targets, T* to,
                        int64_t pitch) const {
    const int64_t offset = Offset(tap, groups.begin, source, targets.begin);
    converter_.Load(filter_,
                    {offset, targets.size(), target_stride_, groups.size(), problem_.group_outputs},
                    to, pitch);
  }

 private:
  int64_t Offset(int64_t tap, int64_t group, int64_t source, int64_t target) const {
    return phase_.FilterTap(problem_, tap) * problem_.group_inputs * problem_.output_channels() +
           group * problem_.group_outputs + source * source_stride_ + target * target_stride_;
  }

  const Problem& problem_;
  const Phase& phase_;
  const Converter<T>& converter_;
  const void* filter_;
  int64_t source_stride_;
  int64_t target_stride_;
};

template <typename T>
struct CorrelationTask {
  const Tiling& tiling;
  Block block;
  const BoxPatches<T>& boxes;
  Finish<T> finish;  // From the block's first target channel on.
  // The packed filter for the block's groups. It may last only until the next call.
  const std::function<const T*(Range targets, int64_t slice)>& filter;
  const FilterReader<T>* unpacked;  // To prefetch from; null if the packed filter is shared.
  Lookahead& lookahead;
  std::byte* scratch;
};

template <typename T>
class Correlator {
 public:
  struct Blocking {
    Point granule = {1, 1, 1};
    int64_t pixels;        // In a batch.
    int64_t least_pixels;  // To fill more threads than this allows, the driver splits channels.
    int64_t groups;        // In a block.
    int64_t targets;       // Channels in a piece of the packed filter.
    // A larger packed filter is not shared: each task packs its pieces just before it uses them.
    int64_t most_shared_bytes;
    Staging staging = Staging::kPadded;
    bool paired_sources = false;  // Sources, and their channels, are as in WithPairedSources.
    bool looks_ahead = false;     // The driver queues what comes next for the products to prefetch.
  };

  virtual ~Correlator() = default;

  virtual Algorithm algorithm() const = 0;
  virtual Blocking blocking() const = 0;

  // A piece of the packed filter is a block of groups by a chunk of targets by a slice of the sum.
  virtual int64_t Slices(const Phase& phase) const = 0;
  virtual int64_t PieceElements(const Phase& phase) const = 0;
  virtual void Pack(const FilterReader<T>& filter, const Phase& phase, Range groups, Range targets,
                    int64_t slice, T* piece) const = 0;

  virtual int64_t ScratchBytes(const Tiling& tiling) const = 0;
  virtual void Correlate(const CorrelationTask<T>& task) const = 0;
};

// Fails if even the smallest task would pass the workspace limit.
template <typename T>
Result<std::unique_ptr<Plan>> MakeCorrelationPlan(const Problem& problem, Pass pass,
                                                  const Machine& machine,
                                                  std::unique_ptr<Correlator<T>> correlator);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CORRELATION_PLAN_H_
