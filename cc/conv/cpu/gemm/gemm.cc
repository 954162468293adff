// Implicit GEMM, which serves any geometry that fits the workspace, without an im2col matrix.
#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/driver/plan_with.h"
#include "cc/conv/cpu/gemm/deep.h"
#include "cc/conv/cpu/gemm/gemm_correlator.h"
#include "cc/conv/cpu/gemm/gemm_reducer.h"
#include "cc/conv/cpu/gemm/picture.h"
#include "cc/conv/cpu/gemm/strip_reducer.h"
#include "cc/conv/cpu/gemm/thin.h"
#include "cc/conv/cpu/methods.h"

namespace tfops::conv {
namespace {

// Enough for the corners, edges and faces of a 3 x 3 x 3 filter. Each packs a filter of its own.
constexpr int64_t kMostZones = 27;

// For `pixels` that each sum `taps` taps, out of the `filter_taps` that are packed or written.
double Cycles(const Problem& problem, Pass pass, simd::Isa isa, FilterUse use, double pixels,
              double taps, int64_t filter_taps) {
  const Channels channels(problem, pass);
  const int64_t vectors = CeilDiv(channels.targets, VectorLanes(problem, isa));
  const double terms = Times(channels.sources) / (SumsPairs(problem, pass, isa) ? 2 : 1);
  const double products =
      pass == Pass::kFilterGradient
          ? Times(taps, terms, pixels, ProductCycles(kSliceDepth, vectors)) / kSliceDepth
          : Times(pixels, ProductCycles(taps * terms, vectors));
  return Times(WithFilter(products, Times(filter_taps, terms), kPackingCycles, use, isa), vectors,
               channels.groups);
}

}  // namespace

Result<double> GemmCost(const Problem& problem, Pass pass, simd::Isa isa, FilterUse use) {
  // Where the stride is longer than the filter, some targets have no tap, and are only cleared.
  const double taps = TapsPerTarget(problem, pass);
  const double busy = Targets(problem, pass) * std::min(taps, 1.0);
  const double cleared = Times(Targets(problem, pass) - busy, problem.input_channels());
  return Cycles(problem, pass, isa, use, busy, std::max(taps, 1.0), problem.taps()) +
         cleared / Times(VectorLanes(problem, isa));
}

Result<std::unique_ptr<Plan>> PlanGemm(const Problem& problem, Pass pass, const Machine& machine) {
  if (RunsDeep(problem, pass, machine)) return PlanDeep(problem, machine);
  if (RunsThin(problem, pass, machine)) return PlanThin(problem, pass, machine);
  if (RunsOnPicture(problem, pass, machine)) return PlanPicture(problem, pass, machine);
  if (pass == Pass::kFilterGradient && PacksStrips(problem, machine.isa))
    return PlanStrips(problem, machine);
  return PlanWith<GemmCorrelator, GemmReducer>(problem, pass, machine);
}

Result<double> ZonedCost(const Problem& problem, Pass pass, simd::Isa isa, FilterUse use) {
  if (pass == Pass::kFilterGradient) return Error("the filter gradient has no zones");
  const std::optional<std::vector<Phase>> zones = MakeZones(problem, pass, kMostZones);
  if (!zones) return Error("its padding makes more than ", kMostZones, " zones");
  // Zones make smaller and less even tasks, and finding and staging a box takes 500 cycles.
  double cycles = 0;
  for (const Phase& zone : *zones) {
    const int64_t taps = Volume(zone.taps());
    const double pixels = Times(problem.batch, Volume(zone.Each(&AxisPhase::targets)));
    cycles += 1.2 * Cycles(problem, pass, isa, use, pixels, Times(taps), taps) +
              Times(500, problem.batch, Volume(zone.Each(&AxisPhase::lattices)));
  }
  return cycles;
}

Result<std::unique_ptr<Plan>> PlanZoned(const Problem& problem, Pass pass, const Machine& machine) {
  const auto plan = [&](auto zero) {
    using T = decltype(zero);
    return MakeCorrelationPlan<T>(problem, pass, machine,
                                  std::make_unique<GemmCorrelator<T>>(problem, pass, machine),
                                  MakeZones(problem, pass, kMostZones));
  };
  return problem.dtype == DType::kFloat64 ? plan(double{}) : plan(float{});
}

}  // namespace tfops::conv
