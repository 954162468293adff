// Direct convolution for groups too narrow to be worth a matrix product. A pack holds one channel
// of several neighbouring groups, so all arithmetic is element by element and all access coalesced.
//
// Every pass is made of one-dimensional correlations along the last axis. A thread keeps a strip of
// their results, spaced so that they read the same source pixels, and loads each pixel once.
#include <algorithm>
#include <numeric>

#include "cc/cuda/conv_kernels.h"
#include "cc/cuda/element.cuh"
#include "cc/cuda/launch.cuh"
#include "cc/cuda/sum_parts.h"
#include "cc/cuda/window.h"

namespace tfops::cuda {
namespace {

// Four sums and four pixels of eight halves each take 64 registers.
constexpr int kStrip = 4;

// [0, size) dealt into strips, whose members lie `spacing` apart.
struct Strips {
  Strips(int size, int spacing)
      : spacing(spacing),
        residues(std::min(size, spacing)),
        count(residues.value() * CeilDiv(size, kStrip * spacing)) {}

  // Peels a strip off `index`, and returns its first member.
  __device__ int PeelFirst(int64_t& index) const {
    int strip = static_cast<int>(count.Peel(index));
    const int residue = residues.Peel(strip);
    return residue + strip * kStrip * spacing;
  }

  int spacing;
  Divisor<int> residues;
  Divisor<int64_t> count;
};

// Positions that lie this far apart read the same pixels, through taps TapSpacing apart.
int PositionSpacing(const Walk& walk) {
  return walk.dilation / std::gcd(walk.stride, walk.dilation);
}
int TapSpacing(const Walk& walk) { return walk.stride / std::gcd(walk.stride, walk.dilation); }

// A row of packs, with zeros on both sides.
template <typename T>
struct Line {
  __device__ __forceinline__ Sums<T> operator[](int i) const {
    return static_cast<unsigned>(i) < static_cast<unsigned>(size) ? LoadWidened(data + i * step)
                                                                  : Sums<T>{};
  }

  const T* data;
  int64_t step;
  int size;
};

// sums[r] += weights[i] * source[origin + (i + r * spacing) * scale], for every i of `weights`.
template <typename T>
__device__ __forceinline__ void Correlate(const Line<T>& source, int origin, int scale, int spacing,
                                          const Line<T>& weights, Sums<T> (&sums)[kStrip]) {
#pragma unroll 1
  for (int residue = 0; residue < std::min(spacing, weights.size); ++residue) {
    Sums<T> ring[kStrip];
#pragma unroll
    for (int r = 0; r < kStrip - 1; ++r) ring[r] = source[origin + (residue + r * spacing) * scale];
#pragma unroll 1
    for (int i = residue; i < weights.size;) {
#pragma unroll
      for (int turn = 0; turn < kStrip; ++turn, i += spacing) {  // Unrolled, the ring never moves.
        if (i >= weights.size) continue;
        ring[(turn + kStrip - 1) % kStrip] = source[origin + (i + (kStrip - 1) * spacing) * scale];
        const Sums<T> weight = LoadWidened(weights.data + i * weights.step);
#pragma unroll
        for (int r = 0; r < kStrip; ++r) {
#pragma unroll
          for (int j = 0; j < kPackSize<T>; ++j) {
            sums[r][j] += weight[j] * ring[(turn + r) % kStrip][j];
          }
        }
      }
    }
  }
}

// The channels of each group on one side of a pass, and the filter's step from one to the next.
struct Side {
  Divisor<int64_t> channels;
  int64_t filter_step;
};

// The forward pass, or one phase of the input gradient. A thread takes a strip of positions.
template <typename T>
struct Slide : Kernel {
  static constexpr int kThreads = 128;
  static constexpr int kBlocksPerMultiprocessor = 4;

