// Direct convolution for groups too narrow to be worth a matrix product. A pack holds one channel
// of several neighbouring groups, so all arithmetic is element by element and all access coalesced.
//
// Every pass is made of one-dimensional correlations along the last axis. A thread keeps a strip of
// their results, spaced so that they read the same source pixels, and loads each pixel once.
#include <algorithm>
#include <numeric>
#include <type_traits>
#include <vector>

#include "cc/cuda/conv_kernels.h"
#include "cc/cuda/element.cuh"
#include "cc/cuda/launch.cuh"
#include "cc/cuda/sum_parts.h"
#include "cc/cuda/window.h"

namespace tfops::cuda {
namespace {

// The positions that a thread takes at once. Their sums fill 32 registers.
template <typename T>
constexpr int kPositions = 32 * sizeof(float) / sizeof(Sums<T>);

// [0, size) dealt into strips of kStrip, whose members lie `spacing` apart.
template <int kStrip, typename Index>
struct Strips {
  Strips(int size = 1, int spacing = 1)
      : spacing(spacing),
        residues(std::min(size, spacing)),
        count(residues.value() * CeilDiv(size, int64_t{kStrip} * spacing)) {}

  // Peels a strip off `index`, and returns its first member.
  __device__ int PeelFirst(Index& index) const {
    int strip = static_cast<int>(count.Peel(index));
    const int residue = residues.Peel(strip);
    return residue + strip * kStrip * spacing;
  }

  int spacing;
  Divisor<int> residues;
  Divisor<Index> count;
};

// Positions that lie this far apart read the same pixels, through taps TapSpacing apart.
int PositionSpacing(const Walk& walk) {
  return walk.dilation / std::gcd(walk.stride, walk.dilation);
}
int TapSpacing(const Walk& walk) { return walk.stride / std::gcd(walk.stride, walk.dilation); }

// Calls `visit` with the taps that a thread takes at once: all that share its pixels, up to seven.
template <typename Visitor>
Status VisitTaps(const Walk& walk, Visitor visit) {
  const int64_t taps = CeilDiv(walk.taps.value(), TapSpacing(walk));
  if (taps <= 3) return visit(std::integral_constant<int, 3>());
  if (taps <= 5) return visit(std::integral_constant<int, 5>());
  return visit(std::integral_constant<int, 7>());
}

// A row of packs.
template <typename T>
struct Line {
  // Reads packs that lie `spacing` apart. Those outside the line are zero.
  template <int kSize>
  __device__ __forceinline__ void Read(int first, int spacing, Words (&to)[kSize]) const {
    const T* from = data + first * step;
#pragma unroll
    for (int i = 0; i < kSize; ++i, first += spacing, from += spacing * step) {
      const bool exists = static_cast<unsigned>(first) < static_cast<unsigned>(size);
      to[i] = exists ? Load<Words>(from) : Words{};
    }
  }

  const T* data;
  int64_t step;
  int size;
};

// sums[r] += weights[i] * source[origin + (i + r * spacing) * scale], for every i of `weights`.
// All loads for kBatch weights are issued before the first is used, so their latencies overlap.
template <int kBatch, typename T, int kStrip>
__device__ __forceinline__ void Correlate(const Line<T>& source, int origin, int scale, int spacing,
                                          const Line<T>& weights, Sums<T> (&sums)[kStrip]) {
#pragma unroll 1
  for (int residue = 0; residue < std::min(spacing, weights.size); ++residue) {
#pragma unroll 1
    for (int first = residue; first < weights.size; first += kBatch * spacing) {
      Words pixels[kStrip + kBatch - 1], batch[kBatch];
      source.Read(origin + first * scale, spacing * scale, pixels);
      weights.Read(first, spacing, batch);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (i > 0 && first + i * spacing >= weights.size) break;  // A zero would not cancel a NaN.
        const Sums<T> weight = Widen<T>(batch[i]);
#pragma unroll
        for (int r = 0; r < kStrip; ++r) {
          const Sums<T> pixel = Widen<T>(pixels[i + r]);
#pragma unroll
          for (int j = 0; j < kPackSize<T>; ++j) sums[r][j] += weight[j] * pixel[j];
        }
      }
    }
  }
}

// The channels of each group on one side of a pass, and the filter's step from one to the next.
struct Side {
  Divisor<int> channels;
  int64_t filter_step;
};

// The forward pass, or one phase of the input gradient. A thread takes a strip of positions.
// It is a job for InTurns.
template <typename T, int kTaps>
struct Slide : Kernel {
  static constexpr int kThreads = 128;
  static constexpr int kBlocksPerMultiprocessor = kTaps == 3 ? 4 : 3;
  static constexpr int kStrip = kPositions<T>;

