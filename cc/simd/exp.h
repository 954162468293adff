// The exponential function, for *_simd.cc files.
#ifndef TFOPS_CC_SIMD_EXP_H_
#define TFOPS_CC_SIMD_EXP_H_

#include "cc/simd/vec.h"

namespace tfops::simd {
inline namespace TFOPS_ISA_NAMESPACE {

// To about a unit in the last place, as 2^n * e^r with |r| <= ln(2) / 2. Below the least normal
// number it gives about that number, which no sum with 1 can tell from 0.
TFOPS_INLINE Vec<float> Exp(Vec<float> x) {
  using V = Vec<float>;
  x = x < -87.0f ? Broadcast(-87.0f) : x;
  x = x > 89.0f ? Broadcast(89.0f) : x;  // Then n is 128, whose power is infinity.
  // A float of this size has no fraction, so adding it rounds, and leaves n in the lowest bits.
  constexpr float kRounder = 0x1.8p23f;
  const V rounded = Fma(x, Broadcast(1.44269504f), Broadcast(kRounder));
  const V n = rounded - kRounder;
  // ln(2) is in two parts, of which the first is so short that its product with n is exact.
  const V r = Fma(n, Broadcast(2.12194440e-4f), Fma(n, Broadcast(-0.693359375f), x));
  V series = Broadcast(1.0f / 5040);
  constexpr float kTaylor[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
  TFOPS_UNROLL
  for (const float coefficient : kTaylor) series = Fma(series, r, Broadcast(coefficient));
  return series * V((Vec<uint32_t>(rounded) + 127) << 23);
}

}  // namespace TFOPS_ISA_NAMESPACE
}  // namespace tfops::simd

#endif  // TFOPS_CC_SIMD_EXP_H_
