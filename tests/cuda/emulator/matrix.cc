#include "tests/cuda/emulator/matrix.h"

#include <array>

#include "tests/cuda/emulator/emulator.h"

namespace tfops::emulator {
namespace {

using Lanes = std::array<void*, kLanes>;
constexpr int kArea = kMatrixSide * kMatrixSide;

struct Transfer {
  MatrixInMemory matrix;
  float* share;
};

// Element e of a row-major matrix is number e / kLanes of lane e % kLanes.
template <bool kIsLoad>
void RunTransfer(const Lanes& lanes) {
  const MatrixInMemory& matrix = static_cast<Transfer*>(lanes[0])->matrix;
  for (void* lane : lanes) {
    const MatrixInMemory& own = static_cast<Transfer*>(lane)->matrix;
    Require(own.data == matrix.data && own.pitch == matrix.pitch,
            "the lanes of a warp name different matrices");
  }
  RequireAligned(matrix.data, 32, "a matrix is not aligned to 32 bytes");
  // The PTX ISA's rule. A fragment is eight registers for sums and float16, and four otherwise.
  const int fragment_bytes = !kIsLoad || matrix.dtype == DType::kFloat16 ? 32 : 16;
  Require(matrix.pitch * SizeOf(matrix.dtype) % fragment_bytes == 0,
          "a matrix's lines are not aligned to the size of its fragment");
  const int64_t down = matrix.is_row_major ? matrix.pitch : 1;
  const int64_t across = matrix.is_row_major ? 1 : matrix.pitch;
  VisitDType(matrix.dtype, [&](auto zero) {
    using T = decltype(zero);
    unsigned element = 0;
    for (int row = 0; row < matrix.rows; ++row) {
      for (int column = 0; column < matrix.columns; ++column, ++element) {
        T& stored = static_cast<T*>(matrix.data)[row * down + column * across];
        float& held = static_cast<Transfer*>(lanes[element % kLanes])->share[element / kLanes];
        if constexpr (kIsLoad) {
          held = static_cast<float>(stored);
        } else {
          stored = static_cast<T>(held);
        }
      }
    }
  });
}

void RunProduct(const Lanes& lanes) {
  const auto shares = [&](int lane) { return static_cast<ProductShares*>(lanes[lane]); };
  const DType dtype = shares(0)->dtype;
  const int depth = shares(0)->depth;
  Require(dtype == DType::kFloat16 || settings.architecture >= 80,
          "the chip's tensor cores lack this type");
  // Tensor cores ignore the low 13 bits of a float, which the half types have none of.
  const auto cut = [](float value) { return BitCast<float>(BitCast<uint32_t>(value) & ~0x1fffu); };

  float a[kArea], b[kArea], sums[kArea];
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < kMatrixSide * depth / kLanes; ++i) {
      a[i * kLanes + lane] = cut(shares(lane)->a[i]);
      b[i * kLanes + lane] = cut(shares(lane)->b[i]);
    }
    for (int i = 0; i < kArea / kLanes; ++i) sums[i * kLanes + lane] = shares(lane)->c[i];
  }
  for (int row = 0; row < kMatrixSide; ++row) {
    for (int k = 0; k < depth; ++k) {
      for (int column = 0; column < kMatrixSide; ++column) {
        sums[row * kMatrixSide + column] += a[row * depth + k] * b[k * kMatrixSide + column];
      }
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < kArea / kLanes; ++i) shares(lane)->d[i] = sums[i * kLanes + lane];
  }
}

}  // namespace

void LoadMatrix(const MatrixInMemory& from, float* share) {
  Transfer transfer = {from, share};
  Converge(RunTransfer<true>, &transfer);
}

void StoreMatrix(const float* share, const MatrixInMemory& to) {
  Transfer transfer = {to, const_cast<float*>(share)};  // A store only reads it.
  Converge(RunTransfer<false>, &transfer);
}

void MultiplyAdd(ProductShares shares) { Converge(RunProduct, &shares); }

}  // namespace tfops::emulator
