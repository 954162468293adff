// The sigmoid, for *_simd.cc files.
#ifndef TFOPS_CC_SIMD_SIGMOID_H_
#define TFOPS_CC_SIMD_SIGMOID_H_

#include "cc/simd/vec.h"

namespace tfops::simd {
inline namespace TFOPS_ISA_NAMESPACE {

// Replaces each x with 1 + e^-x, to two or three units in the last place. That is one long chain of
// dependent steps, so it takes several vectors through them together.
template <int kCount>
TFOPS_INLINE void InvertedSigmoid(Vec<float> (&xs)[kCount]) {
  using V = Vec<float>;
  // e^-x = 2^n * e^r, with |r| <= ln(2) / 2.
  V powers[kCount];
  TFOPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    // No sum with 1 can tell e^-87 from 0. At the other bound n is 128, whose power is infinity.
    const V x = AtLeast(Broadcast(-89.0f), AtMost(Broadcast(87.0f), xs[i]));
    // A float of this size has no fraction, so adding it rounds, and leaves 2^n's exponent in the
    // lowest bits.
    constexpr float kRounder = 0x1.8p23f + 127;
    const V rounded = Fma(x, Broadcast(-1.44269504f), Broadcast(kRounder));
    const V n = rounded - kRounder;
    powers[i] = V(Vec<uint32_t>(rounded) << 23);
    // This is -r. ln(2) is in two parts, of which the first is so short that its product is exact.
    xs[i] = Fma(n, Broadcast(-2.12194440e-4f), Fma(n, Broadcast(0.693359375f), x));
  }
  // The polynomial in -r that has the least relative error, 1e-7, of all that are exact at 0.
  constexpr float kCoefficients[] = {-0.00829031473f, 0.04189793f,   -0.166676362f,
                                     0.499991495f,    -0.999999707f, 1};
  V sums[kCount];
  TFOPS_UNROLL
  for (V& sum : sums) sum = Broadcast(kCoefficients[0]);
  TFOPS_UNROLL
  for (int term = 1; term < 6; ++term) {
    TFOPS_UNROLL
    for (int i = 0; i < kCount; ++i) sums[i] = Fma(sums[i], xs[i], Broadcast(kCoefficients[term]));
  }
  TFOPS_UNROLL
  for (int i = 0; i < kCount; ++i) xs[i] = Fma(sums[i], powers[i], Broadcast(1.0f));
}

}  // namespace TFOPS_ISA_NAMESPACE
}  // namespace tfops::simd

#endif  // TFOPS_CC_SIMD_SIGMOID_H_
