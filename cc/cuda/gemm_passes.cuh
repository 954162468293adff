// Each pass of a convolution as launches of the matrix product.
#ifndef TFOPS_CC_CUDA_GEMM_PASSES_CUH_
#define TFOPS_CC_CUDA_GEMM_PASSES_CUH_

#include <algorithm>

#include "cc/base/integer.h"
#include "cc/conv/problem.h"
#include "cc/cuda/gemm_iterators.cuh"
#include "cc/cuda/gemm_kernel.cuh"
#include "cc/cuda/sum_parts.h"
#include "cc/cuda/window.h"

namespace tfops::cuda {

// Two blocks for each of an H100's 132 multiprocessors. It is a constant and not read from the
// device, so that the order of a sum does not depend on the chip.
inline constexpr int64_t kFullGrid = 264;

// The columns of a pass's product, in one group.
inline int64_t GemmColumns(const conv::Problem& p, conv::Pass pass) {
  return pass == conv::Pass::kInputGradient ? p.group_inputs : p.group_outputs;
}

template <typename Math>
class GemmPasses {
 public:
  GemmPasses(const conv::Problem& p, const conv::Operands& operands, Context& context)
      : p_(p),
        first_(static_cast<const T*>(operands.first)),
        second_(static_cast<const T*>(operands.second)),
        epilogue_(operands.epilogue.As<T>()),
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

 private:
  using T = typename Math::Element;

  template <bool kTapsAreDepth>
  Patches<T, kTapsAreDepth> PatchesOfFirst(const Window& window, int channels) const {
    return {first_, window, channels, static_cast<uint32_t>(groups_ * channels)};
  }

  Status Forward() const {
    const Window window = ForwardWindow(p_);
    const int depth = window.taps * inputs_;
    return LaunchGemm<Math>(PatchesOfFirst<true>(window, inputs_),
                            Dense<T>{second_, depth, outputs_, groups_ * outputs_},
                            ImageWriter<T>{result_, window, true, groups_ * outputs_, epilogue_},
                            {groups_, window.positions, outputs_, depth, depth}, context_);
  }

  Status InputGradient() const {
    for (const Window& window : InputGradientPhases(p_).windows) {
      const int depth = window.taps * outputs_;
      const bool is_dense = window.positions == p_.batch * p_.input_pixels();
      TFOPS_RETURN_IF_ERROR(
          LaunchGemm<Math>(PatchesOfFirst<true>(window, outputs_),
                           PhaseFilter<T>{second_, window, outputs_, inputs_, groups_ * outputs_},
                           ImageWriter<T>{result_, window, is_dense, groups_ * inputs_, {}},
                           {groups_, window.positions, inputs_, depth, depth}, context_));
    }
    return {};
  }

  // A filter has few tiles and a long depth, so it is the depth that is shared among blocks. A part
  // is long enough to pay for writing its sums, and short enough that float32 stays accurate.
  Status FilterGradient() const {
    constexpr int64_t kShortestPart = 256;
    constexpr int64_t kLongestPart = 32768;
    const Window window = ForwardWindow(p_);
    const int rows = window.taps * inputs_;
    const int depth = window.positions;
    const int64_t tiles = groups_ * CeilDiv(rows, kTileRows) * CeilDiv(outputs_, Math::kColumns);
    const int64_t wanted = CeilDiv(depth, std::max<int64_t>(2 * kFullGrid / tiles, 1));
    const int64_t part_depth =
        RoundUp(std::clamp(wanted, kShortestPart, kLongestPart), kStepDepth<T>);
    const int64_t parts = CeilDiv(depth, part_depth);

    Accumulator<T>* sums = nullptr;
    TFOPS_RETURN_IF_ERROR(context_.Allocate(parts * p_.filter_elements(), &sums));
    TFOPS_RETURN_IF_ERROR(
        LaunchGemm<Math>(PatchesOfFirst<false>(window, inputs_),
                         Dense<T>{second_, depth, outputs_, groups_ * outputs_},
                         PartWriter<T>{sums, rows, groups_ * outputs_},
                         {groups_, rows, outputs_, depth, static_cast<int>(part_depth)}, context_));
    return SumParts(p_.dtype, sums, parts, p_.filter_elements(), result_, context_);
  }

  const conv::Problem& p_;
  const T *first_, *second_;
  conv::Epilogue<T> epilogue_;
  T* result_;
  int groups_, inputs_, outputs_;
  Context& context_;
};

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_GEMM_PASSES_CUH_
