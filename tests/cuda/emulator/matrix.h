// The tensor cores behind include/cc/cuda/instructions.cuh, with registers and shared memory laid
// out as the PTX ISA has them. Each struct is one lane's part in an instruction of its whole warp.
// A dtype of float32 means TF32.
#ifndef TFOPS_TESTS_CUDA_EMULATOR_MATRIX_H_
#define TFOPS_TESTS_CUDA_EMULATOR_MATRIX_H_

#include <array>
#include <cstdint>

#include "cc/base/dtype.h"

namespace tfops::emulator {

struct MatrixLoad {
  const void* row;
  bool transposes;
  uint32_t* words;
};

void LoadMatrices(MatrixLoad load);

struct WarpProduct {
  DType dtype;
  const uint32_t* a;
  std::array<uint32_t, 2> b;
  float* sums;
};

void Multiply(WarpProduct product);

struct SharedMatrix {
  uint64_t descriptor;
  bool is_along_depth;
};

struct WarpgroupProduct {
  DType dtype;
  std::array<uint32_t, 4> a_words;  // For TF32, in place of `a`.
  SharedMatrix a, b;
  int columns;
  float* sums;
};

// Like a copy, a product happens as late as it may: when it is awaited.
void BeginProducts();
void StartProduct(const WarpgroupProduct& product);
void CommitProducts();
void AwaitProducts();

}  // namespace tfops::emulator

#endif  // TFOPS_TESTS_CUDA_EMULATOR_MATRIX_H_
