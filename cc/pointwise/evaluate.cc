#include "cc/pointwise/evaluate.h"

#include <algorithm>
#include <numeric>

#include "cc/base/integer.h"
#include "cc/base/workspace.h"
#include "cc/pointwise/blocks.h"
#include "cc/simd/memory.h"

namespace tfops::pointwise {
namespace {

constexpr int64_t kTaskPoints = 32 * kKiB;  // Less does not pay for waking a thread.
constexpr int64_t kMostTasks = 64;
// Each task of a reduction has totals of its own, which cost little if it adds this many to each.
constexpr int64_t kTaskTerms = 32;

int64_t Elements(const Shape& shape) { return ElementsIn(shape, 0, shape.size()); }

// The inputs, and then the result.
std::vector<const Shape*> TensorsOf(const Problem& problem) {
  std::vector<const Shape*> tensors;
  tensors.reserve(problem.inputs.size() + 1);
  for (const Input& input : problem.inputs) tensors.push_back(&input.shape);
  tensors.push_back(&problem.result_shape);
  return tensors;
}

// Where one value of the current block is.
struct Value {
  const float* data = nullptr;
  int64_t offset = -1;   // In its tensor, if it is an input.
  bool changed = false;  // Since the block before.
  bool dense = false;
};

class Evaluator {
 public:
  Evaluator(const Problem& problem, simd::Isa isa)
      : problem_(problem),
        kernels_(simd::KernelsFor<Kernels>(isa)),
        blocks_(problem.shape, TensorsOf(problem)),
        inputs_(problem.inputs.size()),
        pitch_(RoundUp(blocks_.most_points(), kCacheLineBytes / kSizeOf<float>)) {
    const auto values = static_cast<int64_t>(inputs_ + problem.steps.size());
    values_ = scratch_.Reserve<Value>(values);
    buffers_ = scratch_.Reserve<float>(values * pitch_);
    sums_ = scratch_.Reserve<double>(pitch_);
  }

  int64_t blocks() const { return blocks_.count(); }
  int64_t scratch_bytes() const { return scratch_.bytes(); }

  void Map(Range blocks, float* result, std::byte* scratch) const {
    Start(scratch);
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      Compute(block, blocks.begin, result + blocks_.Offset(inputs_, block), scratch);
    }
  }

  // Blocks that belong to the same totals are first summed point by point.
  void Reduce(Range blocks, double* totals, std::byte* scratch) const {
    Start(scratch);
    double* sums = sums_.In(scratch);
    for (int64_t block = blocks.begin; block < blocks.end;) {
      const int64_t offset = blocks_.Offset(inputs_, block);
      int64_t most_points = 0;
      std::fill_n(sums, pitch_, 0.0);
      for (; block < blocks.end && blocks_.Offset(inputs_, block) == offset; ++block) {
        const int64_t points = blocks_.points(block);
        kernels_.accumulate(Compute(block, blocks.begin, nullptr, scratch), sums, points);
        most_points = std::max(most_points, points);
      }
      const auto fold = [&](int64_t point, int64_t run, int64_t count, bool repeats) {
        double* total = totals + offset + run;
        if (repeats) {
          *total += std::reduce(sums + point, sums + point + count);
        } else {
          std::transform(total, total + count, sums + point, total, std::plus<>());
        }
      };
      blocks_.ForEachRun(inputs_, most_points, fold);
    }
  }

 private:
  void Start(std::byte* scratch) const {
    for (size_t i = 0; i < inputs_; ++i) {
      values_.In(scratch)[i] = {nullptr, -1, false, blocks_.IsDense(i)};
    }
  }

