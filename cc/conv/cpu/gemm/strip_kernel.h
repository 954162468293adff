// The product of the filter gradient, which packs both operands.
//
// Its terms are pixels, which in a tensor lie a whole row of channels apart. Read from there, each
// term takes cache lines of its own, and a panel of B does not stay in L1. So both operands are
// packed into *strips*: one vector of channels for each term, end to end. The first tile to need
// a strip packs it as it goes, where the multiply-adds hide the copying.
#ifndef TFOPS_CC_CONV_CPU_GEMM_STRIP_KERNEL_H_
#define TFOPS_CC_CONV_CPU_GEMM_STRIP_KERNEL_H_

#include <cstdint>

#include "cc/conv/cpu/driver/lookahead.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

inline constexpr int64_t kMostStripTileRows = 8;
inline constexpr int64_t kStripTermsAhead = 12;

// C[m][n] = sum over k of A(k, m) * B(k, n), as one chain of multiply-adds in order of k.
struct StripProduct {
  // A has `tap_rows` rows for each of `taps`: a multiple of the lanes, and of kMostStripTileRows.
  int64_t taps;
  int64_t tap_rows;
  int64_t width;  // In vectors, so in strips of B.
  int64_t depth;
  // Where each term's channels lie. In `a`, each tap has `most_depth` entries. In both lists,
  // kStripTermsAhead more entries follow the last term, and are only prefetched.
  const float* const* a;
  const float* const* b;
  float* strips;       // Room for StripKernels::strip_elements.
  const float* added;  // If not null, this matrix is added to the sums.
  int64_t added_pitch;
  float* c;
  int64_t c_pitch;
  Lookahead* lookahead;
};

struct StripKernels {
  int64_t vector_lanes;
  int64_t most_depth;  // The terms that a strip has room for.

  // For all `rows` of A, and one panel of B.
  int64_t (*strip_elements)(int64_t rows);
  void (*multiply)(const StripProduct&);

  // About how many tiles a product takes.
  int64_t (*tiles)(int64_t rows, int64_t width);

  template <simd::Isa>
  static const StripKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_STRIP_KERNEL_H_