  __device__ __forceinline__ void operator()(Shared&, int block) const {
    const Walk &d = window.axes[0], &h = window.axes[1], &w = window.axes[2];
    int image = block * kThreads + Thread();
    if (image >= threads) return;
    const int group = packs.Peel(image) * kPackSize<T>;
    const int channel = to.channels.Peel(image);
    // Rows come first, since a strip shares more pixels with the one below than the one beside it.
    const int row = h.positions.Peel(image);
    const int first = strips.PeelFirst(image);
    const int plane = d.positions.Peel(image);

    const int groups = packs.value() * kPackSize<T>;
    const int64_t pitch = from.channels.value() * groups;
    const int64_t tap_pitch = pitch * to.channels.value();
    Sums<T> sums[kStrip] = {};
#pragma unroll 1
    for (int tap_d = 0; tap_d < d.taps.value(); ++tap_d) {
#pragma unroll 1
      for (int tap_h = 0; tap_h < h.taps.value(); ++tap_h) {
        const int z = d.Source(plane, tap_d), y = h.Source(row, tap_h);
        if (!d.Inside(z) || !h.Inside(y)) continue;
        const int pixel = ((image * d.source_size + z) * h.source_size + y) * w.source_size;
        const int tap =
            (d.FilterTap(tap_d) * h.filter_size + h.FilterTap(tap_h)) * w.filter_size + w.first_tap;
        const T* line = source + pixel * pitch + group;
        const T* weights = filter + tap * tap_pitch + channel * to.filter_step + group;
#pragma unroll 1
        for (int c = 0; c < from.channels.value(); ++c) {
          Correlate<kTaps, T>(
              {line + c * groups, pitch, w.source_size}, w.Source(first, 0), w.dilation,
              tap_spacing, {weights + c * from.filter_step, w.tap_step * tap_pitch, w.taps.value()},
              sums);
        }
      }
    }

    const int64_t line = (image * d.target_size + d.Target(plane)) * h.target_size + h.Target(row);
    const int offset = channel * groups + group;
    const Finisher<T> finish(epilogue, offset);
#pragma unroll
    for (int r = 0; r < kStrip; ++r) {
      const int position = first + r * strips.spacing;
      if (position >= w.positions.value()) break;
      const int64_t pixel = line * w.target_size + w.Target(position);
      finish(sums[r], target + pixel * to.channels.value() * groups + offset);
    }
  }

