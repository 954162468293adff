// A filter that is larger than its image, or widely dilated, has taps that meet only padding. They
// add nothing to any sum, and their gradient is zero, so a plan for the other taps will do.
#ifndef TFOPS_CC_CONV_CPU_CROPPED_FILTER_H_
#define TFOPS_CC_CONV_CPU_CROPPED_FILTER_H_

#include <memory>
#include <optional>

#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

struct CroppedFilter {
  Problem problem;  // With the taps that are left.
  Point first_tap;  // Where they start in the whole filter.
};

// Nothing if too few taps would go to pay for a copy of the others.
std::optional<CroppedFilter> CropFilter(const Problem& problem);

// A plan for the whole problem, from one for the cropped problem.
std::unique_ptr<Plan> WithWholeFilter(const Problem& problem, Pass pass,
                                      const CroppedFilter& cropped, std::unique_ptr<Plan> plan);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_CROPPED_FILTER_H_
