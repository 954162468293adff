// Loads that widen the half types to float, and stores that round back as base/dtype.h does. With
// these overloads a kernel can be written once for all four storage types.
#ifndef TFOPS_CC_SIMD_HALF_H_
#define TFOPS_CC_SIMD_HALF_H_

#include <cstring>

#include "cc/base/dtype.h"
#include "cc/simd/vec.h"

namespace tfops::simd {
inline namespace TFOPS_ISA_NAMESPACE {

using HalfBits = Vec<uint16_t, kVectorBytes / 2>;

TFOPS_INLINE Vec<float> Load(const Float16* from) {
  HalfBits bits;
  std::memcpy(&bits, from, sizeof(bits));
#ifdef TFOPS_ISA_AVX512
  return _mm512_maskz_cvtph_ps(0xffff, __m256i(bits));
#elif defined(TFOPS_ISA_AVX2)
  return _mm256_cvtph_ps(__m128i(bits));
#elif defined(TFOPS_ISA_NEON)
  return vcvt_f32_f16(vreinterpret_f16_u16(bits));
#else
  return Vec<float>{float(from[0]), float(from[1]), float(from[2]), float(from[3])};
#endif
}

TFOPS_INLINE void Store(Vec<float> v, Float16* to) {
#ifdef TFOPS_ISA_AVX512
  const auto bits = _mm512_maskz_cvtps_ph(0xffff, v, _MM_FROUND_TO_NEAREST_INT);
#elif defined(TFOPS_ISA_AVX2)
  const auto bits = _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
#elif defined(TFOPS_ISA_NEON)
  const auto bits = vcvt_f16_f32(v);
#else
  const Float16 bits[] = {Float16(v[0]), Float16(v[1]), Float16(v[2]), Float16(v[3])};
#endif
  std::memcpy(static_cast<void*>(to), &bits, sizeof(bits));
}

// GCC 12 converts between vector widths in two halves, hence the intrinsics.
TFOPS_INLINE Vec<float> Load(const BFloat16* from) {
  HalfBits bits;
  std::memcpy(&bits, from, sizeof(bits));
#ifdef TFOPS_ISA_AVX512
  const auto words = Vec<uint32_t>(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(bits)));
#elif defined(TFOPS_ISA_AVX2)
  const auto words = Vec<uint32_t>(_mm256_cvtepu16_epi32(__m128i(bits)));
#else
  const auto words = __builtin_convertvector(bits, Vec<uint32_t>);
#endif
  return Vec<float>(words << 16);
}

// The nearest bfloat16, in the upper half of each word.
TFOPS_INLINE Vec<uint32_t> NearestBFloat16(Vec<float> v) {
  const auto words = Vec<uint32_t>(v);
  const auto is_number = v == v;  // NOLINT(misc-redundant-expression)
  return is_number ? words + 0x7fff + (words >> 16 & 1) : words | 0x400000;
}

// For values that a bfloat16 holds as they are.
TFOPS_INLINE void StoreExact(Vec<float> v, BFloat16* to) {
  const auto rounded = Vec<uint32_t>(v) >> 16;
#ifdef TFOPS_ISA_AVX2
  const auto bits = _mm_packus_epi32(_mm256_castsi256_si128(__m256i(rounded)),
                                     _mm256_extracti128_si256(__m256i(rounded), 1));
#else
  const auto bits = __builtin_convertvector(rounded, HalfBits);
#endif
  std::memcpy(static_cast<void*>(to), &bits, sizeof(bits));
}

TFOPS_INLINE void Store(Vec<float> v, BFloat16* to) {
  StoreExact(Vec<float>(NearestBFloat16(v)), to);
}

// What storing as a half type and loading again would give.
template <typename Half>
TFOPS_INLINE Vec<float> RoundTo(Vec<float> v) {
  if constexpr (std::is_same_v<Half, BFloat16>) return Vec<float>(NearestBFloat16(v) & 0xffff0000);
  Half lanes[kLanes<float>];
  Store(v, lanes);
  return Load(static_cast<const Half*>(lanes));
}

// The same in half the instructions, where a NaN can only be one that a bfloat16 holds. Arithmetic
// on bfloat16 values gives no other.
TFOPS_INLINE Vec<float> RoundResultToBFloat16(Vec<float> v) {
  const auto words = Vec<uint32_t>(v);
#ifdef TFOPS_ISA_AVX512
  const __mmask16 odd = _mm512_test_epi32_mask(__m512i(words), _mm512_set1_epi32(0x10000));
  const auto sums = Vec<uint32_t>(_mm512_mask_add_epi32(__m512i(words + 0x7fff), odd,
                                                        __m512i(words), _mm512_set1_epi32(0x8000)));
#else
  const Vec<uint32_t> sums = words + 0x7fff + (words >> 16 & 1);
#endif
  return Vec<float>(sums & 0xffff0000);
}

// LoadFirst and StoreFirst for any storage type.
template <typename Storage>
TFOPS_INLINE auto LoadSome(const Storage* from, int64_t count) {
  if constexpr (sizeof(Storage) == 2) {
    Storage lanes[kLanes<float>] = {};
#ifdef TFOPS_ISA_AVX512
    const __m256i bits = _mm256_maskz_loadu_epi16(static_cast<__mmask16>((1u << count) - 1), from);
    std::memcpy(static_cast<void*>(lanes), &bits, sizeof(bits));
#else
    for (int64_t lane = 0; lane < count; ++lane) lanes[lane] = from[lane];
#endif
    return Load(static_cast<const Storage*>(lanes));
  } else {
    return LoadFirst(from, count);
  }
}

template <typename Storage>
TFOPS_INLINE void StoreSome(Vec<Accumulator<Storage>> v, Storage* to, int64_t count) {
  if constexpr (sizeof(Storage) == 2) {
    Storage lanes[kLanes<float>];
    Store(v, lanes);
#ifdef TFOPS_ISA_AVX512
    __m256i bits;
    std::memcpy(&bits, lanes, sizeof(bits));
    _mm256_mask_storeu_epi16(to, static_cast<__mmask16>((1u << count) - 1), bits);
#else
    for (int64_t lane = 0; lane < count; ++lane) to[lane] = lanes[lane];
#endif
  } else {
    StoreFirst(v, to, count);
  }
}

}  // namespace TFOPS_ISA_NAMESPACE
}  // namespace tfops::simd

#endif  // TFOPS_CC_SIMD_HALF_H_
