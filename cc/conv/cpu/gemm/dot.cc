// For a layer that turns many channels into a few, such as a mask or a picture. The targets would
// leave most of a GEMM's vector idle, so here a vector holds source channels, and each result is a
// dot product.
#include <algorithm>
#include <memory>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/driver/correlation_plan.h"
#include "cc/conv/cpu/gemm/dot_kernel.h"
#include "cc/conv/cpu/gemm/gemm_choice.h"
#include "cc/conv/cpu/gemm/indirection.h"
#include "cc/conv/cpu/methods.h"

namespace tfops::conv {
namespace {

// The sum is not sliced, so this bounds both its rounding and a window in scratch memory.
constexpr int64_t kMostTerms = 16 * kKiB;

template <typename T>
class DotCorrelator final : public Correlator<T> {
 public:
  DotCorrelator(const Problem& problem, Pass pass, const Machine& machine)
      : kernels_(simd::KernelsFor<DotKernels<T>>(machine.isa)),
        caches_(machine.caches),
        channels_(problem, pass) {}

  CorrelationBlocking blocking() const override {
    CorrelationBlocking blocking;
    // The fewer a bundle's pixels, the more of those that it stages lie on its border.
    blocking.least_pixels = 64;
    blocking.pixels = std::clamp(caches_.level2 / 4 / (channels_.sources * kSizeOf<T>),
                                 blocking.least_pixels, kMostBundlePixels);
    blocking.groups = 1;
    blocking.targets = channels_.targets;
    blocking.staging = Staging::kPaddedUnlessPointwise;
    return blocking;
  }

  int64_t Slices(const Phase&) const override { return 1; }
  int64_t PieceElements(const Phase& phase) const override {
    return channels_.targets * Volume(phase.taps()) * channels_.sources;
  }

  // The one piece is [target][tap][source].
  void Pack(const FilterReader<T>& filter, const Phase& phase, Range, Range, int64_t,
            T* piece) const override {
    for (int64_t target = 0; target < channels_.targets; ++target) {
      for (int64_t tap = 0; tap < Volume(phase.taps()); ++tap, piece += channels_.sources)
        filter.Read(tap, 0, {0, channels_.sources}, {target, target + 1}, piece, 1);
    }
  }

  int64_t ScratchBytes(const Bundles& bundles) const override {
    return Tables(bundles).layout.bytes();
  }

  void Correlate(const CorrelationTask<T>& task) const override {
    const Phase& phase = task.bundles.phase();
    const Tables tables(task.bundles);
    const T** a = tables.a.In(task.scratch);
    T** c = tables.c.In(task.scratch);
    int32_t* offsets = tables.offsets.In(task.scratch);
    const int64_t rows = ListPixels(phase, task.boxes, a, c);
    int64_t taps = 0;
    ForEachTerm(phase, task.boxes[0].source.pitch, 1, 0,
                [&](int64_t offset) { offsets[taps++] = static_cast<int32_t>(offset); });
    kernels_.multiply({rows, channels_.targets, a, task.filter(task.block.targets, 0), c, taps,
                       offsets, channels_.sources, task.epilogue});
  }

 private:
  struct Tables {
    explicit Tables(const Bundles& bundles)
        : a(layout.Reserve<const T*>(bundles.target_pixels())),
          c(layout.Reserve<T*>(bundles.target_pixels())),
          offsets(layout.Reserve<int32_t>(Volume(bundles.phase().taps()))) {}

    WorkspaceLayout layout;
    Slot<const T*> a;
    Slot<T*> c;
    Slot<int32_t> offsets;
  };

  const DotKernels<T>& kernels_;
  simd::Caches caches_;
  Channels channels_;
};

}  // namespace

Result<double> DotCost(const Problem& problem, Pass pass, simd::Isa isa, FilterUse use) {
  const Channels channels(problem, pass);
  const int64_t lanes = VectorLanes(problem, isa);
  if (pass == Pass::kFilterGradient || channels.groups > 1 || channels.sources < lanes ||
      channels.targets >= lanes || Times(problem.taps(), channels.sources) > kMostTerms) {
    return Error("dot products are for one group of many sources and few targets");
  }
  // A multiply-add waits for its loads, and adding up the lanes takes 6 cycles. Packing gathers
  // single elements.
  const int64_t vectors = CeilDiv(channels.sources, lanes);
  const double result = TapsPerTarget(problem, pass) * (0.8 * Times(vectors) + 0.5) + 6;
  const double work = std::max(Targets(problem, pass), Times(kDotRows)) * result;
  return Times(channels.targets,
               WithFilter(work, Times(problem.taps(), vectors), Times(lanes), use, isa));
}

Result<std::unique_ptr<Plan>> PlanDot(const Problem& problem, Pass pass, const Machine& machine) {
  const auto plan = [&](auto zero) {
    using T = decltype(zero);
    return MakeCorrelationPlan<T>(problem, pass, machine,
                                  std::make_unique<DotCorrelator<T>>(problem, pass, machine));
  };
  return problem.dtype == DType::kFloat64 ? plan(double{}) : plan(float{});
}

}  // namespace tfops::conv
