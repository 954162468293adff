// What a method supplies for the forward pass and the input gradient: how it wants the work cut,
// how it packs the filter, and how it computes a task. See correlation_plan.h for who calls it.
#ifndef TFOPS_CC_CONV_CPU_DRIVER_CORRELATOR_H_
#define TFOPS_CC_CONV_CPU_DRIVER_CORRELATOR_H_

#include <cstddef>
#include <cstdint>

#include "cc/base/function_ref.h"
#include "cc/conv/cpu/driver/block.h"
#include "cc/conv/cpu/driver/filter_reader.h"

namespace tfops::conv {

template <typename T>
struct CorrelationTask {
  const Bundles& bundles;
  Block block;
  BoxPatches<T> boxes;
  // The last task with this scratch had the same sources. It is as that task left it, and so are
  // the staged sources, which a method must not change.
  bool repeats;
  bool sparse;           // See CorrelationBlocking::sparse_below. All tasks of a run agree.
  Epilogue<T> epilogue;  // From the block's first target channel on.
  // A piece of the packed filter, for the block's groups. It may last only until the next call.
  FunctionRef<const T*(Range targets, int64_t slice)> filter;
  const FilterReader<T>* unpacked;  // Null unless each call of `filter` has to pack its piece.
  Lookahead& lookahead;
  std::byte* scratch;
};

struct CorrelationBlocking {
  Point granule = {1, 1, 1};
  int64_t pixels;        // In a bundle.
  int64_t least_pixels;  // To fill more threads than this allows, the driver splits channels.
  // Each bundle fetches a kept filter anew, which costs about as much as this many more pixels.
  int64_t filter_pixels = 8;
  int64_t groups;          // In a block.
  int64_t targets;         // In a chunk.
  int64_t chunk_unit = 1;  // With a kept filter, a task is best a multiple of so many chunks.
  // Source channels that are staged at once. If that is not all of them, the block has one group,
  // and a task is several calls of Correlate, each adding to the targets of the last.
  int64_t sources = kMaxElements;
  // A larger packed filter is not shared: each task packs its pieces just before it uses them.
  int64_t most_shared_bytes = 24 * kMiB;
  Staging staging = Staging::kPadded;
  bool paired_sources = false;  // Sources, and their channels, are as in WithPairedSources.
  bool looks_ahead = false;     // The driver queues what comes next for the products to prefetch.
  // Tasks are told if the share of nonzero values among the sources is below this.
  double sparse_below = 0;
};

// How tasks are cut may follow threads and caches, so the order of a sum must not depend on it.
template <typename T>
class Correlator {
 public:
  virtual ~Correlator() = default;

  virtual CorrelationBlocking blocking() const = 0;

  // A piece of the packed filter is a block of groups by a chunk of targets by a slice of the sum.
  virtual int64_t Slices(const Phase& phase) const = 0;
  virtual int64_t PieceElements(const Phase& phase) const = 0;
  virtual void Pack(const FilterReader<T>& filter, const Phase& phase, Range groups, Range targets,
                    int64_t slice, T* piece) const = 0;

  virtual int64_t ScratchBytes(const Bundles& bundles) const = 0;
  virtual void Correlate(const CorrelationTask<T>& task) const = 0;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_CORRELATOR_H_
