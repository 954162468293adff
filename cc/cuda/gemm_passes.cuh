// Each pass of a convolution as launches of the matrix product.
#ifndef TFOPS_CC_CUDA_GEMM_PASSES_CUH_
#define TFOPS_CC_CUDA_GEMM_PASSES_CUH_

#include <algorithm>
#include <type_traits>
#include <utility>
#include <vector>

#include "cc/base/integer.h"
#include "cc/conv/problem.h"
#include "cc/cuda/gemm_iterators.cuh"
#include "cc/cuda/gemm_kernel.cuh"
#include "cc/cuda/sum_parts.h"
#include "cc/cuda/window.h"

namespace tfops::cuda {

// The columns of a pass's product, in one group.
inline int64_t GemmColumns(const conv::Problem& p, conv::Pass pass) {
  return pass == conv::Pass::kInputGradient ? p.group_inputs : p.group_outputs;
}

// Calls `visit` with the width of a tensor-core tile: the widest that adds no empty columns.
template <typename Visitor>
Status VisitTileWidth(const conv::Problem& p, conv::Pass pass, Visitor visit) {
  const int64_t columns = GemmColumns(p, pass);
  if (columns <= 32) return visit(std::integral_constant<int, 32>());
  if (RoundUp(columns, 64) < RoundUp(columns, 128)) return visit(std::integral_constant<int, 64>());
  return visit(std::integral_constant<int, 128>());
}

template <typename Math>
class GemmPasses {
 public:
  GemmPasses(const conv::Problem& p, const conv::Operands& operands, Context& context)
      : p_(p),
        first_(static_cast<const T*>(operands.first)),
        second_(static_cast<const T*>(operands.second)),
        epilogue_(operands.epilogue),
        result_(static_cast<T*>(operands.result)),
        groups_(static_cast<int>(p.groups)),
        inputs_(static_cast<int>(p.group_inputs)),
        outputs_(static_cast<int>(p.group_outputs)),
        context_(context) {}

  Status Run(conv::Pass pass) const {
    return pass == conv::Pass::kForward         ? Forward()
           : pass == conv::Pass::kInputGradient ? InputGradient()
                                                : FilterGradient();
  }

  Status Forward() const {
    const Window window = ForwardWindow(p_);
    const Dense<T> filter = {{second_, PitchBytes(outputs_)}, window.taps * inputs_, outputs_};
    return Multiply<1>(std::vector{MakeJob<true>({window, inputs_}, filter, true)});
  }

  // For a filter that is [tap, output, group, input].
  Status ForwardAlongDepth() const { return Slide({ForwardWindow(p_)}, true, inputs_, outputs_); }

  Status InputGradient() const {
    const Phases phases = InputGradientPhases(p_);
    return Slide(phases.windows, phases.cover_input && phases.windows.size() == 1, outputs_,
                 inputs_);
  }

  Status FilterGradient() const {
    const Window window = ForwardWindow(p_);
    const Dense<T> gradient = {{second_, PitchBytes(outputs_)}, window.positions, outputs_};
    return Multiply<1>(std::vector{MakeJob<false>({window, inputs_}, gradient, true)});
  }

 private:
  using T = typename Math::Element;
  template <bool kTapsAreDepth, typename B>
  using Job = Gemm<Math, Patches<T, kTapsAreDepth>, B>;

  uint32_t PitchBytes(int channels) const { return groups_ * channels * sizeof(T); }

  Status Slide(const std::vector<Window>& windows, bool is_dense, int channels, int columns) const {
    const PhaseFilter<T> filter = {{second_, PitchBytes(channels)}, columns};
    std::vector<Job<true, PhaseFilter<T>>> jobs;
    jobs.reserve(windows.size());
    for (const Window& window : windows) {
      jobs.push_back(MakeJob<true>({window, channels}, filter, is_dense));
    }
    return Multiply<kUsualPhases>(std::move(jobs));
  }

  // The product of the first operand's patches and `b`, with the depth in one part.
  template <bool kTapsAreDepth, typename B>
  Job<kTapsAreDepth, B> MakeJob(const Sweep& sweep, const B& b, bool is_dense) const {
    const int patch = sweep.window.taps * sweep.channels.value();
    const int rows = kTapsAreDepth ? sweep.window.positions : patch;
    const int depth = kTapsAreDepth ? patch : sweep.window.positions;
    const int64_t column_tiles = CeilDiv(b.columns, Math::kColumns);
    const int64_t row_tiles = CeilDiv(rows, kTileRows);
    return {{},
            sweep,
            {first_, PitchBytes(sweep.channels.value())},
            b,
            {result_, is_dense, epilogue_.As<T>(), nullptr},
            {groups_, rows, b.columns, depth, depth},
            column_tiles,
            groups_,
            row_tiles,
            column_tiles * groups_ * row_tiles};
  }

  // Too few tiles leave multiprocessors idle, as a filter's nearly always would, so blocks share
  // the depth. A part is long enough to pay for writing its sums, and short enough that float32
  // stays accurate.
  static int64_t PartDepth(int64_t tiles, int64_t depth) {
    constexpr int64_t kShortest = int64_t{4} * kStepDepth<T>;
    constexpr int64_t kLongest = 32768;
    constexpr int64_t kRoom = Math::kBlocksPerMultiprocessor * kMultiprocessors;
    const int64_t wanted = CeilDiv(depth, std::max<int64_t>(kRoom / tiles, 1));
    // Adding the parts up takes a launch, which should last about as long as a dozen steps.
    if (depth <= kLongest && depth - wanted < int64_t{12} * kStepDepth<T>) return depth;
    return RoundUp(std::clamp(wanted, kShortest, kLongest), kStepDepth<T>);
  }

  template <int kMostJobs, typename AnyJob>
  Status Multiply(std::vector<AnyJob> jobs) const {
    if (jobs.empty()) return {};
    AnyJob& job = jobs.front();
    const int64_t part_depth = PartDepth(job.blocks, job.sizes.depth);
    const int64_t parts = CeilDiv(job.sizes.depth, part_depth);
    if (parts == 1 || !job.result.is_dense) return LaunchInTurns<kMostJobs>(context_, jobs);

    const int64_t channels = int64_t{groups_} * job.sizes.columns;
    const int64_t size = job.sizes.rows * channels;
    job.sizes.part_depth = static_cast<int>(part_depth);
    job.blocks *= parts;
    TFOPS_RETURN_IF_ERROR(context_.Allocate(parts * size, &job.result.parts));
    TFOPS_RETURN_IF_ERROR(LaunchInTurns<kMostJobs>(context_, jobs));
    return SumParts(p_.dtype, job.result.parts, parts, size, result_, context_, epilogue_,
                    channels);
  }

  const conv::Problem& p_;
  const T *first_, *second_;
  conv::Epilogue<void> epilogue_;
  T* result_;
  int groups_, inputs_, outputs_;
  Context& context_;
};

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_GEMM_PASSES_CUH_
