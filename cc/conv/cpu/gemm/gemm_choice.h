// Choices that the passes of the implicit GEMM make alike.
#ifndef TFOPS_CC_CONV_CPU_GEMM_GEMM_CHOICE_H_
#define TFOPS_CC_CONV_CPU_GEMM_GEMM_CHOICE_H_

#include <cstdint>

#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/driver/block.h"
#include "cc/conv/cpu/gemm/sparse_kernel.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

// Setting a bundle up takes about as long as 100 of a first layer's pixels. Beyond this many that
// counts for little, and the tables of pointers crowd the caches.
inline constexpr int64_t kMostBundlePixels = 2048;
// Narrow groups share a block of this many channels, so that staging copies whole cache lines.
inline constexpr int64_t kBlockChannels = 128;

// Whether the sum runs two bfloat16 terms a step. The two are neighbouring channels, or in the
// filter gradient neighbouring pixels of a row.
inline bool SumsPairs(const Problem& problem, Pass pass, simd::Isa isa) {
  if (problem.dtype != DType::kBFloat16 || !simd::MultipliesPairs(isa)) return false;
  if (pass == Pass::kFilterGradient) {
    return problem.axes[2].output % 2 == 0 && problem.axes[2].dilation == 1;
  }
  return problem.layout == Layout::kChannelsLast && Channels(problem, pass).sources % 2 == 0;
}

// A narrower sparse tile has too few sums to hide the multiply-add's latency.
inline constexpr int64_t kLeastSparseColumns = 64;

// The share of A's elements that are not zero, below which sparse_kernel.h is faster than a dense
// product of this size. It is 0 where the sparse kernels never win.
inline double SparseBelow(const Problem& problem, simd::Isa isa, int64_t rows, int64_t depth,
                          int64_t columns) {
  // Arm's cores multiply more vectors than they can load.
  if (isa != simd::Isa::kAvx2 && isa != simd::Isa::kAvx512) return 0;
  // It takes so many rows to pay for checking B, and so much work to pay for sampling A.
  constexpr int64_t kLeastRows = 64;
  constexpr double kLeastProducts = 4e6;
  const double products = Times(problem.batch, problem.output_pixels(), problem.filter_elements());
  if (rows < kLeastRows || depth < kWordTerms || columns < kLeastSparseColumns ||
      products < kLeastProducts)
    return 0;
  // On Zen 4 the kernels tie at about 0.7. With AVX-512, 64 columns are only four sums. A core
  // whose units are wider than Zen 4's would wait for those, so their limit is lower.
  const int64_t lanes = simd::KernelsFor<StripKernels>(isa).vector_lanes;
  return columns >= kSparseTileVectors * lanes ? 0.68 : 0.58;
}

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_GEMM_CHOICE_H_
