#include "cc/conv/cpu/winograd/winograd_choice.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/driver/block.h"
#include "cc/conv/cpu/methods.h"
#include "cc/conv/cpu/winograd/winograd_kernel.h"

namespace tfops::conv {
namespace {

double CountTiles(const Problem& problem, Pass pass, const Point& tile) {
  const Phase phase = MakePhases(problem, pass)[0];
  const Point lattice = phase.LatticeSize();
  return Times(problem.batch, Volume(phase.Each(&AxisPhase::lattices)), lattice[0],
               CeilDiv(lattice[1], tile[1]), CeilDiv(lattice[2], tile[2]));
}

// The expected error in float32 grows as the root of the longest chain of additions: a slice of the
// sum, then the slices, of which the filter gradient's splits take at most a quarter each.
bool IsAccurate(const Problem& problem, Pass pass, const WinogradTransforms<float>& variant) {
  constexpr double kMostError = 1.2e-5;  // 60% of what is promised.
  constexpr double kErrorPerAddition = 1.8e-8;
  constexpr double kTransformAdditions = 16;
  const bool reduces = pass == Pass::kFilterGradient;
  const double terms =
      reduces ? CountTiles(problem, pass, variant.outputs) : Times(Channels(problem, pass).sources);
  const double slice = reduces || variant.is_square() ? 64 : kStraightSliceSources;
  const double chain = std::min(terms, slice) + terms / (reduces ? 4 * 32 : 32);
  // Outputs that read only padding share their tile's error, and add nothing to set it against.
  double dilution = 1;
  for (const Axis& axis : problem.axes) {
    const int64_t reached =
        std::min(axis.input * axis.filter, axis.input + (axis.filter - 1) * axis.dilation);
    dilution *= std::max(1.0, Times(axis.output) / Times(reached));
  }
  dilution = std::min(dilution, Times(Volume(variant.outputs)));
  const double additions = (chain + kTransformAdditions) * dilution;
  const double amplification =
      variant.is_square() ? variant.amplification : std::sqrt(variant.amplification);
  return amplification * kErrorPerAddition * std::sqrt(additions) <= kMostError;
}

// A filter of one row or column may run along time. A tile's rounding would then let results depend
// on later inputs, which a causal convolution must rule out.
bool MayBeCausal(const Problem& problem) {
  const Axis& axis = problem.axes[problem.axes[1].filter > 1 ? 1 : 2];
  const bool is_centred = 2 * axis.pad_before + 1 == axis.span() && axis.output == axis.input;
  return !is_centred || problem.axes[1].input == 1 || problem.axes[2].input == 1;
}

double VariantCost(const Problem& problem, Pass pass, simd::Isa isa, FilterUse use,
                   const WinogradTransforms<float>& variant) {
  const Channels channels(problem, pass);
  const int64_t lanes = VectorLanes(problem, isa);
  const double tiles = CountTiles(problem, pass, variant.outputs);
  const int64_t vectors = CeilDiv(channels.targets, lanes);
  const double filter_vectors = Times(channels.groups, channels.sources, vectors);
  const double products =
      pass == Pass::kFilterGradient
          ? filter_vectors * tiles / kReductionTiles * ProductCycles(kReductionTiles, vectors)
          : Times(tiles, channels.groups, vectors, ProductCycles(Times(channels.sources), vectors));
  // A transform takes about 5 cycles for each vector that it makes or takes in, and the filter's,
  // which first gathers its taps, 6. That becomes 8 where no cache holds the filter.
  const double packing = problem.filter_elements() > 4 * kMiB ? 8 : 6;
  const int64_t tile_vectors =
      CeilDiv(problem.input_channels(), lanes) + CeilDiv(problem.output_channels(), lanes);
  // Products run slower than a long GEMM's, and more so if they are narrower than a vector.
  const double slowdown = channels.targets < lanes ? 1.5 : 1.1;
  // The filter gradient keeps tiles and sums for every position, and with more than a few channels
  // those outgrow L2.
  const bool is_crowded = pass == Pass::kFilterGradient && channels.sources + channels.targets > 64;
  const double crowding = is_crowded ? std::max(Times(100 + variant.positions()) / 150, 1.0) : 1;
  return Times(variant.positions(),
               WithFilter(crowding * (slowdown * products + 5 * Times(tiles, tile_vectors)),
                          filter_vectors, packing, use, isa));
}

}  // namespace

Result<WinogradChoice> ChooseWinogradVariant(const Problem& problem, Pass pass, simd::Isa isa,
                                             FilterUse use) {
  if (problem.Each(&Axis::stride) != Point{1, 1, 1}) return Error("it needs strides of 1");
  const Point filter = problem.Each(&Axis::filter);
  const auto& variants = simd::KernelsFor<WinogradKernels<float>>(isa).variants;
  const auto fits = [&](const auto& variant) { return variant.taps == filter; };
  if (std::none_of(std::begin(variants), std::end(variants), fits))
    return Error("it needs a 3 x 3 or 5 x 5 filter, or one row or column of 3, 5 or 7 taps");
  if (filter[1] != filter[2] && MayBeCausal(problem)) {
    return Error(
        "a filter of one row or column needs SAME padding, on an input of several rows and "
        "columns");
  }
  // A large filter that is kept has few tiles to choose from, so that other shapes can share it.
  const bool stays_small =
      use == FilterUse::kKeptSmall || (use == FilterUse::kKept && problem.filter_elements() > kMiB);
  std::optional<WinogradChoice> best;
  for (int i = 0; i < kWinogradVariants; ++i) {
    const auto& variant = variants[i];
    if (!fits(variant) || !IsAccurate(problem, pass, variant)) continue;
    if (stays_small && variant.positions() > 4 * problem.taps()) continue;
    const double cost = VariantCost(problem, pass, isa, use, variant);
    if (!best || cost < best->cost) best = {i, cost};
  }
  if (!best) return Error("the sums are too long for it to keep the error bound");
  return *best;
}

Result<double> WinogradCost(const Problem& problem, Pass pass, simd::Isa isa, FilterUse use) {
  const Result<WinogradChoice> choice = ChooseWinogradVariant(problem, pass, isa, use);
  if (!choice.ok()) return choice.status();
  return choice->cost;
}

}  // namespace tfops::conv
