#include "cc/conv/epilogue_gradient.h"

namespace tfops::conv {

Result<size_t> EpilogueChannelAxis(const Shape& gradient, const Shape& output, Layout layout,
                                   int64_t spatial_rank) {
  if (spatial_rank < 1 || spatial_rank > kAxes) {
    return Error("spatial_rank must be 1, 2 or 3, got ", spatial_rank);
  }
  TFOPS_RETURN_IF_ERROR(CheckShape("out_backprop", gradient));
  if (!Compatible(gradient, output) || static_cast<int64_t>(gradient.size()) < spatial_rank + 2) {
    return Error("out_backprop and output must have one shape, of rank ", spatial_rank + 2,
                 " or more, got ", ToString(gradient), " and ", ToString(output));
  }
  return gradient.size() - 1 - (layout == Layout::kChannelsFirst ? spatial_rank : 0);
}

Result<EpilogueGradientProblem> MakeEpilogueGradientProblem(const Shape& gradient,
                                                            const Shape& output, Layout layout,
                                                            int64_t spatial_rank,
                                                            Activation activation, DType dtype) {
  const Result<size_t> axis = EpilogueChannelAxis(gradient, output, layout, spatial_rank);
  if (!axis.ok()) return axis.status();
  if (!IsKnown(gradient)) return Error("every size must be known, got ", ToString(gradient));
  return EpilogueGradientProblem{dtype, activation, ElementsIn(gradient, 0, *axis), gradient[*axis],
                                 ElementsIn(gradient, *axis + 1, gradient.size())};
}

}  // namespace tfops::conv
