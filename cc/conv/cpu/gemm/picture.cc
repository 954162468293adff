#include "cc/conv/cpu/gemm/picture.h"

#include <algorithm>

#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/driver/correlation_plan.h"
#include "cc/conv/cpu/gemm/picture_kernel.h"

namespace tfops::conv {
namespace {

// The whole filter is read for every few pixels. In colour, this many targets fill most of L1.
constexpr int64_t kMostTargets = 192;

class PictureCorrelator final : public Correlator<float> {
 public:
  PictureCorrelator(const Problem& problem, Pass pass, const Machine& machine)
      : kernels_(simd::KernelsFor<PictureKernels>(machine.isa)),
        channels_(problem, pass),
        level2_bytes_(machine.caches.level2) {}

  CorrelationBlocking blocking() const override {
    CorrelationBlocking blocking;
    // Targets that are staged take a quarter of L2.
    blocking.pixels = level2_bytes_ / 4 / (channels_.targets * kSizeOf<float>);
    blocking.least_pixels = std::min<int64_t>(256, blocking.pixels);
    blocking.groups = 1;
    blocking.targets = channels_.targets;
    blocking.staging = Staging::kClipped;
    return blocking;
  }

  // The one piece is the whole filter.
  int64_t Slices(const Phase&) const override { return 1; }
  int64_t PieceElements(const Phase& phase) const override {
    return Volume(phase.taps()) * channels_.sources * channels_.targets;
  }
  void Pack(const FilterReader<float>& filter, const Phase& phase, Range, Range targets, int64_t,
            float* piece) const override {
    for (int64_t tap = 0; tap < Volume(phase.taps()); ++tap) {
      filter.Read(tap, 0, {0, channels_.sources}, targets,
                  piece + tap * channels_.sources * channels_.targets, channels_.targets);
    }
  }

  int64_t ScratchBytes(const Bundles&) const override { return 0; }

  void Correlate(const CorrelationTask<float>& task) const override {
    const auto& axes = task.bundles.phase().axes;
    const float* filter = task.filter(task.block.targets, 0);
    for (const auto& [source, target, margin] : task.boxes) {
      for (int64_t h = 0; h < target.size[1]; ++h) {
        const int64_t top = h * axes[1].stride - margin[1];
        const Range rows = Overlap(top, kPictureTaps, source.size[1]);
        kernels_.correlate({channels_.sources, channels_.targets, axes[2].stride, rows,
                            source.At({0, top + rows.begin, 0}), source.pitch[1], source.size[2],
                            margin[2], filter, target.At({0, h, 0}), target.pitch[2],
                            target.size[2], task.epilogue});
      }
    }
  }

 private:
  const PictureKernels& kernels_;
  Channels channels_;
  int64_t level2_bytes_;
};

// The kernel takes at most a pixel of padding on either side. An input gradient pads its sources by
// two less the layer's own padding, and with a stride it would have several phases.
bool Suits(const Axis& axis, Pass pass) {
  if (axis.filter != kPictureTaps || axis.dilation != 1 || axis.stride > kMostPictureStride)
    return false;
  if (pass == Pass::kInputGradient)
    return axis.stride == 1 && axis.pad_before == 1 && axis.output == axis.input;
  return axis.pad_before <= 1 && axis.Source(axis.output - 1, kPictureTaps - 1) <= axis.input;
}

}  // namespace

bool RunsOnPicture(const Problem& problem, Pass pass, const Machine& machine) {
  if (pass == Pass::kFilterGradient || machine.use.accumulates) return false;
  const Channels channels(problem, pass);
  const auto& [depth, height, width] = problem.axes;
  const bool is_flat = depth.input == 1 && depth.filter == 1 && !depth.is_padded();
  // Narrower rows may be all short tiles, while the general product's tiles span rows.
  constexpr int64_t kLeastWidth = 12;
  return problem.dtype != DType::kFloat64 && problem.groups == 1 &&
         (channels.sources == 1 || channels.sources == kColours) &&
         channels.targets >= VectorLanes(problem, machine.isa) &&
         channels.targets <= kMostTargets && is_flat && Suits(height, pass) && Suits(width, pass) &&
         width.output >= kLeastWidth;
}

Result<std::unique_ptr<Plan>> PlanPicture(const Problem& problem, Pass pass,
                                          const Machine& machine) {
  return MakeCorrelationPlan<float>(problem, pass, machine,
                                    std::make_unique<PictureCorrelator>(problem, pass, machine));
}

}  // namespace tfops::conv
