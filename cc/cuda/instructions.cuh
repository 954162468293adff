// The instructions that CUDA C++ has no function for, as inline PTX. The emulator has a header of
// the same name, so this one holds nothing else.
//
// Tensor cores multiply a slice of the depth at a time: 32 bytes, which is 16 elements of a half
// type or 8 of float. In a warp, lane l holds the sums of rows l / 4 and l / 4 + 8, in two
// neighbouring columns of every eight, from 2 * (l % 4) on.
#ifndef TFOPS_CC_CUDA_INSTRUCTIONS_CUH_
#define TFOPS_CC_CUDA_INSTRUCTIONS_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

namespace tfops::cuda {

__device__ __forceinline__ uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts to copy 16 bytes into shared memory, or zeros if they do not exist. It is done when
// __pipeline_wait_prior says so.
__device__ __forceinline__ void CopyOrZero(void* to, const void* from, bool exists) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "{ .reg .pred absent; setp.eq.u32 absent, %2, 0;"
      "  cp.async.cg.shared.global [%0], [%1], 16, absent; }" ::"r"(SharedAddress(to)),
      "l"(from), "r"(static_cast<uint32_t>(exists)));
#else
  *static_cast<uint4*>(to) = exists ? *static_cast<const uint4*>(from) : uint4{};
#endif
}

// The bits of the nearest TF32 number. Left to themselves, tensor cores would truncate.
__device__ __forceinline__ uint32_t RoundToTf32(uint32_t bits) {
#if __CUDA_ARCH__ >= 900  // One instruction there, where the other takes three.
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#elif __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
  return bits;
}

// A warp loads four matrices of 8 rows x 16 bytes from shared memory. Lane l names row l % 8 of
// matrix l / 8, and gets word l % 4 of row l / 4 of each. Transposing is by 16-bit elements.
template <bool kTransposes>
__device__ __forceinline__ void LoadMatrices(const void* row, uint32_t (&to)[4]) {
#define TFOPS_LOAD(how)                                                                  \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                      \
               : "r"(SharedAddress(row)))
  if constexpr (kTransposes) {
    TFOPS_LOAD(".trans");
  } else {
    TFOPS_LOAD("");
  }
#undef TFOPS_LOAD
}

// A warp adds the product of a slice of 16 rows of A and 8 columns of B. Each word comes from a
// matrix as LoadMatrices deals it: `a` has rows 0-7 and 8-15 of the slice's first 16 bytes and then
// of its last, and b0 and b1 are the first and last 16 bytes of the columns.
template <typename T>
__device__ __forceinline__ void WarpMultiply(const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                                             float (&sums)[4]) {
#define TFOPS_MULTIPLY(depth, type, operands)                          \
  asm("mma.sync.aligned.m16n8k" #depth ".row.col.f32." #type "." #type \
      ".f32 {%0, %1, %2, %3}, " operands ", {%0, %1, %2, %3};"         \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])     \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, __half>) {
    TFOPS_MULTIPLY(16, f16, "{%4, %5, %6, %7}, {%8, %9}");
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    TFOPS_MULTIPLY(16, bf16, "{%4, %5, %6, %7}, {%8, %9}");
  } else {
    TFOPS_MULTIPLY(8, tf32, "{%4, %5, %6, %7}, {%8, %9}");
  }
#else
  TFOPS_MULTIPLY(8, f16, "{%4, %5}, {%8}");
  TFOPS_MULTIPLY(8, f16, "{%6, %7}, {%9}");
#endif
#undef TFOPS_MULTIPLY
}

// The rest exists on sm_90a alone. There a warpgroup, which is four warps, multiplies 64 rows
// straight from shared memory while its threads go on. Warp w holds the sums of rows 16 w and up.

// Lets products see what this thread has written to shared memory, once a barrier has passed.
__device__ __forceinline__ void PublishToProducts() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Comes between other instructions' use of a product's registers and the product.
__device__ __forceinline__ void BeginProducts() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void CommitProducts() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all committed products, and keeps the compiler from reading `sums` any earlier.
template <int kCount>
__device__ __forceinline__ void AwaitProducts(float (&sums)[kCount]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum));
}

#define TFOPS_SUMS_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define TFOPS_SUMS_64 \
  TFOPS_SUMS_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define TFOPS_SUMS_128                                                               \
  TFOPS_SUMS_64                                                                      \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define TFOPS_BIND_8(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define TFOPS_BIND_32(i) \
  TFOPS_BIND_8(i), TFOPS_BIND_8(i + 4), TFOPS_BIND_8(i + 8), TFOPS_BIND_8(i + 12)
#define TFOPS_BIND_64(i) TFOPS_BIND_32(i), TFOPS_BIND_32(i + 16)
#define TFOPS_BIND_128(i) TFOPS_BIND_64(i), TFOPS_BIND_64(i + 32)
#define TFOPS_MULTIPLY(columns, depth, type, operands, ...)                                    \
  if constexpr (2 * kCount == columns)                                                         \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k" #depth ".f32." #type "." #type \
               " {" TFOPS_SUMS_##columns "}, " operands ";"                                    \
               : TFOPS_BIND_##columns(0)                                                       \
               : __VA_ARGS__)

// Starts to add the product of one slice, of a half type. `a` and `b` are matrix descriptors.
template <typename T, bool kAAlongDepth, bool kBAlongDepth, int kCount>
__device__ __forceinline__ void WarpgroupMultiply(uint64_t a, uint64_t b, float (&sums)[kCount]) {
#define TFOPS_INPUTS "l"(a), "l"(b), "n"(int{!kAAlongDepth}), "n"(int{!kBAlongDepth})
#define TFOPS_ANY_WIDTH(type)                                                \
  TFOPS_MULTIPLY(32, 16, type, "%16, %17, 1, 1, 1, %18, %19", TFOPS_INPUTS); \
  TFOPS_MULTIPLY(64, 16, type, "%32, %33, 1, 1, 1, %34, %35", TFOPS_INPUTS); \
  TFOPS_MULTIPLY(128, 16, type, "%64, %65, 1, 1, 1, %66, %67", TFOPS_INPUTS)
  if constexpr (std::is_same_v<T, __half>) {
    TFOPS_ANY_WIDTH(f16);
  } else {
    TFOPS_ANY_WIDTH(bf16);
  }
#undef TFOPS_ANY_WIDTH
#undef TFOPS_INPUTS
}

// The same in TF32. Each warp holds its rows of A as for WarpMultiply, and B lies along the depth.
template <int kCount>
__device__ __forceinline__ void WarpgroupMultiply(const uint32_t (&a)[4], uint64_t b,
                                                  float (&sums)[kCount]) {
#define TFOPS_INPUTS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b)
  TFOPS_MULTIPLY(32, 8, tf32, "{%16, %17, %18, %19}, %20, 1, 1, 1", TFOPS_INPUTS);
  TFOPS_MULTIPLY(64, 8, tf32, "{%32, %33, %34, %35}, %36, 1, 1, 1", TFOPS_INPUTS);
  TFOPS_MULTIPLY(128, 8, tf32, "{%64, %65, %66, %67}, %68, 1, 1, 1", TFOPS_INPUTS);
#undef TFOPS_INPUTS
}

#undef TFOPS_MULTIPLY
#undef TFOPS_BIND_128
#undef TFOPS_BIND_64
#undef TFOPS_BIND_32
#undef TFOPS_BIND_8
#undef TFOPS_SUMS_128
#undef TFOPS_SUMS_64
#undef TFOPS_SUMS_32

}  // namespace tfops::cuda

#endif  // TFOPS_CC_CUDA_INSTRUCTIONS_CUH_