  const T *source, *filter;
  T* target;
  conv::Epilogue<T> epilogue;
  Window window;
  Side from, to;
  Divisor<int> packs;
  Strips<kStrip, int> strips;
  int tap_spacing, threads;
  int64_t blocks;
};

// The filter gradient. The output is cut into runs along its rows, and the runs into parts. A
// thread takes a strip of taps through one part.
template <typename T, int kStrip>
struct SumTaps : Kernel {
  static constexpr int kThreads = 128;
  static constexpr int kBlocksPerMultiprocessor = kStrip == 3 ? 4 : 3;
  // Of positions: as many as the registers hold.
  static constexpr int kBatch = sizeof(T) > 2 ? 7 : kStrip == 3 ? 6 : 4;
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
#pragma unroll 1
    for (int run = part * part_runs; run < std::min(runs, (part + 1) * part_runs); ++run) {
      int line = run;
      const int start = row_runs.Peel(line) * kRun;
      int image = line;
      const int y = h.Source(h.positions.Peel(image), tap_h);
      const int z = d.Source(d.positions.Peel(image), tap_d);
      if (!d.Inside(z) || !h.Inside(y)) continue;
      const int pixel = ((image * d.source_size + z) * h.source_size + y) * w.source_size;
      const int position = line * w.positions.value() + start;
      Correlate<kBatch, T>({x + pixel * x_pitch + input * groups + group, x_pitch, w.source_size},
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
  Strips<kStrip, int64_t> strips;
  int position_spacing;
  Divisor<int> row_runs;
  int runs, part_runs;
  int64_t threads;
};

template <typename T, int kTaps>
Status LaunchSlides(const conv::Problem& p, conv::Pass pass, const std::vector<Window>& windows,
                    const conv::Operands& operands, Context& context) {
  using Job = Slide<T, kTaps>;
  const bool is_forward = pass == conv::Pass::kForward;
  const Side inputs = {p.group_inputs, p.output_channels()};
  const Side outputs = {p.group_outputs, p.groups};
  const Side& to = is_forward ? outputs : inputs;
  const int64_t packs = p.groups / kPackSize<T>;
  std::vector<Job> jobs;
  for (const Window& window : windows) {
    const Walk& w = window.axes[2];
    const Strips<Job::kStrip, int> strips(w.positions.value(), PositionSpacing(w));
    const int64_t lines = window.positions / w.positions.value();
    const int64_t threads = lines * strips.count.value() * to.channels.value() * packs;
    jobs.push_back({{},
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
                    static_cast<int>(threads),
                    CeilDiv(threads, Job::kThreads)});
  }
  return LaunchInTurns<kUsualPhases>(context, jobs);
}

template <typename T, int kTaps>
Status FilterGradient(const conv::Problem& p, const Window& window, const conv::Operands& operands,
                      Context& context) {
  using Sum = SumTaps<T, kTaps>;
  // As many threads as a large chip holds at once, and sums short enough to stay accurate.
  constexpr int64_t kWantedThreads =
      kMultiprocessors * Sum::kBlocksPerMultiprocessor * Sum::kThreads;
  constexpr int64_t kMostPartRuns = 256;
  const Walk& w = window.axes[2];
  const Strips<kTaps, int64_t> strips(w.filter_size, TapSpacing(w));
  const int64_t packs = p.groups / kPackSize<T>;
  const int64_t part_threads =
      window.taps / w.filter_size * strips.count.value() * p.group_inputs * p.group_outputs * packs;
  const int64_t row_runs = CeilDiv(w.positions.value(), Sum::kRun);
  const int64_t runs = window.positions / w.positions.value() * row_runs;
  const int64_t part_runs =
      std::min(CeilDiv(runs, std::max<int64_t>(kWantedThreads / part_threads, 1)), kMostPartRuns);
  const int64_t parts = CeilDiv(runs, part_runs);

  Accumulator<T>* sums = nullptr;
  TFOPS_RETURN_IF_ERROR(context.Allocate(parts * p.filter_elements(), &sums));
  const Sum kernel = {{},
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
  const std::vector<Window> windows = pass == conv::Pass::kInputGradient
                                          ? InputGradientPhases(p).windows
                                          : std::vector{ForwardWindow(p)};
  if (windows.empty()) return {};
  return VisitElement(p.dtype, [&](auto zero) {
    using T = decltype(zero);
    // No phase has more taps than the first.
    return VisitTaps(windows.front().axes[2], [&](auto taps) {
      return pass == conv::Pass::kFilterGradient
                 ? FilterGradient<T, taps>(p, windows.front(), operands, context)
                 : LaunchSlides<T, taps>(p, pass, windows, operands, context);
    });
  });
}

}  // namespace tfops::cuda
