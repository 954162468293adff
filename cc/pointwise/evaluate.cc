#include "cc/pointwise/evaluate.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "cc/base/integer.h"
#include "cc/base/workspace.h"
#include "cc/pointwise/blocks.h"
#include "cc/simd/convert_kernel.h"
#include "cc/simd/memory.h"

namespace tfops::pointwise {
namespace {

constexpr int64_t kTaskPoints = 32 * kKiB;  // Less does not pay for waking a thread.
constexpr int64_t kMostTasks = 64;
// Tasks that add to the same results each have totals of their own, which cost little if each task
// adds this many terms to each.
constexpr int64_t kTaskTerms = 32;

// The inputs, and then the sums, which are a scalar if there are none.
std::vector<const Shape*> TensorsOf(const Problem& problem) {
  static const Shape kScalar;
  std::vector<const Shape*> tensors;
  tensors.reserve(problem.inputs.size() + 1);
  for (const Input& input : problem.inputs) tensors.push_back(&input.shape);
  tensors.push_back(problem.sums.empty() ? &kScalar : &problem.sum_shape);
  return tensors;
}

const std::byte* At(const void* data, DType dtype, int64_t index) {
  return static_cast<const std::byte*>(data) + index * SizeOf(dtype);
}

DType StoredType(const Problem& problem) {
  return problem.steps[problem.stored->value - problem.inputs.size()].dtype;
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
        convert_(simd::KernelsFor<simd::ConvertKernels>(isa)),
        blocks_(problem.shape, TensorsOf(problem)),
        inputs_(problem.inputs.size()),
        pitch_(RoundUp(blocks_.most_points(), kCacheLineBytes / kSizeOf<float>)),
        totals_pitch_(RoundUp(Elements(problem.sum_shape), kCacheLineBytes / kSizeOf<double>)) {
    const auto values = static_cast<int64_t>(inputs_ + problem.steps.size());
    values_ = scratch_.Reserve<Value>(values);
    offsets_ = scratch_.Reserve<int64_t>(static_cast<int64_t>(inputs_) + 1);
    buffers_ = scratch_.Reserve<float>(values * pitch_);
    halves_ = scratch_.Reserve<uint16_t>(pitch_);
    partial_sums_ = scratch_.Reserve<double>(sums() * pitch_);
    for (const Input& input : problem.inputs) {
      if (Elements(input.shape) == Elements(problem.shape))
        streams_.emplace_back(input.data, input.dtype);
    }
    if (problem.stored) streams_.emplace_back(problem.stored->data, StoredType(problem));
  }

  int64_t blocks() const { return blocks_.count(); }
  int64_t blocks_per_part() const { return blocks_.BlocksPerPart(inputs_); }
  int64_t scratch_bytes() const { return scratch_.bytes(); }
  int64_t totals_pitch() const { return totals_pitch_; }
  int64_t sums() const { return static_cast<int64_t>(problem_.sums.size()); }

  // Adds to `totals`, which has a row for each sum. Blocks that belong to the same totals are first
  // added up point by point, and then folded.
  void Run(Range blocks, double* totals, std::byte* scratch) const {
    Value* values = values_.In(scratch);
    double* partial_sums = partial_sums_.In(scratch);
    for (size_t i = 0; i < inputs_; ++i) values[i] = {nullptr, -1, false, blocks_.IsDense(i)};
    std::fill_n(partial_sums, sums() * pitch_, 0.0);

    int64_t last_points = 0;
    Range pending;  // The offset of the partial sums in the totals, and their count from there.
    blocks_.Walk(blocks, offsets_.In(scratch), [&](Range points, const int64_t* offsets) {
      Fetch(offsets, points.size(), points.size() > last_points, scratch);
      size_t turn = 0;
      Compute(points, turn, scratch);
      last_points = points.size();
      if (offsets[inputs_] != pending.begin) {
        Fold(partial_sums, pending, totals);
        pending = {offsets[inputs_], offsets[inputs_]};
      }
      pending.end = std::max(pending.end, pending.begin + points.size());
      for (int64_t i = 0; i < sums(); ++i) {
        kernels_.accumulate(values[problem_.sums[i].value].data, partial_sums + i * pitch_,
                            points.size(), Ahead(points, turn));
      }
    });
    Fold(partial_sums, pending, totals);
  }

 private:
  void Fetch(const int64_t* offsets, int64_t points, bool grew, std::byte* scratch) const {
    for (size_t i = 0; i < inputs_; ++i) {
      Value& value = values_.In(scratch)[i];
      value.changed = grew || offsets[i] != value.offset;
      value.offset = offsets[i];
      if (!value.changed) continue;
      const Input& input = problem_.inputs[i];
      if (value.dense && input.dtype == DType::kFloat32) {
        value.data = static_cast<const float*>(input.data) + offsets[i];
        continue;
      }
      float* to = Buffer(i, scratch);
      const auto copy = [&](int64_t point, int64_t run, int64_t count, bool repeats) {
        const std::byte* from = At(input.data, input.dtype, offsets[i] + run);
        if (!repeats) return Widen(input.dtype, from, to + point, count);
        const float element = VisitDType(input.dtype, [&](auto zero) {
          return static_cast<float>(*reinterpret_cast<const decltype(zero)*>(from));
        });
        kernels_.fill(element, to + point, count);
      };
      value.dense ? copy(0, 0, points, false) : blocks_.ForEachRun(i, points, copy);
      value.data = to;
    }
  }

  // It skips whatever is the same as in the block before, such as all arithmetic on a
  // normalization's statistics.
  void Compute(Range points, size_t& turn, std::byte* scratch) const {
    Value* values = values_.In(scratch);
    int index = static_cast<int>(inputs_);
    const int64_t count = points.size();
    for (const auto& [op, first, second, dtype] : problem_.steps) {
      const bool stored = problem_.stored && problem_.stored->value == index;
      void* home = halves_.In(scratch);
      if (stored)
        home = static_cast<std::byte*>(problem_.stored->data) + points.begin * SizeOf(dtype);
      const bool rounds = dtype != DType::kFloat32;
      float* to = stored && !rounds ? static_cast<float*>(home) : Buffer(index, scratch);
      const bool changed = stored || values[first].changed || values[second].changed;
      values[index++] = {to, 0, changed};
      if (!changed) continue;
      kernels_.apply(op, values[first].data, values[second].data, to, count, Ahead(points, turn));
      if (!rounds) continue;
      convert_.narrow[static_cast<int>(dtype)](to, count, home, count, 1, count);
      Widen(dtype, home, to, count);
    }
  }

  void Widen(DType dtype, const void* from, float* to, int64_t count) const {
    convert_.widen[static_cast<int>(dtype)](from, count, to, count, 1, count);
  }

  // Each kernel that works on a block fetches the next block of another whole tensor.
  const float* Ahead(Range points, size_t& turn) const {
    if (turn == streams_.size()) return static_cast<const float*>(problem_.inputs[0].data);
    const auto [data, dtype] = streams_[turn++];
    return reinterpret_cast<const float*>(At(data, dtype, points.end));
  }

  // Moves the partial sums into the totals.
  void Fold(double* partial_sums, Range pending, double* totals) const {
    if (pending.size() == 0) return;
    for (int64_t i = 0; i < sums(); ++i) {
      double* terms = partial_sums + i * pitch_;
      const auto add = [&](int64_t point, int64_t run, int64_t count, bool repeats) {
        double* total = totals + i * totals_pitch_ + pending.begin + run;
        if (repeats) {
          *total += std::reduce(terms + point, terms + point + count);
        } else {
          std::transform(total, total + count, terms + point, total, std::plus<>());
        }
      };
      blocks_.ForEachRun(inputs_, pending.size(), add);
      std::fill_n(terms, pending.size(), 0.0);
    }
  }

  float* Buffer(size_t value, std::byte* scratch) const {
    return buffers_.In(scratch) + static_cast<int64_t>(value) * pitch_;
  }

  const Problem& problem_;
  const Kernels& kernels_;
  const simd::ConvertKernels& convert_;
  Blocks blocks_;
  std::vector<std::pair<const void*, DType>> streams_;  // The tensors of the whole shape.
  size_t inputs_;
  int64_t pitch_;
  int64_t totals_pitch_;
  WorkspaceLayout scratch_;
  Slot<Value> values_;
  Slot<int64_t> offsets_;
  Slot<float> buffers_;
  Slot<uint16_t> halves_;
  Slot<double> partial_sums_;
};

}  // namespace

Status Evaluate(const Problem& problem, simd::Isa isa, Host& host) {
  const int64_t points = Elements(problem.shape);
  const int64_t results = problem.sums.empty() ? 1 : Elements(problem.sum_shape);
  if (results == 0) return {};
  const int64_t terms = points / results;
  const double divisor = problem.means ? static_cast<double>(terms) : 1;
  if (points == 0) {  // The mean of nothing is NaN.
    for (const Output& sum : problem.sums) {
      std::fill_n(static_cast<float*>(sum.data), results, static_cast<float>(0 / divisor));
    }
    return {};
  }

  const Evaluator evaluator(problem, isa);
  // Where sums leave the first axis, such as an image's own, tasks can share out the results.
  const bool apart =
      evaluator.blocks_per_part() < evaluator.blocks() && terms < kMostTasks * kTaskTerms;
  const int64_t unit = apart ? evaluator.blocks_per_part() : 1;
  const int64_t units = evaluator.blocks() / unit;
  const int64_t tasks = std::max<int64_t>(
      std::min({kMostTasks, points / kTaskPoints, units, apart ? units : terms / kTaskTerms}), 1);
  const int64_t copies = apart ? 1 : tasks;
  const int64_t task_totals = evaluator.sums() * evaluator.totals_pitch();
  WorkspaceLayout layout;
  const auto all_totals = layout.Reserve<double>(copies * task_totals);
  const auto all_scratch = layout.Reserve<std::byte>(std::min<int64_t>(tasks, host.threads()) *
                                                     evaluator.scratch_bytes());
  const Result<std::byte*> workspace = host.Workspace(layout.bytes());
  TFOPS_RETURN_IF_ERROR(workspace.status());

  double* totals = all_totals.In(*workspace);
  if (problem.stored)
    simd::PreferHugePages(problem.stored->data, points * SizeOf(StoredType(problem)));
  if (apart) std::fill_n(totals, task_totals, 0.0);
  host.ParallelFor(tasks, [&](int64_t task, int worker) {
    double* own = apart ? totals : totals + task * task_totals;
    if (!apart) std::fill_n(own, task_totals, 0.0);
    evaluator.Run({task * units / tasks * unit, (task + 1) * units / tasks * unit}, own,
                  all_scratch.In(*workspace) + worker * evaluator.scratch_bytes());
  });
  for (int64_t task = 1; task < copies; ++task) {
    std::transform(totals, totals + task_totals, totals + task * task_totals, totals,
                   std::plus<>());
  }
  for (const Output& sum : problem.sums) {
    auto* data = static_cast<float*>(sum.data);
    for (int64_t i = 0; i < results; ++i) data[i] = static_cast<float>(totals[i] / divisor);
    totals += evaluator.totals_pitch();
  }
  return {};
}

}  // namespace tfops::pointwise