  // Returns the block's last value, which goes to `result` if there is one. It skips whatever is
  // the same as in the block before, such as all arithmetic on a normalization's statistics.
  const float* Compute(int64_t block, int64_t first_block, float* result,
                       std::byte* scratch) const {
    Value* values = values_.In(scratch);
    const int64_t points = blocks_.points(block);
    const bool grew = block == first_block || points > blocks_.points(block - 1);
    for (size_t i = 0; i < inputs_; ++i) {
      const int64_t offset = blocks_.Offset(i, block);
      Value& value = values[i];
      value.changed = grew || offset != value.offset;
      value.offset = offset;
      if (!value.changed) continue;
      value.data = problem_.inputs[i].data + offset;
      if (!value.dense) value.data = Expand(i, value.data, points, Buffer(i, scratch));
    }
    size_t index = inputs_;
    for (const auto& [op, first, second] : problem_.steps) {
      const bool stored = result != nullptr && index + 1 == inputs_ + problem_.steps.size();
      float* to = stored ? result : Buffer(index, scratch);
      const bool changed = stored || values[first].changed || values[second].changed;
      if (changed) kernels_.apply(op, values[first].data, values[second].data, to, points);
      values[index++] = {to, 0, changed};
    }
    return values[index - 1].data;
  }

  const float* Expand(size_t input, const float* from, int64_t points, float* to) const {
    blocks_.ForEachRun(input, points, [&](int64_t point, int64_t run, int64_t count, bool repeats) {
      if (repeats) return kernels_.fill(from[run], to + point, count);
      std::copy_n(from + run, count, to + point);
    });
    return to;
  }

  float* Buffer(size_t value, std::byte* scratch) const {
    return buffers_.In(scratch) + static_cast<int64_t>(value) * pitch_;
  }

  const Problem& problem_;
  const Kernels& kernels_;
  Blocks blocks_;
  size_t inputs_;
  int64_t pitch_;
  WorkspaceLayout scratch_;
  Slot<Value> values_;
  Slot<float> buffers_;
  Slot<double> sums_;
};

}  // namespace

Status Evaluate(const Problem& problem, float* result, simd::Isa isa, Host& host) {
  const int64_t points = Elements(problem.shape);
  const int64_t results = Elements(problem.result_shape);
  if (results == 0) return {};
  const int64_t terms = points / results;
  const double divisor = problem.reduction == Reduction::kMean ? static_cast<double>(terms) : 1;
  if (points == 0) {
    std::fill_n(result, results, static_cast<float>(0 / divisor));  // The mean of nothing is NaN.
    return {};
  }

  const Evaluator evaluator(problem, isa);
  const bool reduces = problem.reduction != Reduction::kNone;
  const int64_t most_tasks = std::min({kMostTasks, points / kTaskPoints, evaluator.blocks(),
                                       reduces ? terms / kTaskTerms : kMostTasks});
  const int64_t tasks = std::max<int64_t>(most_tasks, 1);
  const int64_t pitch = reduces ? RoundUp(results, kCacheLineBytes / kSizeOf<double>) : 0;
  WorkspaceLayout layout;
  const auto all_totals = layout.Reserve<double>(tasks * pitch);
  const auto all_scratch = layout.Reserve<std::byte>(std::min<int64_t>(tasks, host.threads()) *
                                                     evaluator.scratch_bytes());
  const Result<std::byte*> workspace = host.Workspace(layout.bytes());
  TFOPS_RETURN_IF_ERROR(workspace.status());

  double* totals = all_totals.In(*workspace);
  simd::PreferHugePages(result, results * kSizeOf<float>);
  host.ParallelFor(tasks, [&](int64_t task, int worker) {
    const Range blocks = {task * evaluator.blocks() / tasks,
                          (task + 1) * evaluator.blocks() / tasks};
    std::byte* scratch = all_scratch.In(*workspace) + worker * evaluator.scratch_bytes();
    if (!reduces) return evaluator.Map(blocks, result, scratch);
    std::fill_n(totals + task * pitch, results, 0.0);
    evaluator.Reduce(blocks, totals + task * pitch, scratch);
  });
  if (!reduces) return {};
  for (int64_t task = 1; task < tasks; ++task) {
    std::transform(totals, totals + results, totals + task * pitch, totals, std::plus<>());
  }
  for (int64_t i = 0; i < results; ++i) result[i] = static_cast<float>(totals[i] / divisor);
  return {};
}

}  // namespace tfops::pointwise
