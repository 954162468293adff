// WMMA. As on a GPU, a matrix is spread over the lanes of a warp, which must all make each call
// together and with the same address. Which lane holds which element is unspecified there, and
// here it matches no chip's.
#ifndef TFOPS_TESTS_CUDA_EMULATOR_INCLUDE_MMA_H_
#define TFOPS_TESTS_CUDA_EMULATOR_INCLUDE_MMA_H_

#include <cstdint>
#include <type_traits>

#include "cc/base/dtype.h"
#include "tests/cuda/emulator/emulator.h"
#include "tests/cuda/emulator/matrix.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t : uint8_t { mem_row_major };

namespace precision {
struct tf32;
}

template <typename Use, int kM, int kN, int kK, typename T, typename Layout = void>
struct fragment {
  static constexpr bool kIsTf32 = std::is_same_v<T, precision::tf32>;
  using Stored = std::conditional_t<kIsTf32, float, T>;
  static constexpr int kRows = std::is_same_v<Use, matrix_b> ? kK : kM;
  static constexpr int kColumns = std::is_same_v<Use, matrix_a> ? kK : kN;
  static constexpr int num_elements = kRows * kColumns / tfops::emulator::kLanes;
  static_assert(kM == tfops::emulator::kMatrixSide && kN == kM);
  static_assert(std::is_same_v<Use, accumulator> || kK == (kIsTf32 ? 8 : 16));

  float x[num_elements];
};

// To nearest, with ties away from zero.
inline float __float_to_tf32(float value) {  // NOLINT(bugprone-reserved-identifier)
  if (value != value) return value;
  return tfops::BitCast<float>((tfops::BitCast<uint32_t>(value) + 0x1000) & ~0x1fffu);
}

template <typename Fragment>
void fill_fragment(Fragment& sums, float value) {
  for (float& element : sums.x) element = value;
}

template <typename Use, int kM, int kN, int kK, typename T, typename Layout>
void load_matrix_sync(fragment<Use, kM, kN, kK, T, Layout>& to,
                      const typename fragment<Use, kM, kN, kK, T, Layout>::Stored* from,
                      unsigned pitch) {
  using Fragment = fragment<Use, kM, kN, kK, T, Layout>;
  tfops::emulator::LoadMatrix(
      {const_cast<typename Fragment::Stored*>(from), tfops::kDTypeOf<typename Fragment::Stored>,
       Fragment::kRows, Fragment::kColumns, pitch, std::is_same_v<Layout, row_major>},
      to.x);
}

template <int kM, int kN, int kK>
void store_matrix_sync(float* to, const fragment<accumulator, kM, kN, kK, float>& from,
                       unsigned pitch, layout_t) {
  tfops::emulator::StoreMatrix(from.x, {to, tfops::DType::kFloat32, kM, kN, pitch, true});
}

template <int kM, int kN, int kK, typename T, typename LayoutA, typename LayoutB>
void mma_sync(fragment<accumulator, kM, kN, kK, float>& d,
              const fragment<matrix_a, kM, kN, kK, T, LayoutA>& a,
              const fragment<matrix_b, kM, kN, kK, T, LayoutB>& b,
              const fragment<accumulator, kM, kN, kK, float>& c) {
  using Stored = typename fragment<matrix_a, kM, kN, kK, T, LayoutA>::Stored;
  tfops::emulator::MultiplyAdd({tfops::kDTypeOf<Stored>, kK, a.x, b.x, c.x, d.x});
}

}  // namespace nvcuda::wmma

#endif  // TFOPS_TESTS_CUDA_EMULATOR_INCLUDE_MMA_H_