  __device__ void operator()(Shared&) const {
    const Walk &d = window.axes[0], &h = window.axes[1], &w = window.axes[2];
    int64_t index = ThreadInGrid();
    if (index >= threads) return;
    const int group = static_cast<int>(packs.Peel(index)) * kPackSize<T>;
    const int channel = static_cast<int>(to.channels.Peel(index));
    const int first = strips.PeelFirst(index);
    int image = static_cast<int>(index);
    const int row = h.positions.Peel(image);
    const int plane = d.positions.Peel(image);

    const int groups = static_cast<int>(packs.value()) * kPackSize<T>;
    const int64_t pitch = from.channels.value() * groups;
    const int64_t tap_pitch = pitch * to.channels.value();
    Sums<T> sums[kStrip] = {};
    for (int tap_d = 0; tap_d < d.taps.value(); ++tap_d) {
      for (int tap_h = 0; tap_h < h.taps.value(); ++tap_h) {
        const int z = d.Source(plane, tap_d), y = h.Source(row, tap_h);
        if (!d.Inside(z) || !h.Inside(y)) continue;
        const int pixel = ((image * d.source_size + z) * h.source_size + y) * w.source_size;
        const int tap =
            (d.FilterTap(tap_d) * h.filter_size + h.FilterTap(tap_h)) * w.filter_size + w.first_tap;
        const T* line = source + pixel * pitch + group;
        const T* weights = filter + tap * tap_pitch + channel * to.filter_step + group;
        for (int c = 0; c < from.channels.value(); ++c) {
          Correlate<T>({line + c * groups, pitch, w.source_size}, w.Source(first, 0), w.dilation,
                       tap_spacing,
                       {weights + c * from.filter_step, w.tap_step * tap_pitch, w.taps.value()},
                       sums);
        }
      }
    }

    const int64_t line = (image * d.target_size + d.Target(plane)) * h.target_size + h.Target(row);
    const int offset = channel * groups + group;
#pragma unroll
    for (int r = 0; r < kStrip; ++r) {
      const int position = first + r * strips.spacing;
      if (position >= w.positions.value()) break;
      const int64_t pixel = line * w.target_size + w.Target(position);
      Finish(epilogue, sums[r], offset, target + pixel * to.channels.value() * groups + offset);
    }
  }

  const T *source, *filter;
  T* target;
  conv::Epilogue<T> epilogue;
  Window window;
  Side from, to;
  Divisor<int64_t> packs;
  Strips strips;
  int tap_spacing;
  int64_t threads;
};

// The filter gradient. The output is cut into runs along its rows, and the runs into parts. A
// thread takes a strip of taps through one part.
template <typename T>
struct SumTaps : Kernel {
  static constexpr int kThreads = 128;
  static constexpr int kBlocksPerMultiprocessor = 4;
  static constexpr int kRun = 128;

  __device__ void operator()(Shared&) const {
    const Walk &d = window.axes[0], &h = window.axes[1], &w = window.axes[2];
    int64_t index = ThreadInGrid();
    if (index >= threads) return;
    const int groups = static_cast<int>(packs.value()) * kPackSize<T>;
    const int group = static_cast<int>(packs.Peel(index)) * kPackSize<T>;
    const int output = static_cast<int>(outputs.Peel(index));
    const int input = static_cast<int>(inputs.Peel(index));
    const int first = strips.PeelFirst(index);
    int part = static_cast<int>(index);
    const int tap_h = h.taps.Peel(part);
    const int tap_d = d.taps.Peel(part);

    const int64_t x_pitch = inputs.value() * groups;
    const int64_t dy_pitch = outputs.value() * groups;
    Sums<T> sums[kStrip] = {};
    for (int run = part * part_runs; run < std::min(runs, (part + 1) * part_runs); ++run) {
      int line = run;
      const int start = row_runs.Peel(line) * kRun;
      int image = line;
      const int y = h.Source(h.positions.Peel(image), tap_h);
      const int z = d.Source(d.positions.Peel(image), tap_d);
      if (!d.Inside(z) || !h.Inside(y)) continue;
      const int pixel = ((image * d.source_size + z) * h.source_size + y) * w.source_size;
      const int position = line * w.positions.value() + start;
      Correlate<T>({x + pixel * x_pitch + input * groups + group, x_pitch, w.source_size},
                   w.Source(start, first), w.stride, position_spacing,
                   {dy + position * dy_pitch + output * groups + group, dy_pitch,
                    std::min(w.positions.value() - start, int{kRun})},
                   sums);
    }

    const int64_t taps =
        int64_t{part} * window.taps + (tap_d * h.filter_size + tap_h) * w.filter_size;
#pragma unroll
    for (int r = 0; r < kStrip; ++r) {
      const int tap = first + r * strips.spacing;
      if (tap >= w.filter_size) break;
      Store(sums[r],
            parts + ((taps + tap) * inputs.value() + input) * dy_pitch + output * groups + group);
    }
  }

