// Stands in for the header of the same name, which says what each of these does.
#ifndef TFOPS_TESTS_CUDA_EMULATOR_INCLUDE_CC_CUDA_INSTRUCTIONS_CUH_
#define TFOPS_TESTS_CUDA_EMULATOR_INCLUDE_CC_CUDA_INSTRUCTIONS_CUH_

#include <cstdint>

#include "cc/base/dtype.h"
#include "tests/cuda/emulator/emulator.h"
#include "tests/cuda/emulator/matrix.h"

namespace tfops::cuda {

using emulator::BeginProducts;
using emulator::CommitProducts;
using emulator::PublishToProducts;
using emulator::SharedAddress;

inline void CopyOrZero(void* to, const void* from, bool exists) {
  alignas(16) static constexpr char kZeros[16] = {};
  emulator::CopyAsync(to, exists ? from : kZeros, sizeof(kZeros));
}

// Ties go away from zero, as they do before Hopper.
inline uint32_t RoundToTf32(uint32_t bits) {
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return is_nan ? 0x7fffffff : (bits + 0x1000) & ~0x1fffu;
}

template <bool kTransposes>
void LoadMatrices(const void* row, uint32_t (&to)[4]) {
  emulator::LoadMatrices({row, kTransposes, to});
}

template <typename T>
void WarpMultiply(const uint32_t (&a)[4], uint32_t b0, uint32_t b1, float (&sums)[4]) {
  emulator::Multiply({kDTypeOf<T>, a, {b0, b1}, sums});
}

template <int kCount>
void AwaitProducts(float (&)[kCount]) {
  emulator::AwaitProducts();
}

template <typename T, bool kAAlongDepth, bool kBAlongDepth, int kCount>
void WarpgroupMultiply(uint64_t a, uint64_t b, float (&sums)[kCount]) {
  emulator::StartProduct({kDTypeOf<T>, {}, {a, kAAlongDepth}, {b, kBAlongDepth}, 2 * kCount, sums});
}

template <int kCount>
void WarpgroupMultiply(const uint32_t (&a)[4], uint64_t b, float (&sums)[kCount]) {
  emulator::StartProduct(
      {DType::kFloat32, {a[0], a[1], a[2], a[3]}, {}, {b, true}, 2 * kCount, sums});
}

}  // namespace tfops::cuda

#endif  // TFOPS_TESTS_CUDA_EMULATOR_INCLUDE_CC_CUDA_INSTRUCTIONS_CUH_
