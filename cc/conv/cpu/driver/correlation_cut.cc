#include "cc/conv/cpu/driver/correlation_cut.h"

#include <cmath>
#include <functional>
#include <utility>

#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/plan.h"

namespace tfops::conv {
namespace {

// The phases of a strided input gradient take turns along a row. Channels-first, one phase alone
// would write lone elements, so a task then computes all phases of its boxes and writes whole rows.
bool ShouldInterleave(const Problem& problem, const std::vector<Phase>& phases) {
  constexpr size_t kMostInterleaved = 64;  // The staged targets grow with their number.
  const auto is_undilated = [](const Phase& phase) {
    return Volume(phase.Each(&AxisPhase::lattices)) == 1;
  };
  return problem.layout == Layout::kChannelsFirst && problem.input_channels() > 1 &&
         phases.size() > 1 && phases.size() <= kMostInterleaved &&
         std::all_of(phases.begin(), phases.end(), is_undilated);
}

}  // namespace

CorrelationCut::CorrelationCut(const Problem& problem, Pass pass, const std::vector<Phase>& phases,
                               bool may_interleave, const CorrelationBlocking& blocking,
                               const Channels& channels, int threads)
    : problem_(problem),
      pass_(pass),
      phases_(phases),
      blocking_(blocking),
      channels_(channels),
      threads_(threads),
      group_blocks_(CeilDiv(channels.groups, blocking.groups)),
      chunks_(CeilDiv(channels.targets, blocking.targets)),
      task_phases_(may_interleave && ShouldInterleave(problem, phases)
                       ? static_cast<int64_t>(phases.size())
                       : 1),
      task_chunks_(chunks_) {
  Bundle(std::max(blocking.pixels / task_phases_, blocking.least_pixels));
}

bool CorrelationCut::HalveTargets() {
  if (task_chunks_ <= 1) return false;
  task_chunks_ = CeilDiv(task_chunks_, 2);
  return true;
}

bool CorrelationCut::HalvePixels() {
  if (pixels_ <= 1) return false;
  Bundle(pixels_ / 2);
  return true;
}

void CorrelationCut::Bundle(int64_t pixels) {
  pixels_ = pixels;
  bundles_.clear();
  most_bundles_ = task_pixels_ = 0;
  for (const Phase& phase : phases_) {
    const Bundles& bundles =
        bundles_.emplace_back(interleaves() && !bundles_.empty()
                                  ? bundles_[0].Through(phase)
                                  : Bundles(phase, problem_.batch, pixels, blocking_.granule));
    task_pixels_ = std::max(task_pixels_, bundles.target_pixels() * task_phases_);
    most_bundles_ = std::max(most_bundles_, bundles.count());
  }
}

bool CorrelationCut::IsBusy(const Task& task) const {
  return interleaves() || phases_[task.phases.begin].HasTaps();
}

int64_t CorrelationCut::BusyTasks() const {
  if (interleaves()) return tasks();
  return tasks() / turns() *
         std::count_if(phases_.begin(), phases_.end(), std::mem_fn(&Phase::HasTaps));
}

// A thread that has to be woken starts late, so there are many tasks for the others to take over.
// Cutting pixels costs little, but each cut of the channels stages the sources once more.
void CorrelationCut::CutFinely() {
  while (!FillsThreads(tasks(), threads_, 12) && pixels_ > blocking_.least_pixels) {
    Bundle(std::max(pixels_ * 3 / 4, blocking_.least_pixels));
  }
  while (!FillsThreads(BusyTasks(), threads_, 2) && task_chunks_ > 1) {
    task_chunks_ = EvenPart(chunks_, task_chunks_ - 1);
  }
  // The last tasks can be divided further, if that stages no more.
  if (StagesOnce()) parts_ = task_chunks_;
}

// Threads that are awake start together, so this looks for the cut with which they finish first.
// The estimate covers the last tasks, so those are not divided. It leaves out packing the filter.
void CorrelationCut::CutEvenly() {
  const int64_t most_pixels = pixels_;
  const int64_t most_chunks = task_chunks_;
  const int64_t unit = blocking_.chunk_unit;
  double least_time = INFINITY;
  std::pair best(most_pixels, most_chunks);
  // Fewer would leave a product too few rows.
  const int64_t least_pixels = std::max<int64_t>(16, 8 * Volume(blocking_.granule));
  for (int64_t pixels = most_pixels; pixels >= least_pixels; pixels = pixels * 7 / 8) {
    Bundle(pixels);
    for (int64_t units = CeilDiv(most_chunks, unit); units > 0; units = units * 7 / 8) {
      units = EvenPart(CeilDiv(chunks_, unit), units);
      task_chunks_ = std::min(units * unit, most_chunks);
      if (const double time = EstimateTime(); time < least_time) {
        least_time = time;
        best = {pixels, task_chunks_};
      }
    }
  }
  task_chunks_ = best.second;
  Bundle(best.first);
}

// In the time that one channel of one pixel takes.
double CorrelationCut::EstimateTime() const {
  // A few tasks take as long as the largest. Among many, the smaller ones make up for that.
  const double pixels = tasks() < 4 * int64_t{threads_}
                            ? Times(task_pixels_)
                            : Targets(problem_, pass_) / Times(most_bundles_);
  // Each bundle fetches the filter anew.
  const double rows = pixels + Times(blocking_.filter_pixels);
  // Setting a task up takes about as long as so many multiply-adds.
  const double setup = 50000 / Times(blocking_.groups, channels_.sources, problem_.taps());
  const double task = rows * Times(task_targets() + 1) + setup;
  // Fetching sources, often from another core, takes the time of so many channels.
  const double staging = rows * 24;
  const int64_t stagings = StagesOnce() ? tasks() / target_blocks() : tasks();
  // Threads finish apart, as when one shares its core: by about a task, which now and then is one
  // that a thread has taken over and must stage for.
  const double apart = threads_ > 1 ? task + 0.3 * staging : 0;
  return task * Times(CeilDiv(tasks(), threads_)) + staging * Times(CeilDiv(stagings, threads_)) +
         apart;
}

// Phases vary fastest after channels: they read the same sources, and share the targets' pages.
CorrelationCut::Task CorrelationCut::TaskAt(int64_t index) const {
  Task task;
  task.index = index;
  task.block.targets = PartOf(channels_.targets, task_chunks_ * blocking_.targets,
                              TakeDigit(index, target_blocks()));
  task.block.sources = PartOf(channels_.sources, blocking_.sources, 0);
  task.group_block = TakeDigit(index, group_blocks_);
  task.block.groups = PartOf(channels_.groups, blocking_.groups, task.group_block);
  // Phases run in reverse: the first tends to have most taps, and only last tasks are divided.
  task.phases =
      PartOf(turns() * task_phases_, task_phases_, turns() - 1 - TakeDigit(index, turns()));
  const Bundles& bundles = bundles_[task.phases.begin];
  task.boxes = index < bundles.count() ? bundles.BoxesOf(index) : Range{};
  return task;
}

// A part is a chunk. A bundle's last task may have fewer than the others, and be left with none.
CorrelationCut::Task CorrelationCut::PartsOf(int64_t index, Range parts) const {
  Task task = TaskAt(index);
  if (parts.size() == parts_) return task;
  Range& targets = task.block.targets;
  targets = {targets.begin + parts.begin * blocking_.targets,
             std::min(targets.begin + parts.end * blocking_.targets, targets.end)};
  return task;
}

std::optional<CorrelationCut::Task> CorrelationCut::NextToStage(const Task& task) const {
  if (task.block.targets.end < channels_.targets || !IsBusy(task)) return std::nullopt;
  for (int64_t index = task.index + 1; index < tasks(); index += target_blocks()) {
    if (const Task next = TaskAt(index); IsBusy(next)) return next;
  }
  return std::nullopt;
}

}  // namespace tfops::conv