  const T *x, *dy;
  Accumulator<T>* parts;
  Window window;
  Divisor<int64_t> inputs, outputs, packs;
  Strips strips;
  int position_spacing;
  Divisor<int> row_runs;
  int runs, part_runs;
  int64_t threads;
};

template <typename T>
Status LaunchSlide(const conv::Problem& p, conv::Pass pass, const Window& window,
                   const conv::Operands& operands, Context& context) {
  const bool is_forward = pass == conv::Pass::kForward;
  const Side inputs = {p.group_inputs, p.output_channels()};
  const Side outputs = {p.group_outputs, p.groups};
  const Side& to = is_forward ? outputs : inputs;
  const Walk& w = window.axes[2];
  const Strips strips(w.positions.value(), PositionSpacing(w));
  const int64_t packs = p.groups / kPackSize<T>;
  const int64_t lines = window.positions / w.positions.value();
  const Slide<T> kernel = {{},
                           static_cast<const T*>(operands.first),
                           static_cast<const T*>(operands.second),
                           static_cast<T*>(operands.result),
                           operands.epilogue.As<T>(),
                           window,
                           is_forward ? inputs : outputs,
                           to,
                           packs,
                           strips,
                           TapSpacing(w),
                           lines * strips.count.value() * to.channels.value() * packs};
  return LaunchThreads(context, kernel, kernel.threads);
}

template <typename T>
Status FilterGradient(const conv::Problem& p, const conv::Operands& operands, Context& context) {
  // Enough threads to fill a large chip twice over, and sums short enough to stay accurate.
  constexpr int64_t kWantedThreads = 128 * kKiB;
  constexpr int64_t kMostPartRuns = 256;
  const Window window = ForwardWindow(p);
  const Walk& w = window.axes[2];
  const Strips strips(w.filter_size, TapSpacing(w));
  const int64_t packs = p.groups / kPackSize<T>;
  const int64_t part_threads =
      window.taps / w.filter_size * strips.count.value() * p.group_inputs * p.group_outputs * packs;
  const int64_t row_runs = CeilDiv(w.positions.value(), SumTaps<T>::kRun);
  const int64_t runs = window.positions / w.positions.value() * row_runs;
  const int64_t part_runs =
      std::min(CeilDiv(runs, CeilDiv(kWantedThreads, part_threads)), kMostPartRuns);
  const int64_t parts = CeilDiv(runs, part_runs);

  Accumulator<T>* sums = nullptr;
  TFOPS_RETURN_IF_ERROR(context.Allocate(parts * p.filter_elements(), &sums));
  const SumTaps<T> kernel = {{},
                             static_cast<const T*>(operands.first),
                             static_cast<const T*>(operands.second),
                             sums,
                             window,
                             p.group_inputs,
                             p.group_outputs,
                             packs,
                             strips,
                             PositionSpacing(w),
                             row_runs,
                             static_cast<int>(runs),
                             static_cast<int>(part_runs),
                             parts * part_threads};
  TFOPS_RETURN_IF_ERROR(LaunchThreads(context, kernel, kernel.threads));
  return SumParts(p.dtype, sums, parts, p.filter_elements(), operands.result, context);
}

}  // namespace

Status RunDepthwise(const conv::Problem& p, conv::Pass pass, const conv::Operands& operands,
                    Context& context) {
  return VisitElement(p.dtype, [&](auto zero) -> Status {
    using T = decltype(zero);
    if (pass == conv::Pass::kFilterGradient) return FilterGradient<T>(p, operands, context);
    if (pass == conv::Pass::kForward) {
      return LaunchSlide<T>(p, pass, ForwardWindow(p), operands, context);
    }
    for (const Window& window : InputGradientPhases(p).windows) {
      TFOPS_RETURN_IF_ERROR(LaunchSlide<T>(p, pass, window, operands, context));
    }
    return {};
  });
}

}  // namespace tfops::cuda
