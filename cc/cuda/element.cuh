// The floating-point types as the device knows them. As on the CPU, the half types are widened to
// float for arithmetic, and rounded once.
#ifndef TFOPS_CC_CUDA_ELEMENT_CUH_
#define TFOPS_CC_CUDA_ELEMENT_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "cc/base/dtype.h"
#include "cc/conv/problem.h"
#include "cc/cuda/pack.h"

namespace tfops::cuda {

// Calls `visit` with a value of the device's type for `dtype`.
template <typename Visitor>
decltype(auto) VisitElement(DType dtype, Visitor&& visit) {
  if (dtype == DType::kFloat16) return visit(__half{});
  if (dtype == DType::kBFloat16) return visit(__nv_bfloat16{});
  if (dtype == DType::kFloat32) return visit(float{});
  return visit(double{});
}

// A pack of T, widened.
template <typename T>
using Sums = Pack<Accumulator<T>, kPackSize<T>>;

// Passing through an integer vector keeps the compiler from splitting the access by element.
template <typename P>
__device__ __forceinline__ P Load(const void* from) {
  static_assert(sizeof(P) % sizeof(uint32_t) == 0);
  using Words = Pack<uint32_t, sizeof(P) / sizeof(uint32_t)>;
  const Words words = *static_cast<const Words*>(from);
  P pack;
  memcpy(static_cast<void*>(&pack), &words, sizeof(P));
  return pack;
}

template <typename P>
__device__ __forceinline__ void Store(const P& pack, void* to) {
  Pack<uint32_t, sizeof(P) / sizeof(uint32_t)> words;
  memcpy(&words, &pack, sizeof(P));
  *static_cast<decltype(words)*>(to) = words;
}

template <typename To, typename From, int kSize>
__device__ __forceinline__ Pack<To, kSize> Convert(const Pack<From, kSize>& from) {
  Pack<To, kSize> to;
#pragma unroll
  for (int i = 0; i < kSize; ++i) to[i] = static_cast<To>(from[i]);
  return to;
}

template <typename T>
__device__ __forceinline__ Sums<T> LoadWidened(const T* from) {
  return Convert<Accumulator<T>>(Load<Pack<T>>(from));
}

// Applies the epilogue to the sums of one pack of channels, and stores them.
template <typename T>
__device__ __forceinline__ void Finish(const conv::Epilogue<T>& epilogue, Sums<T> sums, int channel,
                                       T* to) {
  const auto& [bias, activation] = epilogue;
  const Sums<T> offsets = bias != nullptr ? LoadWidened(bias + channel) : Sums<T>{};
#pragma unroll
  for (int i = 0; i < kPackSize<T>; ++i) sums[i] = Activate(activation, sums[i] + offsets[i]);
  Store(Convert<T>(sums), to);
}

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_ELEMENT_CUH_
