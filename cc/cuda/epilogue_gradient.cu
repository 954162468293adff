#include <algorithm>

#include "cc/cuda/divisor.h"
#include "cc/cuda/element.cuh"
#include "cc/cuda/epilogue_gradient.h"
#include "cc/cuda/launch.cuh"
#include "cc/cuda/sum_parts.h"

namespace tfops::cuda {
namespace {

// A channel's terms are its outer x inner elements. A warp takes one part of the terms of `width`
// neighbouring channels: one if the terms are neighbours in memory, else as many as it has lanes.
template <typename T>
struct MaskAndSum : Kernel {
  using Sum = Accumulator<T>;
  static constexpr int kBatch = 4;  // `masked` may be `gradient`, so we order the loads ourselves.

  __device__ void operator()(Shared&) const {
    int64_t part = ThreadInGrid() / kWarpSize;
    const int lane = Thread() % kWarpSize;
    const int64_t channel = channel_blocks.Peel(part) * width + lane % width;
    const int sharers = kWarpSize / width;
    const int64_t begin = part * part_terms;
    const int64_t end = channel < channels ? std::min(begin + part_terms, terms) : 0;

    Sum sum = 0;
    for (int64_t term = begin + lane / width; term < end; term += kBatch * sharers) {
      int64_t offsets[kBatch];
      Sum values[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        int64_t outer = term + i * sharers;
        const bool exists = outer < end;
        const int64_t position = inner.Peel(outer);
        offsets[i] = exists ? (outer * channels + channel) * inner.value() + position : -1;
        values[i] = exists ? Masked(offsets[i]) : 0;
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (activation != conv::Activation::kNone && offsets[i] >= 0) {
          masked[offsets[i]] = static_cast<T>(values[i]);
        }
        sum += values[i];
      }
    }
    for (int distance = kWarpSize / 2; distance >= width; distance /= 2) {
      sum += __shfl_down_sync(~0u, sum, distance);
    }
    if (lane < width && begin < end) parts[part * channels + channel] = sum;
  }

  __device__ __forceinline__ Sum Masked(int64_t offset) const {
    const auto value = static_cast<Sum>(gradient[offset]);
    if (activation == conv::Activation::kNone) return value;
    return ActivationGradient(activation, static_cast<Sum>(output[offset]), value);
  }

  const T *gradient, *output;
  T* masked;
  Sum* parts;
  conv::Activation activation;
  int width;
  int64_t channels, terms, part_terms;
  Divisor<int64_t> inner, channel_blocks;
};

}  // namespace

Status RunEpilogueGradient(const conv::EpilogueGradientProblem& p,
                           const conv::EpilogueGradientOperands& operands, Context& context) {
  const int64_t terms = p.outer * p.inner;
  if (terms == 0 || p.channels == 0) {
    return context.Fill(operands.bias_gradient, 0, p.channels * SizeOf(p.dtype));
  }
  int width = 1;
  while (p.inner == 1 && width < std::min<int64_t>(p.channels, kWarpSize)) width *= 2;
  const int64_t channel_blocks = CeilDiv(p.channels, width);
  // Enough warps to fill a large chip, and sums short enough to stay accurate.
  constexpr int64_t kWantedWarps = 8192;
  const int64_t sharers = kWarpSize / width;
  const int64_t lane_terms =
      std::clamp<int64_t>(CeilDiv(terms * channel_blocks, kWantedWarps * sharers), 16, 4096);
  const int64_t parts = CeilDiv(terms, lane_terms * sharers);

  return VisitElement(p.dtype, [&](auto zero) -> Status {
    using T = decltype(zero);
    Accumulator<T>* sums = nullptr;
    TFOPS_RETURN_IF_ERROR(context.Allocate(parts * p.channels, &sums));
    const MaskAndSum<T> kernel = {{},
                                  static_cast<const T*>(operands.gradient),
                                  static_cast<const T*>(operands.output),
                                  static_cast<T*>(operands.masked),
                                  sums,
                                  p.activation,
                                  width,
                                  p.channels,
                                  terms,
                                  lane_terms * sharers,
                                  p.inner,
                                  channel_blocks};
    TFOPS_RETURN_IF_ERROR(LaunchThreads(context, kernel, parts * channel_blocks * kWarpSize));
    return SumParts(p.dtype, sums, parts, p.channels, operands.bias_gradient, context);
  });
}

}  // namespace tfops::cuda
