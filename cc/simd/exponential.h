// The exponential and the functions that follow from it, for *_simd.cc files. Each is good to a few
// units in the last place, and keeps a NaN.
//
// Each is one long chain of dependent steps, so it takes several vectors through them together, and
// replaces them with their results. The polynomials have the least relative error for their degree.
#ifndef TFOPS_CC_SIMD_EXPONENTIAL_H_
#define TFOPS_CC_SIMD_EXPONENTIAL_H_

#include <cstddef>
#include <cstdint>

#include "cc/simd/vec.h"

namespace tfops::simd {
inline namespace TFOPS_ISA_NAMESPACE {

// The highest power's coefficient comes first.
template <size_t kTerms, int kCount>
TFOPS_INLINE void Polynomial(const float (&coefficients)[kTerms], Vec<float> (&xs)[kCount]) {
  Vec<float> sums[kCount];
  TFOPS_UNROLL
  for (Vec<float>& sum : sums) sum = Broadcast(coefficients[0]);
  TFOPS_UNROLL
  for (size_t term = 1; term < kTerms; ++term) {
    TFOPS_UNROLL
    for (int i = 0; i < kCount; ++i) sums[i] = Fma(sums[i], xs[i], Broadcast(coefficients[term]));
  }
  TFOPS_UNROLL
  for (int i = 0; i < kCount; ++i) xs[i] = sums[i];
}

// A float of this size has no fraction, so adding it rounds. It also adds a float exponent's bias.
inline constexpr float kRounder = 0x1.8p23f + 127;

// e^-x = 2^n * e^r, with |r| <= ln(2) / 2. This gives e^r, and n + kRounder in `rounded`.
template <int kCount>
TFOPS_INLINE void SplitExponential(Vec<float> (&xs)[kCount], Vec<float> (&rounded)[kCount]) {
  TFOPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    rounded[i] = Fma(xs[i], Broadcast(-1.44269504f), Broadcast(kRounder));
    const Vec<float> n = rounded[i] - kRounder;
    // This is -r. ln(2) is in two parts, of which the first is so short that its product is exact.
    xs[i] = Fma(n, Broadcast(-2.12194440e-4f), Fma(n, Broadcast(0.693359375f), xs[i]));
  }
  Polynomial({-0.00829031473f, 0.04189793f, -0.166676362f, 0.499991495f, -0.999999707f, 1}, xs);
}

// 2^n, for n + kRounder. That is infinity if n is 128.
TFOPS_INLINE Vec<float> PowerOfTwo(Vec<float> rounded) {
  return Vec<float>(Vec<uint32_t>(rounded) << 23);
}

// 1 + e^-x.
template <int kCount>
TFOPS_INLINE void InvertedSigmoid(Vec<float> (&xs)[kCount]) {
  // No sum with 1 can tell e^-87 from 0. At the other bound n is 128.
  TFOPS_UNROLL
  for (Vec<float>& x : xs) x = AtLeast(Broadcast(-89.0f), AtMost(Broadcast(87.0f), x));
  Vec<float> rounded[kCount];
  SplitExponential(xs, rounded);
  TFOPS_UNROLL
  for (int i = 0; i < kCount; ++i) xs[i] = Fma(xs[i], PowerOfTwo(rounded[i]), Broadcast(1.0f));
}

template <int kCount>
TFOPS_INLINE void Exponential(Vec<float> (&xs)[kCount]) {
  // Beyond these bounds the result is infinity or 0.
  TFOPS_UNROLL
  for (Vec<float>& x : xs) x = AtLeast(Broadcast(-89.0f), AtMost(Broadcast(104.0f), -x));
  Vec<float> rounded[kCount];
  SplitExponential(xs, rounded);
  // Near them 2^n is no normal float, but each half of n gives one.
  TFOPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const Vec<float> half = (rounded[i] - kRounder) * 0.5f + kRounder;
    xs[i] = xs[i] * PowerOfTwo(half) * PowerOfTwo(rounded[i] - half + kRounder);
  }
}

TFOPS_INLINE Vec<float> Magnitude(Vec<float> x) { return Vec<float>(Vec<uint32_t>(x) << 1 >> 1); }

template <int kCount>
TFOPS_INLINE void HyperbolicTangent(Vec<float> (&xs)[kCount]) {
  // It is 1 - 2 / (1 + e^2x), but that cancels near 0, where x * (1 + x^2 * P(x^2)) serves.
  Vec<float> divisors[kCount];
  Vec<float> series[kCount];
  TFOPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    divisors[i] = -2 * Magnitude(xs[i]);
    series[i] = xs[i] * xs[i];
  }
  InvertedSigmoid(divisors);
  Polynomial(
      {0.0010555241f, -0.00625120522f, 0.0203507636f, -0.0534941815f, 0.133263096f, -0.333329797f},
      series);
  TFOPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const Vec<float> x = xs[i];
    const Vec<float> far = 1 - 2 / divisors[i];
    xs[i] = x * x < 1 ? x * Fma(x * x, series[i], Broadcast(1.0f)) : x < 0 ? -far : far;
  }
}

// 1 - erf(x), which GELU is written in.
template <int kCount>
TFOPS_INLINE void ComplementaryError(Vec<float> (&xs)[kCount]) {
  // For a = |x| it is e^(-a^2) * P(a / (a + 2)) / (a + 2), and from 10.1 on that is 0.
  Vec<float> bells[kCount];
  Vec<float> series[kCount];
  Vec<float> factors[kCount];
  TFOPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const Vec<float> a = AtMost(Broadcast(10.1f), Magnitude(xs[i]));
    const Vec<float> inverse = 1 / (a + 2);
    bells[i] = -(a * a);
    series[i] = a * inverse;
    // The exponential magnifies the square's rounding error. The square of a's upper half is exact,
    // and shows that error without a fused multiply-add.
    const Vec<float> upper = Vec<float>(Vec<uint32_t>(a) & 0xfffff000);
    const Vec<float> error = Fma(a - upper, a + upper, upper * upper + bells[i]);
    factors[i] = Fma(-error, inverse, inverse);
  }
  Exponential(bells);
  Polynomial({-0.0239632968f, -0.0276280213f, 0.233208001f, -0.176470488f, -0.106896661f,
              -0.220096022f, 0.426781058f, 0.972704649f, -2.5135088f, 2},
             series);
  TFOPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const Vec<float> tail = bells[i] * (series[i] * factors[i]);
    xs[i] = xs[i] < 0 ? 2 - tail : tail;
  }
}

}  // namespace TFOPS_ISA_NAMESPACE
}  // namespace tfops::simd

#endif  // TFOPS_CC_SIMD_EXPONENTIAL_H_
