#include <cstring>

#include "cc/base/dtype.h"
#include "cc/gather/sum_rows.h"
#include "cc/simd/half.h"
#include "cc/simd/memory.h"
#include "cc/simd/vec.h"

namespace tfops::gather {
namespace {

using simd::kLanes;

template <typename T>
TFOPS_INLINE void AddRow(const T* from, Accumulator<T>* sums, int64_t columns) {
  using Sum = Accumulator<T>;
  int64_t i = 0;
  for (; i + kLanes<Sum> <= columns; i += kLanes<Sum>) {
    simd::Store(simd::Load(sums + i) + simd::Load(from + i), sums + i);
  }
  for (; i < columns; ++i) sums[i] += static_cast<Sum>(from[i]);
}

template <typename T>
TFOPS_INLINE void Write(const Accumulator<T>* sums, T* to, int64_t count, bool stream) {
  if constexpr (sizeof(T) == 2) {
    int64_t i = 0;
    for (; i + kLanes<float> <= count; i += kLanes<float>) {
      simd::Store(simd::Load(sums + i), to + i);
    }
    for (; i < count; ++i) to[i] = T(sums[i]);
  } else if (stream) {
    simd::Stream(sums, to, count * kSizeOf<T>);
  } else {
    std::memcpy(to, sums, count * sizeof(T));
  }
}

template <typename T>
TFOPS_INLINE void AddTerms(const RowSum& sum, int64_t columns, int64_t pitch) {
  const T* from = static_cast<const T*>(sum.from);
  auto* sums = static_cast<Accumulator<T>*>(sum.scratch);
  const uint64_t* terms = sum.terms;
  const int64_t count = sum.term_count;
  const auto source = [&](int64_t i) { return from + (terms[i] >> kRowBits) * pitch; };

  // Whole planes are read in order, which the hardware foresees.
  const int64_t ahead = CeilDiv(simd::kAheadBytes, RoundUp(columns * kSizeOf<T>, kCacheLineBytes));
  const int64_t prefetched = sum.planes > 1 ? 0 : count - ahead;
  for (int64_t plane = 0; plane < sum.planes; ++plane) {
    for (int64_t i = 0; i < count; ++i) {
      if (i < prefetched) simd::Prefetch(source(i + ahead), columns * kSizeOf<T>);
      AddRow(source(i), sums + terms[i] % (1 << kRowBits) * columns, columns);
    }
    from += sum.from_plane_elements;
    sums += sum.rows * columns;
  }
}

// Flattened, so that no shared inline function is emitted from this file (see isa.h).
template <typename T>
[[gnu::flatten]] void SumRows(const RowSum& sum) {
  auto* sums = static_cast<Accumulator<T>*>(sum.scratch);
  const int64_t elements = sum.planes * sum.rows * sum.columns;
  std::memset(sums, 0, elements * sizeof(*sums));
  // On the last axis a row is one element, and constants remove all but the addition.
  sum.pitch == 1 ? AddTerms<T>(sum, 1, 1) : AddTerms<T>(sum, sum.columns, sum.pitch);

  T* to = static_cast<T*>(sum.to);
  if (sum.columns == sum.pitch) return Write(sums, to, elements, sum.stream);
  for (int64_t row = 0; row < sum.rows; ++row) {
    Write(sums + row * sum.columns, to + row * sum.pitch, sum.columns, sum.stream);
  }
}

}  // namespace

template <simd::Isa>
const SumKernels& SumKernels::For() {
  static constexpr SumKernels kKernels = {
      {SumRows<Float16>, SumRows<BFloat16>, SumRows<float>, SumRows<double>}};
  return kKernels;
}
template const SumKernels& SumKernels::For<simd::kIsa>();

}  // namespace tfops::gather
