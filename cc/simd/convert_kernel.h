// Copies of matrices with contiguous rows, between a storage type and the type of arithmetic.
#ifndef TFOPS_CC_SIMD_CONVERT_KERNEL_H_
#define TFOPS_CC_SIMD_CONVERT_KERNEL_H_

#include <cstdint>

#include "cc/simd/isa.h"

namespace tfops::simd {

// Pitches are in elements. No memory outside the two matrices is touched.
using ConvertFunction = void (*)(const void* from, int64_t from_pitch, void* to, int64_t to_pitch,
                                 int64_t rows, int64_t columns);

struct ConvertKernels {
  // Both are indexed by the storage's DType.
  ConvertFunction widen[4];
  ConvertFunction narrow[4];

  template <Isa>
  static const ConvertKernels& For();
};

}  // namespace tfops::simd

#endif  // TFOPS_CC_SIMD_CONVERT_KERNEL_H_
