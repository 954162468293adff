// The product of the filter gradient, on packed operands.
//
// Its terms are pixels, which in a tensor lie a whole row of channels apart. Read from there, each
// term takes cache lines of its own, and a panel of B does not stay in L1. So both operands are
// packed into *strips*: one vector of channels for each term, end to end.
#ifndef TFOPS_CC_CONV_CPU_GEMM_STRIP_KERNEL_H_
#define TFOPS_CC_CONV_CPU_GEMM_STRIP_KERNEL_H_

#include <cstdint>

#include "cc/conv/cpu/driver/lookahead.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

inline constexpr int64_t kMostStripTileRows = 8;

// C[m][n] = sum over k of A(k, m) * B(k, n), as one chain of multiply-adds in order of k.
struct StripProduct {
  int64_t rows;   // A multiple of kMostStripTileRows.
  int64_t width;  // In vectors, so in strips of B.
  int64_t depth;
  const float* a;
  const float* b;
  float* c;
  int64_t c_pitch;
  bool accumulate;  // Adds what C holds.
  Lookahead* lookahead;
};

struct StripKernels {
  int64_t vector_lanes;
  int64_t most_depth;   // The terms that a strip has room for.
  int64_t strip_pitch;  // From one strip to the next.

  // Copies `count` terms, which are `pitch` apart, into strips. It reads each to the end of its
  // last vector.
  void (*pack)(const float* from, int64_t pitch, int64_t count, int64_t channels, float* to);
  void (*multiply)(const StripProduct&);

  // About how many tiles a product takes.
  int64_t (*tiles)(int64_t rows, int64_t width);

  template <simd::Isa>
  static const StripKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_STRIP_KERNEL_H_
