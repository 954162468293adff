// The three passes are one matrix product, over matrices that exist only as address arithmetic:
//
//   pass              rows              columns            depth
//   forward           output pixels     output channels    taps x input channels
//   input gradient    input pixels      input channels     taps x output channels
//   filter gradient   taps x inputs     output channels    output pixels
//
// An iterator finds a pack of an operand from its outer index (row of A, column of B) and its
// depth. It takes each index apart separately, so that a kernel can do the outer ones once, and the
// depth once a step. kAlongDepth says which way a pack runs. Sizes are those of one group.
#ifndef TFOPS_CC_CUDA_GEMM_ITERATORS_CUH_
#define TFOPS_CC_CUDA_GEMM_ITERATORS_CUH_

#include <cstdint>

#include "cc/cuda/element.cuh"
#include "cc/cuda/window.h"

namespace tfops::cuda {

struct Address {
  int64_t offset;
  bool exists;  // If not, the pack is zero: it is padding, or past the matrix's edge.
};

// The patches that a window cuts out of an image: positions by taps x channels.
template <typename T, bool kTapsAreDepth>
struct Patches {
  static constexpr bool kAlongDepth = kTapsAreDepth;

  // A position's or a tap's share of a source's coordinates.
  struct Share {
    int at[conv::kAxes];
    uint32_t pixel;  // May wrap around, but not in a sum that is inside the image.
    int channel;
  };
  static constexpr int kNowhere = -(1 << 30);

  __device__ __forceinline__ Share Flattened(Share share, int image, bool exists) const {
    share.pixel = image;
#pragma unroll
    for (int i = 0; i < conv::kAxes; ++i) {
      share.pixel = share.pixel * window.axes[i].source_size + share.at[i];
    }
    if (!exists) share.at[0] = kNowhere;
    return share;
  }

  __device__ __forceinline__ Share Position(int index) const {
    const bool exists = index < window.positions;
    Share share = {};
#pragma unroll
    for (int i = conv::kAxes - 1; i >= 0; --i) {
      share.at[i] = window.axes[i].Source(window.axes[i].positions.Peel(index), 0);
    }
    return Flattened(share, index, exists);
  }

  __device__ __forceinline__ Share Tap(int index, int group) const {
    Share share = {};
    share.channel = group * channels.value() + channels.Peel(index);
    const bool exists = index < window.taps;
#pragma unroll
    for (int i = conv::kAxes - 1; i >= 0; --i) {
      share.at[i] = window.axes[i].taps.Peel(index) * window.axes[i].dilation;
    }
    return Flattened(share, 0, exists);
  }

  __device__ __forceinline__ Share Outer(int index, int group) const {
    Share share = kTapsAreDepth ? Position(index) : Tap(index, group);
    // Hides where these came from, or nvcc saves their registers by dividing again in every step.
    asm volatile("" : "+r"(share.at[0]), "+r"(share.at[1]), "+r"(share.at[2]), "+r"(share.pixel));
    return share;
  }
  __device__ __forceinline__ Share Depth(int index, int group) const {
    return kTapsAreDepth ? Tap(index, group) : Position(index);
  }

  __device__ __forceinline__ Address Find(const Share& a, const Share& b) const {
    bool exists = true;
#pragma unroll
    for (int i = 0; i < conv::kAxes; ++i) exists &= window.axes[i].Inside(a.at[i] + b.at[i]);
    const uint64_t pixel = a.pixel + b.pixel;
    return {static_cast<int64_t>(pixel * pitch + (a.channel + b.channel)), exists};
  }

  const T* data;
  Window window;
  Divisor<int> channels;
  uint32_t pitch;  // Of a pixel: the channels of all groups.
};

// A row-major matrix with depth down its rows: the filter, or the output gradient.
template <typename T>
struct Dense {
  static constexpr bool kAlongDepth = false;
  using Share = Address;

  __device__ __forceinline__ Share Outer(int column, int group) const {
    return {group * columns + column, column < columns};
  }
  __device__ __forceinline__ Share Depth(int row, int) const {
    return {int64_t{row} * pitch, row < rows};
  }
  __device__ __forceinline__ Address Find(const Share& a, const Share& b) const {
    return {a.offset + b.offset, a.exists && b.exists};
  }

  const T* data;
  int rows, columns, pitch;
};

// The filter as the input gradient needs it: input channels by one phase's taps x output channels.
template <typename T>
struct PhaseFilter {
  static constexpr bool kAlongDepth = true;
  using Share = Address;

  __device__ __forceinline__ Share Outer(int input, int group) const {
    return {int64_t{input} * pitch + group * outputs.value(), input < inputs};
  }
  __device__ __forceinline__ Share Depth(int index, int) const {
    const int output = outputs.Peel(index);
    const bool exists = index < window.taps;
    int row = 0;
    int step = inputs;
#pragma unroll
    for (int i = conv::kAxes - 1; i >= 0; --i) {
      const Walk& walk = window.axes[i];
      row += walk.FilterTap(walk.taps.Peel(index)) * step;
      step *= walk.filter_size;
    }
    return {int64_t{row} * pitch + output, exists};
  }
  __device__ __forceinline__ Address Find(const Share& a, const Share& b) const {
    return {a.offset + b.offset, a.exists && b.exists};
  }

  const T* data;
  Window window;
  Divisor<int> outputs;
  int inputs, pitch;
};

// Writes a row of the product to the pixel that the window's position stands for.
template <typename T>
struct ImageWriter {
  __device__ __forceinline__ int Pixel(int position) const {
    int pixel = 0;
    int step = 1;
#pragma unroll
    for (int i = conv::kAxes - 1; i >= 0; --i) {
      const Walk& walk = window.axes[i];
      pixel += walk.Target(walk.positions.Peel(position)) * step;
      step *= walk.target_size;
    }
    return position * step + pixel;
  }

  __device__ __forceinline__ void Write(int, int row, int channel, const Sums<T>& sums) const {
    const int pixel = is_dense ? row : Pixel(row);
    Finish(epilogue, sums, channel, data + int64_t{pixel} * pitch + channel);
  }

  T* data;
  Window window;
  bool is_dense;  // The positions are all the pixels.
  int pitch;
  conv::Epilogue<T> epilogue;
};

// Writes the product over one part of the depth, unrounded, for SumParts.
template <typename T>
struct PartWriter {
  __device__ __forceinline__ void Write(int part, int row, int channel, const Sums<T>& sums) const {
    Store(sums, data + (int64_t{part} * rows + row) * pitch + channel);
  }

  Accumulator<T>* data;
  int rows, pitch;
};

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_GEMM_ITERATORS_CUH_
