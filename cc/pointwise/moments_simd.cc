#include "cc/base/integer.h"
#include "cc/pointwise/moments_kernel.h"
#include "cc/simd/half.h"
#include "cc/simd/memory.h"
#include "cc/simd/vec.h"

namespace tfops::pointwise {
namespace {

using namespace simd;
using D = Vec<double>;

// The sums of a few columns stay in registers for a band of rows. More rows would crowd a set of
// the cache where the pitch is a power of two.
constexpr int64_t kBandRows = 8;

// For kCount vectors of columns. Meanwhile it fetches as much of the next band, from `ahead` on.
// Unless kWhole, the matrix ends within the one vector.
template <int kCount, bool kWhole = true, typename T>
TFOPS_INLINE void AddColumns(const Deviations& d, const T* band, int64_t rows, int64_t column,
                             const T* ahead) {
  D origins[2 * kCount], sums[2 * kCount], squares[2 * kCount];
  TFOPS_UNROLL
  for (int i = 0; i < 2 * kCount; ++i) {
    origins[i] = Load(d.origins + column + i * kLanes<double>);
    sums[i] = Load(d.sums + column + i * kLanes<double>);
    squares[i] = Load(d.squares + column + i * kLanes<double>);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const T* x = band + row * d.columns + column;
    TFOPS_UNROLL
    for (int64_t lane = 0; lane < kCount * kLanes<float>; lane += kCacheLineBytes / kSizeOf<T>)
      PrefetchLine(ahead + row * kCount * kLanes<float> + lane);
    TFOPS_UNROLL
    for (int i = 0; i < 2 * kCount; ++i) {
      const Vec<float> values =
          kWhole ? Load(x + i / 2 * kLanes<float>) : LoadSome(x, d.columns - column);
      const D deviation = HalfAsDoubles(values, i % 2) - origins[i];
      sums[i] += deviation;
      squares[i] = Fma(deviation, deviation, squares[i]);
    }
  }
  TFOPS_UNROLL
  for (int i = 0; i < 2 * kCount; ++i) {
    Store(sums[i], d.sums + column + i * kLanes<double>);
    Store(squares[i], d.squares + column + i * kLanes<double>);
  }
}

template <typename T>
void AddBands(const Deviations d) {
  // Narrow bands are small, and one of them is too short a lead.
  const int64_t lead = kBandRows * d.columns + kAheadBytes / kSizeOf<T>;
  for (int64_t first = 0; first < d.rows; first += kBandRows) {
    const T* band = static_cast<const T*>(d.x) + first * d.columns;
    const int64_t rows = d.rows - first < kBandRows ? d.rows - first : kBandRows;
    int64_t column = 0;
    for (; column + 2 * kLanes<float> <= d.columns; column += 2 * kLanes<float>)
      AddColumns<2>(d, band, rows, column, band + lead + column * kBandRows);
    for (; column + kLanes<float> <= d.columns; column += kLanes<float>)
      AddColumns<1>(d, band, rows, column, band + lead + column * kBandRows);
    if (column < d.columns)
      AddColumns<1, false>(d, band, rows, column, band + lead + column * kBandRows);
  }
}

void Add(const Deviations& d) {
  if (d.dtype == DType::kFloat32) return AddBands<float>(d);
  d.dtype == DType::kFloat16 ? AddBands<Float16>(d) : AddBands<BFloat16>(d);
}

}  // namespace

template <Isa>
const MomentsKernels& MomentsKernels::For() {
  static constexpr MomentsKernels kKernels = {Add};
  return kKernels;
}
template const MomentsKernels& MomentsKernels::For<kIsa>();

}  // namespace tfops::pointwise
