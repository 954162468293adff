// The custom calls through which XLA runs the core on the CPU. Each takes the inputs and the
// attributes of its op, and gives the op's outputs.
#ifndef TFOPS_CC_TENSORFLOW_XLA_TARGETS_H_
#define TFOPS_CC_TENSORFLOW_XLA_TARGETS_H_

#include "cc/conv/problem.h"
#include "cc/layout/problem.h"

namespace tfops {

constexpr const char* XlaTarget(conv::Pass pass) {
  return pass == conv::Pass::kForward         ? "tfops.conv"
         : pass == conv::Pass::kInputGradient ? "tfops.conv_grad_input"
                                              : "tfops.conv_grad_filter";
}

constexpr const char* XlaTarget(layout::Direction direction) {
  return direction == layout::Direction::kNchwToNhwc ? "tfops.nchw_to_nhwc" : "tfops.nhwc_to_nchw";
}

inline constexpr char kEpilogueTarget[] = "tfops.conv_grad_epilogue";
inline constexpr char kGatherTarget[] = "tfops.gather";
inline constexpr char kGatherGradTarget[] = "tfops.gather_grad";

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_XLA_TARGETS_H_
