// The products of gemm_kernel.h and strip_kernel.h, for an A of which many elements are zero, as
// behind a relu. They leave out the terms that those elements give.
//
// No two rows of A have their zeros in the same places, so a tile is one row high, and loads a
// vector of B for every multiply-add. A core can load about as many vectors as it can multiply, as
// long as they are in L1. So the sum is cut into *words* of 64 terms: one integer marks a row's
// nonzero terms, and all rows pass over that part of B before any goes on to the next.
//
// The other terms are summed in the same order as in the dense products, so the values are the
// same. Only a sum that underflows may lose the sign of its zero. Zero times an infinity or a NaN
// is NaN, so a word in which B has one of those leaves nothing out.
#ifndef TFOPS_CC_CONV_CPU_GEMM_SPARSE_KERNEL_H_
#define TFOPS_CC_CONV_CPU_GEMM_SPARSE_KERNEL_H_

#include <cstdint>

#include "cc/conv/cpu/gemm/gemm_kernel.h"
#include "cc/conv/cpu/gemm/strip_kernel.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

inline constexpr int64_t kWordTerms = 64;
// Eight sums hide the latency of two multiply-add units, and a word of B then takes up to 32 KiB.
// Only under AVX2 can a tile be wider: see `tile_panels`.
inline constexpr int kSparseTileVectors = 8;
// What one row's word counts for with the lookahead: it takes as long as so many terms of a dense
// tile.
inline constexpr int64_t kLookaheadTermsPerWord = 16;

// For Lookahead::Spread, with so many `tiles` in a row.
constexpr int64_t SparseLookaheadTerms(int64_t rows, int64_t tiles, int64_t depth) {
  return rows * tiles * CeilDiv(depth, kWordTerms) * kLookaheadTermsPerWord;
}

struct SparseRoom {
  uint64_t* marks;  // For each word, one for each row. Every stretch starts a word.
  float* sums;      // Room for a tile for each row.
};

struct SparseKernels {
  // The panels of B are GemmKernels::best_panel or widest_panel wide. So many make a tile, which
  // with the former has kSparseTileVectors.
  int64_t tile_panels;

  // Sets the marks, which then serve for any B.
  void (*mark)(const Gemm<float>&, const SparseRoom&);
  void (*multiply)(const Gemm<float>&, const SparseRoom&);

  // The room that this product wants in StripProduct::strips, for so many rows of A.
  int64_t (*strip_elements)(int64_t rows);
  void (*multiply_strips)(const StripProduct&);

  template <simd::Isa>
  static const SparseKernels& For();
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_SPARSE_KERNEL_H_
