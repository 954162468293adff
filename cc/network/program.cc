#include "cc/network/program.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "cc/conv/cpu/driver/block.h"
#include "cc/conv/cpu/winograd/designed_filter.h"
#include "cc/network/fuse.h"
#include "cc/network/shrink.h"

namespace tfops::network {
namespace {

using conv::Algorithm;

Result<std::unique_ptr<conv::Plan>> PlanFor(const step::Convolve& convolve, const float* filter,
                                            const conv::Machine& machine) {
  const auto plan = [&](Algorithm algorithm) {
    return MakePlan(convolve.problem, conv::Pass::kForward, algorithm, machine);
  };
  if (convolve.algorithm != Algorithm::kAuto) {
    if (auto named = plan(convolve.algorithm); named.ok() || convolve.insists) return named;
  }
  auto best = plan(Algorithm::kAuto);
  if (!NeedsDirectSum((*best)->algorithm(), convolve.problem, filter)) return best;
  return plan(Algorithm::kDirect);
}

}  // namespace

int64_t Program::FilterBudget(int64_t weight_bytes) { return std::max(5 * weight_bytes, 4 * kMiB); }

Result<std::shared_ptr<const Program>> Program::Make(Steps steps, int64_t weight_bytes,
                                                     FilterStore& filters, simd::Isa isa,
                                                     Executor& executor) {
  const std::shared_ptr<Program> program(new Program);
  program->isa_ = isa;
  for (const int output : steps.outputs)
    program->output_shapes_.push_back(steps.values[output].shape);
  if (steps.KeepsImagesApart()) program->batch_ = steps.values[0].shape[0];
  Fuse(steps);
  ShrinkBeforeConvolving(steps);
  program->steps_ = std::move(steps);
  program->CutBatch(weight_bytes);
  program->arena_ = PlaceValues(program->steps_);

  // Threads that each have images of their own never wait for each other, or for each other's
  // caches.
  const bool apart = program->batch_ % program->group_ == 0 &&
                     conv::FillsThreads(program->batch_ / program->group_, executor.threads(), 1);
  program->runners_ = apart ? executor.threads() : 1;
  for (const conv::FilterUse use : {conv::FilterUse::kKept, conv::FilterUse::kKeptSmall}) {
    TFOPS_RETURN_IF_ERROR(program->PlanConvolutions(use, executor.threads() / program->runners_));
    int64_t bytes = 0;
    for (const Convolution& convolution : program->convolutions_) {
      if (convolution.plan != nullptr)
        bytes += RoundUp(convolution.plan->packed_bytes(), kCacheLineBytes);
    }
    if (bytes > FilterBudget(weight_bytes)) continue;
    TFOPS_RETURN_IF_ERROR(program->PackFilters(filters, executor));
    program->DropUnreadConstants();
    return std::shared_ptr<const Program>(program);
  }
  return Error("its packed filters would take too much memory");
}

// Each group fetches all the filters again, and a large group's values fall out of the caches. So a
// group's arena is about as large as the weights.
void Program::CutBatch(int64_t weight_bytes) {
  if (batch_ == 1) return;
  Steps one_image = steps_;
  one_image.SetBatch(1);
  const int64_t most =
      std::max(weight_bytes, 4 * kMiB) / std::max<int64_t>(PlaceValues(one_image).bytes, 1);
  group_ = EvenPart(batch_, most);
  // A size that divides the batch is better, unless it is under a third of this. With any other,
  // the last group overlaps the one before it.
  for (int64_t group = group_; 3 * group >= group_; --group) {
    if (batch_ % group != 0) continue;
    group_ = group;
    break;
  }
  steps_.SetBatch(group_);
}

Status Program::PlanConvolutions(conv::FilterUse filter_use, int threads) {
  const auto is_dense = [&](int value) {
    return arena_.places[value].pitch == steps_.values[value].channels();
  };
  convolutions_.clear();
  workspace_bytes_ = 0;
  for (const Step& step : steps_.steps) {
    auto& [plan, use, activation, filter] = convolutions_.emplace_back();
    const auto* convolve = std::get_if<step::Convolve>(&step.work);
    if (convolve == nullptr) continue;
    const std::optional<conv::Activation> epilogue = convolve->after.AsEpilogue();
    use = {filter_use, !convolve->before.is_copy() || !is_dense(step.inputs[0]),
           !epilogue || !is_dense(step.output), true, convolve->accumulates};
    activation = use.result_port ? conv::Activation::kNone : *epilogue;
    auto planned = PlanFor(*convolve, steps_.values[convolve->filter].constant,
                           {isa_, threads, simd::MachineCaches(), use});
    TFOPS_RETURN_IF_ERROR(planned.status());
    plan = *std::move(planned);
    if (plan->algorithm() == Algorithm::kNaive)
      return Error("a convolution has only the naive plan");
    workspace_bytes_ = std::max(workspace_bytes_, plan->workspace_bytes());
  }
  return {};
}

Status Program::PackFilters(FilterStore& store, Executor& executor) {
  std::vector<const conv::Plan*> plans;
  plans.reserve(convolutions_.size());
  for (const Convolution& convolution : convolutions_) plans.push_back(convolution.plan.get());
  const Result<std::vector<FilterStore::Filter>> filters = store.Get(steps_, plans, isa_, executor);
  TFOPS_RETURN_IF_ERROR(filters.status());
  for (size_t i = 0; i < plans.size(); ++i) convolutions_[i].filter = (*filters)[i];
  return {};
}

void Program::DropUnreadConstants() {
  std::vector<int> reads = steps_.CountReads();
  for (const Step& step : steps_.steps) {
    const auto* convolve = std::get_if<step::Convolve>(&step.work);
    if (convolve != nullptr && convolve->bias != kNoValue) ++reads[convolve->bias];
  }
  for (size_t i = 0; i < reads.size(); ++i) {
    if (reads[i] == 0) steps_.values[i] = {steps_.values[i].shape};
  }
}

}  // namespace tfops::network
