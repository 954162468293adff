// Builds the row pointers and offset tables through which the products read a task's patches.
#ifndef TFOPS_CC_CONV_CPU_GEMM_INDIRECTION_H_
#define TFOPS_CC_CONV_CPU_GEMM_INDIRECTION_H_

#include <cstdint>

#include "cc/conv/cpu/driver/block.h"
#include "cc/conv/cpu/gemm/gemm_kernel.h"

namespace tfops::conv {

// Calls visit(first source pixel read, target pixel) for each target of the box, row by row.
template <typename T, typename Visit>
void ForEachTarget(const Phase& phase, const BoxPatch<T>& box, Visit visit) {
  Point step;
  for (int i = 0; i < kAxes; ++i) step[i] = phase.axes[i].stride * box.source.pitch[i];
  ForEachPoint(box.target.size,
               [&](const Point& at) { visit(box.source.data + Dot(at, step), box.target.At(at)); });
}

// Calls visit(offset) for each (tap, channel) of a window, in the filter's order.
template <typename Visit>
void ForEachTerm(const Phase& phase, const Point& pitch, int64_t channels, int64_t channel_pitch,
                 Visit visit) {
  ForEachPoint(phase.taps(), [&](const Point& tap) {
    const int64_t offset = Dot(tap, pitch);
    for (int64_t channel = 0; channel < channels; ++channel) {
      visit(offset + channel * channel_pitch);
    }
  });
}

// The panel that covers `columns` in the fewest cycles. One vector wide, a tile waits on its loads;
// wider than best_panel, it is no faster, but may divide the columns better.
template <typename T>
int64_t ChoosePanelWidth(const GemmKernels<T>& kernels, int64_t columns) {
  const int64_t vectors = CeilDiv(columns, kernels.vector_lanes);
  int64_t width = kernels.best_panel;
  if (vectors % width == 1 && vectors < 8 * width) {
    for (int64_t other = 2; other <= kernels.widest_panel; ++other) {
      if (vectors % other != 1) width = other;
    }
  }
  return (vectors < width ? vectors : width) * kernels.vector_lanes;
}

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_INDIRECTION_H_
