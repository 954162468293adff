#include "cc/pointwise/evaluate.h"

#include <algorithm>
#include <numeric>

#include "cc/base/integer.h"
#include "cc/base/workspace.h"
#include "cc/pointwise/blocks.h"
#include "cc/pointwise/program.h"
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

// Places are not const, but no instruction writes to that of an input.
std::byte* At(const void* data, DType dtype, int64_t index) {
  return static_cast<std::byte*>(const_cast<void*>(data)) + index * SizeOf(dtype);
}

DType StoredType(const Problem& problem) {
  return problem.steps[problem.stored->value - problem.inputs.size()].dtype;
}

template <typename Total>
void WriteSums(const Output& sum, int64_t count, Total total) {
  VisitDType(sum.dtype, [&](auto zero) {
    using T = decltype(zero);
    for (int64_t i = 0; i < count; ++i)
      static_cast<T*>(sum.data)[i] = static_cast<T>(static_cast<Accumulator<T>>(total(i)));
  });
}

class Evaluator {
 public:
  Evaluator(const Problem& problem, simd::Isa isa)
      : problem_(problem),
        kernels_(simd::KernelsFor<Kernels>(isa)),
        convert_(simd::KernelsFor<simd::ConvertKernels>(isa)),
        blocks_(problem.shape, TensorsOf(problem)),
        program_(Compile(problem)),
        inputs_(static_cast<int>(problem.inputs.size())),
        values_(inputs_ + static_cast<int>(problem.steps.size())),
        steps_(Places(problem)),
        pitch_(RoundUp(blocks_.most_points(), kLineFloats)),
        totals_pitch_(RoundUp(Elements(problem.sum_shape), kCacheLineBytes / kSizeOf<double>)) {
    places_ = scratch_.Reserve<void*>(Places(problem));
    links_ = scratch_.Reserve<Link>(
        static_cast<int64_t>(std::max(program_.setup.size(), program_.body.size())));
    offsets_ = scratch_.Reserve<int64_t>(inputs_ + 1);
    fetched_ = scratch_.Reserve<int64_t>(inputs_);
    buffers_ = scratch_.Reserve<std::byte>(values_ * pitch_ * SizeOf(problem.arithmetic()));
    partial_sums_ = scratch_.Reserve<double>(sums() * pitch_);
    together_ = blocks_.Repeats(inputs_);
    for (int i = 0; i < inputs_; ++i) {
      const Input& input = problem.inputs[i];
      if (Elements(input.shape) == Elements(problem.shape)) {
        AddStream(TensorPlace(problem, i), input.data, input.dtype);
      } else {
        broadcast_.push_back(i);
        together_ &= blocks_.Repeats(i);
      }
    }
    if (problem.stored) AddStream(StoredPlace(problem), problem.stored->data, StoredType(problem));
  }

  int64_t blocks() const { return blocks_.count(); }
  int64_t blocks_per_part() const { return blocks_.BlocksPerPart(inputs_); }
  int64_t scratch_bytes() const { return scratch_.bytes(); }
  int64_t totals_pitch() const { return totals_pitch_; }
  int sums() const { return static_cast<int>(problem_.sums.size()); }

  // Adds to `totals`, which has a row for each sum. Blocks that belong to the same totals are first
  // added up point by point, and then folded.
  void Run(Range blocks, double* totals, std::byte* scratch) const {
    void** places = places_.In(scratch);
    double* partial_sums = partial_sums_.In(scratch);
    for (int i = 0; i < values_; ++i) places[i] = Buffer(i, scratch);
    for (int i = 0; i < sums(); ++i) places[SumPlace(problem_, i)] = partial_sums + i * pitch_;
    std::fill_n(partial_sums, sums() * pitch_, 0.0);

    int64_t last_points = 0;
    Range pending;  // The offset of the partial sums in the totals, and their count from there.
    const auto run = [&](Range points, int64_t count, const int64_t* offsets) {
      if (offsets[inputs_] != pending.begin) {
        Fold(partial_sums, pending, totals);
        pending = {offsets[inputs_], offsets[inputs_]};
      }
      pending.end = std::max(pending.end, pending.begin + points.size());
      if (Fetch(offsets, points.size(), points.size() > last_points, scratch))
        Execute(program_.setup, 1, points.size(), scratch);
      last_points = points.size();
      for (const auto& [place, tensor] : streams_)
        places[place] = tensor + points.begin * steps_[place];
      Execute(program_.body, count, points.size(), scratch);
    };
    blocks_.Walk(blocks, together_, offsets_.In(scratch), run);
    Fold(partial_sums, pending, totals);
  }

