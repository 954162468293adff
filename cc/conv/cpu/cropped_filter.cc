#include "cc/conv/cpu/cropped_filter.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cc/base/integer.h"

namespace tfops::conv {
namespace {

// Copying less takes no longer than waking a thread.
constexpr int64_t kTaskBytes = 512 * kKiB;

// The cropped filter lies at the start of the workspace, and of a packed filter.
class CroppedPlan final : public Plan {
 public:
  CroppedPlan(const Problem& problem, Pass pass, const CroppedFilter& cropped,
              std::unique_ptr<Plan> plan)
      : pass_(pass),
        whole_size_(problem.Each(&Axis::filter)),
        size_(cropped.problem.Each(&Axis::filter)),
        first_tap_(cropped.first_tap),
        tap_bytes_(problem.group_inputs * problem.output_channels() * SizeOf(problem.dtype)),
        bytes_(RoundUp(Volume(size_) * tap_bytes_, kCacheLineBytes)),
        plan_(std::move(plan)) {
    set_algorithm(plan_->algorithm());
  }

  int64_t phases() const override { return plan_->phases(); }
  int64_t packed_bytes() const override {
    return pass_ == Pass::kFilterGradient ? 0 : bytes_ + plan_->packed_bytes();
  }
  std::vector<int64_t> packing() const override {
    std::vector<int64_t> packing = plan_->packing();
    for (const Point& point : {size_, first_tap_})
      packing.insert(packing.end(), point.begin(), point.end());
    return packing;
  }
  int64_t workspace_bytes() const override { return bytes_ + plan_->workspace_bytes(); }

  void Pack(const void* filter, std::byte* packed, Executor& executor) const override {
    if (pass_ == Pass::kFilterGradient) return;
    Crop(filter, packed, executor);
    plan_->Pack(packed, packed + bytes_, executor);
  }

  void Run(const Operands& operands, std::byte* workspace, Executor& executor) const override {
    Operands cropped = operands;
    if (pass_ == Pass::kFilterGradient) {
      cropped.result = workspace;
    } else if (operands.packed_filter != nullptr) {
      cropped.second = operands.packed_filter;
      cropped.packed_filter += bytes_;
    } else {
      Crop(operands.second, workspace, executor);
      cropped.second = workspace;
    }
    plan_->Run(cropped, workspace + bytes_, executor);
    if (pass_ == Pass::kFilterGradient) Expand(workspace, operands.result, executor);
  }

 private:
  void Crop(const void* whole, std::byte* cropped, Executor& executor) const {
    ForEachTap(size_, executor, [&](int64_t index, Point tap) {
      for (int i = 0; i < kAxes; ++i) tap[i] += first_tap_[i];
      std::memcpy(cropped + index * tap_bytes_,
                  static_cast<const std::byte*>(whole) + Offset(tap, whole_size_), tap_bytes_);
    });
  }

  void Expand(const std::byte* cropped, void* whole, Executor& executor) const {
    ForEachTap(whole_size_, executor, [&](int64_t index, Point tap) {
      bool kept = true;
      for (int i = 0; i < kAxes; ++i) {
        tap[i] -= first_tap_[i];
        kept = kept && tap[i] >= 0 && tap[i] < size_[i];
      }
      std::byte* to = static_cast<std::byte*>(whole) + index * tap_bytes_;
      kept ? std::memcpy(to, cropped + Offset(tap, size_), tap_bytes_)
           : std::memset(to, 0, tap_bytes_);
    });
  }

  int64_t Offset(const Point& tap, const Point& size) const {
    return ((tap[0] * size[1] + tap[1]) * size[2] + tap[2]) * tap_bytes_;
  }

  // Calls visit(row-major index, tap) for every tap of a filter of this size.
  template <typename Visit>
  void ForEachTap(const Point& size, Executor& executor, Visit visit) const {
    const int64_t task_taps = CeilDiv(kTaskBytes, tap_bytes_);
    executor.ParallelFor(CeilDiv(Volume(size), task_taps), [&](int64_t task, int) {
      const Range taps = PartOf(Volume(size), task_taps, task);
      for (int64_t i = taps.begin; i < taps.end; ++i) {
        visit(i, {i / (size[1] * size[2]), i / size[2] % size[1], i % size[2]});
      }
    });
  }

  Pass pass_;
  Point whole_size_;
  Point size_;
  Point first_tap_;
  int64_t tap_bytes_;
  int64_t bytes_;
  std::unique_ptr<Plan> plan_;
};

}  // namespace

std::optional<CroppedFilter> CropFilter(const Problem& problem) {
  CroppedFilter cropped = {problem, {}};
  for (int i = 0; i < kAxes; ++i) {
    Axis& axis = cropped.problem.axes[i];
    // The first tap that the last output has in the image, and the last that the first output has.
    // The first moves no further than the padding goes.
    const int64_t last =
        std::min((axis.input - 1 + axis.pad_before) / axis.dilation, axis.filter - 1);
    const int64_t before = std::max<int64_t>(-axis.Source(axis.output - 1, 0), 0);
    const int64_t first =
        std::min({CeilDiv(before, axis.dilation), axis.pad_before / axis.dilation, last});
    cropped.first_tap[i] = first;
    axis.filter = last - first + 1;
    axis.pad_before -= first * axis.dilation;
  }
  // At this ratio the copy also fits into what the smaller filter leaves of the workspace limit.
  if (3 * cropped.problem.taps() > 2 * problem.taps()) return std::nullopt;
  return cropped;
}

std::unique_ptr<Plan> WithWholeFilter(const Problem& problem, Pass pass,
                                      const CroppedFilter& cropped, std::unique_ptr<Plan> plan) {
  return std::make_unique<CroppedPlan>(problem, pass, cropped, std::move(plan));
}

}  // namespace tfops::conv
