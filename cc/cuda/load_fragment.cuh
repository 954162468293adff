// wmma::load_matrix_sync, for a matrix in shared memory.
//
// For bfloat16 and TF32, nvcc 13 forgets where the matrix lies, and fetches it word by word through
// generic addresses: up to eight times the instructions that float16 takes. This issues the same
// PTX instruction as that function does, but names the state space.
#ifndef TFOPS_CC_CUDA_LOAD_FRAGMENT_CUH_
#define TFOPS_CC_CUDA_LOAD_FRAGMENT_CUH_

#include <cuda_bf16.h>
#include <mma.h>

#include <cstdint>

namespace tfops::cuda {

namespace wmma = nvcuda::wmma;

template <typename Fragment, typename T>
__device__ __forceinline__ void LoadFragment(Fragment& to, const T* from, unsigned pitch) {
  wmma::load_matrix_sync(to, from, pitch);
}

#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
#define TFOPS_LOAD_FRAGMENT(use, order, depth, Precision, T, type)                            \
  __device__ __forceinline__ void LoadFragment(                                               \
      wmma::fragment<wmma::matrix_##use, 16, 16, depth, Precision, wmma::order##_major>& to,  \
      const T* from, unsigned pitch) {                                                        \
    uint32_t words[4];                                                                        \
    static_assert(sizeof(words) == sizeof(to));                                               \
    asm volatile("wmma.load." #use ".sync.aligned." #order ".m16n16k" #depth ".shared." #type \
                 " {%0, %1, %2, %3}, [%4], %5;"                                               \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])             \
                 : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(from))), "r"(pitch)     \
                 : "memory");                                                                 \
    memcpy(static_cast<void*>(&to), words, sizeof(words));                                    \
  }

TFOPS_LOAD_FRAGMENT(a, row, 16, __nv_bfloat16, __nv_bfloat16, bf16)
TFOPS_LOAD_FRAGMENT(a, col, 16, __nv_bfloat16, __nv_bfloat16, bf16)
TFOPS_LOAD_FRAGMENT(b, row, 16, __nv_bfloat16, __nv_bfloat16, bf16)
TFOPS_LOAD_FRAGMENT(b, col, 16, __nv_bfloat16, __nv_bfloat16, bf16)
TFOPS_LOAD_FRAGMENT(a, row, 8, wmma::precision::tf32, float, tf32)
TFOPS_LOAD_FRAGMENT(a, col, 8, wmma::precision::tf32, float, tf32)
TFOPS_LOAD_FRAGMENT(b, row, 8, wmma::precision::tf32, float, tf32)
TFOPS_LOAD_FRAGMENT(b, col, 8, wmma::precision::tf32, float, tf32)
#undef TFOPS_LOAD_FRAGMENT
#endif

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_LOAD_FRAGMENT_CUH_
