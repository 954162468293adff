// Implicit GEMM, which serves every geometry without an im2col matrix.
#include <memory>

#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/driver/plan_with.h"
#include "cc/conv/cpu/gemm/gemm_correlator.h"
#include "cc/conv/cpu/gemm/gemm_reducer.h"
#include "cc/conv/cpu/methods.h"

namespace tfops::conv {

Result<double> GemmCost(const Problem& problem, Pass pass, simd::Isa isa) {
  const Channels channels(problem, pass);
  const int64_t vectors = CeilDiv(channels.targets, VectorLanes(problem, isa));
  const double terms = Times(channels.sources) / (SumsPairs(problem, pass, isa) ? 2 : 1);
  // Packing a vector of the filter, or writing one of its gradient, takes about 4 cycles.
  const double filter = Times(4, problem.taps(), terms);
  const double products = pass == Pass::kFilterGradient
                              ? Times(problem.taps(), terms, problem.batch, problem.output_pixels(),
                                      ProductCycles(kSliceDepth, vectors)) /
                                    kSliceDepth
                              : Times(Targets(problem, pass),
                                      ProductCycles(TapsPerTarget(problem, pass) * terms, vectors));
  return Times(filter + products, vectors, channels.groups);
}

Result<std::unique_ptr<Plan>> PlanGemm(const Problem& problem, Pass pass, const Machine& machine) {
  return PlanWith<GemmCorrelator, GemmReducer>(problem, pass, machine);
}

}  // namespace tfops::conv
