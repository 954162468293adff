// Choices that the passes of the implicit GEMM make alike.
#ifndef TFOPS_CC_CONV_CPU_GEMM_GEMM_CHOICE_H_
#define TFOPS_CC_CONV_CPU_GEMM_GEMM_CHOICE_H_

#include <cstdint>

#include "cc/conv/cpu/driver/block.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

// A bundle's tables of pointers stay in L1.
inline constexpr int64_t kMostBundlePixels = 1024;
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

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_GEMM_GEMM_CHOICE_H_
