#include <cstring>

#include "cc/base/integer.h"
#include "cc/conv/cpu/gemm/dot_kernel.h"
#include "cc/simd/memory.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;

template <typename T, int kBytes = kVectorBytes>
TFOPS_INLINE T SumOfLanes(Vec<T, kBytes> v) {
  if constexpr (kBytes == 2 * sizeof(T)) {
    return v[0] + v[1];
  } else {
    Vec<T, kBytes / 2> halves[2];
    std::memcpy(halves, &v, sizeof(v));
    return SumOfLanes<T, kBytes / 2>(halves[0] + halves[1]);
  }
}

template <typename T, int kColumns>
[[gnu::noinline]] void MultiplyTile(const Dots<T>& d, int64_t row, int64_t column) {
  // A tile that reaches past the last row computes that one again.
  const T* a[kDotRows];
  TFOPS_UNROLL
  for (int m = 0; m < kDotRows; ++m) a[m] = d.a[row + m < d.rows ? row + m : d.rows - 1];
  const int64_t length = d.run_length;
  const int64_t b_pitch = d.runs * length;
  const T* b = d.b + column * b_pitch;

  // A run's last vector ends where the run does, so its first lanes may repeat earlier terms.
  Vec<T> lanes;
  for (int lane = 0; lane < kLanes<T>; ++lane) lanes[lane] = static_cast<T>(lane);
  const auto is_new = lanes >= static_cast<T>(kLanes<T> - length % kLanes<T>);

  Vec<T> sums[kDotRows][kColumns] = {};
  for (int64_t run = 0; run < d.runs; ++run, b += length) {
    const int64_t offset = d.run_offsets[run];
    const auto add = [&](int64_t i, auto keep) __attribute__((always_inline)) {
      Vec<T> weights[kColumns];
      TFOPS_UNROLL
      for (int n = 0; n < kColumns; ++n) weights[n] = keep(Load(b + n * b_pitch + i));
      TFOPS_UNROLL
      for (int m = 0; m < kDotRows; ++m) {
        const Vec<T> x = keep(Load(a[m] + offset + i));
        TFOPS_UNROLL
        for (int n = 0; n < kColumns; ++n) sums[m][n] = Fma(x, weights[n], sums[m][n]);
      }
    };
    int64_t i = 0;
    for (; i + kLanes<T> <= length; i += kLanes<T>) add(i, [](Vec<T> v) { return v; });
    if (i < length) add(length - kLanes<T>, [is_new](Vec<T> v) { return is_new ? v : Vec<T>{}; });
  }

  const auto [bias, activation] = d.epilogue;
  TFOPS_UNROLL
  for (int m = 0; m < kDotRows; ++m) {
    if (row + m == d.rows) break;
    TFOPS_UNROLL
    for (int n = 0; n < kColumns; ++n) {
      T sum = SumOfLanes<T>(sums[m][n]);
      if (bias != nullptr) sum += bias[column + n];
      d.c[row + m][column + n] = conv::Activate(activation, sum);
    }
  }
}

template <typename T>
void Multiply(const Dots<T>& d) {
  // A tile reads its rows side by side, which the hardware's prefetcher follows only if they are
  // long. With several runs, staging has just brought them in.
  const int64_t row_bytes = d.run_length * kSizeOf<T>;
  const int64_t lead = d.runs == 1 ? kAheadBytes / row_bytes : 0;
  for (int64_t row = 0; row < d.rows; row += kDotRows) {
    for (int64_t m = row + lead; lead >= kDotRows && m < row + lead + kDotRows && m < d.rows; ++m)
      Prefetch(d.a[m], row_bytes);
    for (int64_t column = 0; column < d.columns; column += kDotColumns) {
      WithConstant<kDotColumns>(d.columns - column, [&](auto columns) {
        MultiplyTile<T, decltype(columns)::value>(d, row, column);
      });
    }
  }
}

}  // namespace

template <typename T>
template <Isa>
const DotKernels<T>& DotKernels<T>::For() {
  static constexpr DotKernels kKernels = {Multiply<T>};
  return kKernels;
}
template const DotKernels<float>& DotKernels<float>::For<kIsa>();
template const DotKernels<double>& DotKernels<double>::For<kIsa>();

}  // namespace tfops::conv
