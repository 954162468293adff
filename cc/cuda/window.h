// How a filter slides over a source image, in the 32-bit terms that kernels can afford. The forward
// pass is one window over the input. The input gradient is one window over the output gradient for
// each phase of the strides, so it multiplies no inserted zeros and shares the forward kernels.
#ifndef TFOPS_CC_CUDA_WINDOW_H_
#define TFOPS_CC_CUDA_WINDOW_H_

#include <vector>

#include "cc/base/status.h"
#include "cc/conv/problem.h"
#include "cc/cuda/divisor.h"

namespace tfops::cuda {

// One axis of a window.
struct Walk {
  constexpr int Source(int position, int tap) const {
    return origin + position * stride + tap * dilation;
  }
  constexpr bool Inside(int source) const {
    return static_cast<unsigned>(source) < static_cast<unsigned>(source_size);
  }
  constexpr int FilterTap(int tap) const { return first_tap + tap * tap_step; }
  constexpr int Target(int position) const { return first_target + position * target_step; }

  Divisor<int> positions;
  Divisor<int> taps;
  int source_size, origin, stride, dilation;
  int filter_size, first_tap, tap_step;
  int target_size, first_target, target_step;
};

struct Window {
  // Both count over all axes; positions also over the batch.
  int positions;
  int taps;
  Walk axes[conv::kAxes];
};

// Says why, if a problem's coordinates outgrow a window. What follows needs them not to, and needs
// tensors that are not empty.
Status CheckFitsWindow(const conv::Problem& problem);

Window ForwardWindow(const conv::Problem& problem);

struct Phases {
  std::vector<Window> windows;  // No more than the filter has taps.
  bool cover_input = true;      // If not, the pixels that no window writes are zero.
};

Phases InputGradientPhases(const conv::Problem& problem);

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_WINDOW_H_
