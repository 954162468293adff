// The vector type of the instruction set being compiled, for *_simd.cc files only (see isa.h).
//
// Vec is a GCC vector, so operators, comparisons and subscripts work on it. The build turns
// contraction off: a multiply-add is fused exactly where it says Fma, so a value has the same bits
// whichever tile shape or tail computes it.
#ifndef TFOPS_CC_SIMD_VEC_H_
#define TFOPS_CC_SIMD_VEC_H_

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "cc/simd/isa.h"

#if defined(TFOPS_ISA_AVX512) || defined(TFOPS_ISA_AVX2)
#include <immintrin.h>
#elif defined(TFOPS_ISA_NEON)
#include <arm_neon.h>
#endif

#ifdef TFOPS_ISA_AVX512
#define TFOPS_ISA_NAMESPACE avx512
#elif defined(TFOPS_ISA_AVX2)
#define TFOPS_ISA_NAMESPACE avx2
#elif defined(TFOPS_ISA_NEON)
#define TFOPS_ISA_NAMESPACE neon
#else
#define TFOPS_ISA_NAMESPACE generic
#endif

#define TFOPS_INLINE inline __attribute__((always_inline))
// Arrays of vectors stay in registers only when every loop over them is unrolled.
#define TFOPS_UNROLL _Pragma("GCC unroll 64")
// Hides an integer or a pointer, or GCC hoists all that an unrolled loop derives from it, and
// spills it.
#define TFOPS_OPAQUE(value) asm volatile("" : "+r"(value))