 private:
  // A whole tensor, which its place moves through.
  struct Stream {
    int place;
    std::byte* tensor;
  };

  void AddStream(int place, const void* tensor, DType dtype) {
    streams_.push_back({place, At(tensor, dtype, 0)});
    steps_[place] = SizeOf(dtype);
  }

  // Makes the place of each broadcast input hold the block. Returns whether one has changed.
  bool Fetch(const int64_t* offsets, int64_t points, bool grew, std::byte* scratch) const {
    bool changed = false;
    for (const int i : broadcast_) {
      int64_t& fetched = fetched_.In(scratch)[i];
      if (!grew && offsets[i] == fetched) continue;
      fetched = offsets[i];
      changed = true;
      const Input& input = problem_.inputs[i];
      const bool dense = blocks_.IsDense(i);
      if (dense && input.dtype == problem_.arithmetic()) {
        places_.In(scratch)[i] = At(input.data, input.dtype, offsets[i]);
        continue;
      }
      const auto copy = [&](int64_t point, int64_t run, int64_t count, bool repeats) {
        const std::byte* from = At(input.data, input.dtype, offsets[i] + run);
        void* to = At(Buffer(i, scratch), problem_.arithmetic(), point);
        if (!repeats)
          return convert_.widen[static_cast<int>(input.dtype)](from, count, to, count, 1, count);
        VisitDType(input.dtype, [&](auto zero) {
          using T = decltype(zero);
          Fill(static_cast<Accumulator<T>>(*reinterpret_cast<const T*>(from)), to, count);
        });
      };
      dense ? copy(0, 0, points, false) : blocks_.ForEachRun(i, points, copy);
    }
    return changed;
  }

  void Fill(float value, void* to, int64_t count) const {
    kernels_.fill(value, static_cast<float*>(to), count);
  }
  static void Fill(double value, void* to, int64_t count) {
    std::fill_n(static_cast<double*>(to), count, value);
  }

  void Execute(const std::vector<Instruction>& code, int64_t blocks, int64_t points,
               std::byte* scratch) const {
    if (code.empty()) return;
    const auto run = problem_.arithmetic() == DType::kFloat64 ? kernels_.run_float64 : kernels_.run;
    run({code.data(), static_cast<int64_t>(code.size()), places_.In(scratch), steps_.data(),
         links_.In(scratch)},
        blocks, points);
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
          kernels_.add(terms + point, total, count);
        }
      };
      blocks_.ForEachRun(inputs_, pending.size(), add);
      std::fill_n(terms, pending.size(), 0.0);
    }
  }

  std::byte* Buffer(int value, std::byte* scratch) const {
    return At(buffers_.In(scratch), problem_.arithmetic(), value * pitch_);
  }

  const Problem& problem_;
  const Kernels& kernels_;
  const simd::ConvertKernels& convert_;
  Blocks blocks_;
  Program program_;
  int inputs_;
  int values_;
  std::vector<int> broadcast_;  // Those of the inputs that are not whole.
  std::vector<Stream> streams_;
  std::vector<int64_t> steps_;  // As in Code.
  bool together_;               // Whether nothing but the streams changes along the cut axis.
  int64_t pitch_;
  int64_t totals_pitch_;
  WorkspaceLayout scratch_;
  Slot<void*> places_;
  Slot<Link> links_;
  Slot<int64_t> offsets_;
  Slot<int64_t> fetched_;  // For each input, the offset of the block that its place holds.
  Slot<std::byte> buffers_;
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
    for (const Output& sum : problem.sums)
      WriteSums(sum, results, [&](int64_t) { return 0 / divisor; });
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
  for (int64_t task = 1; task < copies; ++task)
    simd::KernelsFor<Kernels>(isa).add(totals + task * task_totals, totals, task_totals);
  for (const Output& sum : problem.sums) {
    WriteSums(sum, results, [&](int64_t i) { return totals[i] / divisor; });
    totals += evaluator.totals_pitch();
  }
  return {};
}

}  // namespace tfops::pointwise
