// The warp operations behind include/mma.h. A lane's share of a matrix is an array of floats.
#ifndef TFOPS_TESTS_CUDA_EMULATOR_MATRIX_H_
#define TFOPS_TESTS_CUDA_EMULATOR_MATRIX_H_

#include <cstdint>

#include "cc/base/dtype.h"

namespace tfops::emulator {

inline constexpr int kMatrixSide = 16;

struct MatrixInMemory {
  void* data;
  DType dtype;
  int rows, columns;
  int64_t pitch;
  bool is_row_major;
};

void LoadMatrix(const MatrixInMemory& from, float* share);
void StoreMatrix(const float* share, const MatrixInMemory& to);

// d = a * b + c. A dtype of float32 means TF32.
struct ProductShares {
  DType dtype;
  int depth;
  const float *a, *b, *c;
  float* d;
};

void MultiplyAdd(ProductShares shares);

}  // namespace tfops::emulator

#endif  // TFOPS_TESTS_CUDA_EMULATOR_MATRIX_H_