namespace tfops::simd {
inline namespace TFOPS_ISA_NAMESPACE {

#ifdef TFOPS_ISA_AVX512
inline constexpr Isa kIsa = Isa::kAvx512;
inline constexpr int kVectorBytes = 64;
inline constexpr int kRegisters = 32;
#elif defined(TFOPS_ISA_AVX2)
inline constexpr Isa kIsa = Isa::kAvx2;
inline constexpr int kVectorBytes = 32;
inline constexpr int kRegisters = 16;
#elif defined(TFOPS_ISA_NEON)
inline constexpr Isa kIsa = Isa::kNeon;
inline constexpr int kVectorBytes = 16;
inline constexpr int kRegisters = 32;
#else
inline constexpr Isa kIsa = Isa::kGeneric;
inline constexpr int kVectorBytes = 16;
inline constexpr int kRegisters = 16;
#endif

template <typename T, int kBytes>
struct VectorOf {
  using Type [[gnu::vector_size(kBytes)]] = T;
};

// There is none of a half type. Without the condition, g++ 10 fails on an overload that would make
// one, instead of passing it over.
template <typename T, int kBytes = kVectorBytes>
using Vec = typename VectorOf<std::enable_if_t<std::is_arithmetic_v<T>, T>, kBytes>::Type;

template <typename T>
inline constexpr int64_t kLanes = kVectorBytes / sizeof(T);

// Calls `visit` with min(value, kMost) as a compile-time constant.
template <int kMost, typename Visit>
TFOPS_INLINE void WithConstant(int64_t value, Visit visit) {
  if constexpr (kMost > 1) {
    if (value < kMost) return WithConstant<kMost - 1>(value, visit);
  }
  visit(std::integral_constant<int, kMost>());
}

// No load or store needs alignment.
template <typename T>
TFOPS_INLINE Vec<T> Load(const T* from) {
  Vec<T> v;
  std::memcpy(&v, from, sizeof(v));
  return v;
}

// For a vector with several uses, into each of which GCC would otherwise fold a load of its own.
template <typename T>
TFOPS_INLINE Vec<T> LoadOnce(const T* from) {
  Vec<T> v = Load(from);
#if defined(TFOPS_ISA_AVX512) || defined(TFOPS_ISA_AVX2)
  asm("" : "+v"(v));
#endif
  return v;
}

template <typename T>
TFOPS_INLINE void Store(Vec<T> v, T* to) {
  std::memcpy(to, &v, sizeof(v));
}

// The lower or the upper half of the lanes. GCC would split a plain conversion in two.
TFOPS_INLINE Vec<double> HalfAsDoubles(Vec<float> v, bool upper) {
#ifdef TFOPS_ISA_AVX512
  const __m256d half = upper ? _mm512_maskz_extractf64x4_pd(0xf, __m512d(v), 1)
                             : _mm512_maskz_extractf64x4_pd(0xf, __m512d(v), 0);
  return _mm512_maskz_cvtps_pd(0xff, __m256(half));
#elif defined(TFOPS_ISA_AVX2)
  return _mm256_cvtps_pd(upper ? _mm256_extractf128_ps(v, 1) : _mm256_castps256_ps128(v));
#else
  return upper ? Vec<double>{v[2], v[3]} : Vec<double>{v[0], v[1]};
#endif
}

// Subtracting zero keeps every value, -0 included, so it compiles to a bare broadcast.
template <typename T>
TFOPS_INLINE Vec<T> Broadcast(T value) {
  return value - Vec<T>{};
}

// a * b + c.
template <typename V>
TFOPS_INLINE V Fma(V a, V b, V c) {
  [[maybe_unused]] constexpr bool kSingle = sizeof(a[0]) == 4;
#ifdef TFOPS_ISA_AVX512
  if constexpr (kSingle) return _mm512_fmadd_ps(a, b, c);
  if constexpr (!kSingle) return _mm512_fmadd_pd(a, b, c);
#elif defined(TFOPS_ISA_AVX2)
  if constexpr (kSingle) return _mm256_fmadd_ps(a, b, c);
  if constexpr (!kSingle) return _mm256_fmadd_pd(a, b, c);
#elif defined(TFOPS_ISA_NEON)
  if constexpr (kSingle) return vfmaq_f32(c, a, b);
  if constexpr (!kSingle) return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

TFOPS_INLINE Vec<float> SquareRoot(Vec<float> x) {
#ifdef TFOPS_ISA_AVX512
  return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(TFOPS_ISA_AVX2)
  return _mm256_sqrt_ps(x);
#elif defined(TFOPS_ISA_NEON)
  return vsqrtq_f32(x);
#else
  for (int lane = 0; lane < kLanes<float>; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
#endif
}

TFOPS_INLINE Vec<double> SquareRoot(Vec<double> x) {
#ifdef TFOPS_ISA_AVX512
  return _mm512_maskz_sqrt_pd(0xff, x);
#elif defined(TFOPS_ISA_AVX2)
  return _mm256_sqrt_pd(x);
#else
  for (int lane = 0; lane < kLanes<double>; ++lane) x[lane] = __builtin_sqrt(x[lane]);
  return x;
#endif
}

// These keep an x that is NaN. On x86 each is one instruction, which GCC does not find by itself.
template <typename V>
TFOPS_INLINE V AtLeast(V bound, V x) {
#if defined(TFOPS_ISA_AVX512) || defined(TFOPS_ISA_AVX2)
  if constexpr (sizeof(x[0]) == 4) {
    asm("vmaxps %0, %1, %0" : "+v"(x) : "v"(bound));
    return x;
  }
#endif
  return x < bound ? bound : x;
}

template <typename V>
TFOPS_INLINE V AtMost(V bound, V x) {
#if defined(TFOPS_ISA_AVX512) || defined(TFOPS_ISA_AVX2)
  if constexpr (sizeof(x[0]) == 4) {
    asm("vminps %0, %1, %0" : "+v"(x) : "v"(bound));
    return x;
  }
#endif
  return x > bound ? bound : x;
}

// A bit for each lane that is not zero, as a NaN is not.
TFOPS_INLINE uint64_t NonzeroLanes(Vec<float> v) {
#ifdef TFOPS_ISA_AVX512
  return _mm512_cmp_ps_mask(v, Vec<float>{}, _CMP_NEQ_UQ);
#elif defined(TFOPS_ISA_AVX2)
  return static_cast<uint32_t>(_mm256_movemask_ps(__m256(v != 0)));
#else
  uint64_t bits = 0;
  for (int lane = 0; lane < kLanes<float>; ++lane) bits |= uint64_t{v[lane] != 0} << lane;
  return bits;
#endif
}

// For floats, Exchange(v, PartnersAt(distance))[i] is v[i ^ distance]. SSE2 has no such shuffle.
inline constexpr bool kCanExchange = kIsa != Isa::kGeneric;
using LanePartners = Vec<int32_t>;

TFOPS_INLINE LanePartners PartnersAt(int64_t distance) {
  static constexpr int32_t kWords[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const LanePartners words = Load(kWords) ^ static_cast<int32_t>(distance);
  return kIsa == Isa::kNeon ? words * 0x04040404 + 0x03020100 : words;  // NEON numbers bytes.
}

template <typename V>
TFOPS_INLINE V Exchange([[maybe_unused]] V v, [[maybe_unused]] LanePartners partners) {
#ifdef TFOPS_ISA_AVX512
  return V(_mm512_maskz_permutexvar_ps(0xffff, __m512i(partners), __m512(v)));
#elif defined(TFOPS_ISA_AVX2)
  return V(_mm256_permutevar8x32_ps(__m256(v), __m256i(partners)));
#elif defined(TFOPS_ISA_NEON)
  return V(vqtbl1q_u8(uint8x16_t(v), uint8x16_t(partners)));
#else
  static_assert(sizeof(V) == 0, "check kCanExchange first");
#endif
}

// Loads `count` lanes, from 0 to all, and zeroes the rest. It touches no memory beyond them.
template <typename T>
TFOPS_INLINE Vec<T> LoadFirst(const T* from, int64_t count) {
  static_assert(sizeof(T) % 4 == 0);
#ifdef TFOPS_ISA_AVX512
  const int64_t words = count * int64_t{sizeof(T) / 4};
  return Vec<T>(_mm512_maskz_loadu_ps(static_cast<__mmask16>((1u << words) - 1), from));
#else
  // AVX2 has a masked load, but under qemu it faults on the lanes that it leaves out.
  Vec<T> v = {};
  TFOPS_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < count) v[lane] = from[lane];
  }
  return v;
#endif
}

// Stores the first `count` lanes, from 0 to all.
template <typename T>
TFOPS_INLINE void StoreFirst(Vec<T> v, T* to, int64_t count) {
  static_assert(sizeof(T) % 4 == 0);
#ifdef TFOPS_ISA_AVX512
  const int64_t words = count * int64_t{sizeof(T) / 4};
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1u << words) - 1), __m512(v));
#else
  // AVX2 has a masked store, but AMD's is microcoded, and slower than these branches.
  if (count == kLanes<T>) return Store(v, to);
  TFOPS_UNROLL
  for (int lane = 0; lane < kLanes<T> - 1; ++lane) {
    if (lane < count) to[lane] = v[lane];
  }
#endif
}

}  // namespace TFOPS_ISA_NAMESPACE
}  // namespace tfops::simd

#endif  // TFOPS_CC_SIMD_VEC_H_
