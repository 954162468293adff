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

// What a product's iterators and its writer have in common. They are all handed the same one, so
// that the compiler does the divisions that they share only once.
struct Sweep {
  Window window;
  Divisor<int> channels;  // Of one group of the image that the window slides over.
};

// With a pitch of 32 bits, in bytes, this is one instruction.
__device__ __forceinline__ const void* Row(const void* first, uint32_t row, uint32_t pitch_bytes) {
  return static_cast<const char*>(first) + uint64_t{row} * pitch_bytes;
}

struct Address {
  const void* pack;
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

  __device__ __forceinline__ static Share Flattened(const Window& window, Share share, int image,
                                                    bool exists) {
    share.pixel = image;
#pragma unroll
    for (int i = 0; i < conv::kAxes; ++i) {
      share.pixel = share.pixel * window.axes[i].source_size + share.at[i];
    }
    if (!exists) share.at[0] = kNowhere;
    return share;
  }

  __device__ __forceinline__ static Share Position(const Window& window, int index) {
    const bool exists = index < window.positions;
    Share share = {};
#pragma unroll
    for (int i = conv::kAxes - 1; i >= 0; --i) {
      share.at[i] = window.axes[i].Source(window.axes[i].positions.Peel(index), 0);
    }
    return Flattened(window, share, index, exists);
  }

  __device__ __forceinline__ static Share Tap(const Sweep& sweep, int index, int group) {
    const auto& [window, channels] = sweep;
    Share share = {};
    share.channel = group * channels.value() + channels.Peel(index);
    const bool exists = index < window.taps;
    const TapPoint tap = window.Tap(index);
#pragma unroll
    for (int i = 0; i < conv::kAxes; ++i) {  // Past the last tap, the product may wrap around.
      share.at[i] = static_cast<int>(static_cast<uint32_t>(tap[i]) * window.axes[i].dilation);
    }
    return Flattened(window, share, 0, exists);
  }

  __device__ __forceinline__ Share Outer(const Sweep& sweep, int index, int group) const {
    Share share = kTapsAreDepth ? Position(sweep.window, index) : Tap(sweep, index, group);
    // Hides where these came from, or nvcc saves their registers by dividing again in every step.
    asm volatile("" : "+r"(share.at[0]), "+r"(share.at[1]), "+r"(share.at[2]), "+r"(share.pixel));
    return share;
  }
  __device__ __forceinline__ Share Depth(const Sweep& sweep, int index, int group) const {
    return kTapsAreDepth ? Tap(sweep, index, group) : Position(sweep.window, index);
  }

  __device__ __forceinline__ Address Find(const Sweep& sweep, const Share& a,
                                          const Share& b) const {
    bool exists = true;
#pragma unroll
    for (int i = 0; i < conv::kAxes; ++i) exists &= sweep.window.axes[i].Inside(a.at[i] + b.at[i]);
    return {Row(data + (a.channel + b.channel), a.pixel + b.pixel, pitch_bytes), exists};
  }

  const T* data;
  uint32_t pitch_bytes;  // Of a pixel: the channels of all groups.
};

// An index's share of a place in a row-major matrix.
struct MatrixShare {
  uint32_t row, column;
  bool exists;
};

template <typename T>
struct Matrix {
  using Share = MatrixShare;

  __device__ __forceinline__ Address Find(const Sweep&, const Share& a, const Share& b) const {
    return {Row(data + a.column + b.column, a.row + b.row, pitch_bytes), a.exists && b.exists};
  }

  const T* data;
  uint32_t pitch_bytes;
};

// A matrix with depth down its rows: the filter, or the output gradient.
template <typename T>
struct Dense : Matrix<T> {
  static constexpr bool kAlongDepth = false;

  __device__ __forceinline__ MatrixShare Outer(const Sweep&, int column, int group) const {
    return {0, static_cast<uint32_t>(group * columns + column), column < columns};
  }
  __device__ __forceinline__ MatrixShare Depth(const Sweep&, int row, int) const {
    return {static_cast<uint32_t>(row), 0, row < rows};
  }

  int rows, columns;
};

// A filter of [tap, column, group, channel], as the input gradient finds it: columns by the
// window's taps x channels.
template <typename T>
struct PhaseFilter : Matrix<T> {
  static constexpr bool kAlongDepth = true;

  __device__ __forceinline__ MatrixShare Outer(const Sweep&, int column, int) const {
    return {static_cast<uint32_t>(column), 0, column < columns};
  }
  __device__ __forceinline__ MatrixShare Depth(const Sweep& sweep, int index, int group) const {
    const auto& [window, channels] = sweep;
    const uint32_t channel = group * channels.value() + channels.Peel(index);
    const TapPoint tap = window.Tap(index);
    uint32_t row = 0;
#pragma unroll
    for (int i = 0; i < conv::kAxes; ++i) {
      row = row * window.axes[i].filter_size + window.axes[i].FilterTap(tap[i]);
    }
    return {row * columns, channel, index < window.taps};
  }

  int columns;
};

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_GEMM_ITERATORS_CUH_
