// The terms from which the methods estimate their cycles.
#ifndef TFOPS_CC_CONV_CPU_COST_H_
#define TFOPS_CC_CONV_CPU_COST_H_

#include <algorithm>
#include <cstdint>

#include "cc/conv/cpu/gemm/gemm_kernel.h"
#include "cc/conv/cpu/plan.h"
#include "cc/conv/problem.h"

namespace tfops::conv {

template <typename... Factors>
double Times(Factors... factors) {
  return (static_cast<double>(factors) * ...);
}

inline int64_t VectorLanes(const Problem& problem, simd::Isa isa) {
  return problem.dtype == DType::kFloat64 ? simd::KernelsFor<GemmKernels<double>>(isa).vector_lanes
                                          : simd::KernelsFor<GemmKernels<float>>(isa).vector_lanes;
}

// For one vector of C. Setting up and storing a tile takes about as long as 8 steps of its sum, and
// a tile that is one vector wide loads an operand for every multiply-add.
inline double ProductCycles(double depth, int64_t vectors_wide) {
  return (depth + 8) * (vectors_wide == 1 ? 0.65 : 0.5);
}

// For packing one vector of a GEMM's filter, or writing one of its gradient.
inline constexpr double kPackingCycles = 4;

// Adds to the cycles of `work` those for the `vectors` of a packed filter. Each is packed in
// `packing` cycles or, if the filter is kept, comes from memory, mostly while the work goes on.
inline double WithFilter(double work, double vectors, double packing, FilterUse use,
                         simd::Isa isa) {
  if (use == FilterUse::kOnce) return work + packing * vectors;
  constexpr double kFloatsPerCycle = 1;  // What memory gives each of a few cores.
  const double fetching =
      Times(vectors, simd::KernelsFor<GemmKernels<float>>(isa).vector_lanes) / kFloatsPerCycle;
  return std::max(work, fetching) + 0.25 * std::min(work, fetching);
}

// The pixels that a correlation computes, and the mean number of taps that each of them sums.
inline double Targets(const Problem& problem, Pass pass) {
  return Times(problem.batch,
               pass == Pass::kInputGradient ? problem.input_pixels() : problem.output_pixels());
}
inline double TapsPerTarget(const Problem& problem, Pass pass) {
  const Point stride = problem.Each(&Axis::stride);
  return Times(problem.taps()) /
         (pass == Pass::kInputGradient ? Times(stride[0], stride[1], stride[2]) : 1);
}

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_COST_H_
