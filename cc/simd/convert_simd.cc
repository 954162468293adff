#include "cc/simd/convert_kernel.h"
#include "cc/simd/half.h"

namespace tfops::simd {
namespace {

template <typename From, typename To>
void Convert(const void* from_data, int64_t from_pitch, void* to_data, int64_t to_pitch,
             int64_t rows, int64_t columns) {
  constexpr int64_t kStep = kLanes<Accumulator<From>>;
  if (from_pitch == columns && to_pitch == columns) {
    columns *= rows;
    rows = 1;
  }
  for (int64_t row = 0; row < rows; ++row) {
    const From* from = static_cast<const From*>(from_data) + row * from_pitch;
    To* to = static_cast<To*>(to_data) + row * to_pitch;
    if (columns < kStep) {
      StoreSome(LoadSome(from, columns), to, columns);
      continue;
    }
    const int64_t last = columns - kStep;  // The last vector overlaps the one before.
    for (int64_t i = 0; i < last; i += kStep) Store(Load(from + i), to + i);
    Store(Load(from + last), to + last);
  }
}

}  // namespace

template <Isa>
const ConvertKernels& ConvertKernels::For() {
  static constexpr ConvertKernels kKernels = {{Convert<Float16, float>, Convert<BFloat16, float>,
                                               Convert<float, float>, Convert<double, double>},
                                              {Convert<float, Float16>, Convert<float, BFloat16>,
                                               Convert<float, float>, Convert<double, double>}};
  return kKernels;
}
template const ConvertKernels& ConvertKernels::For<kIsa>();

}  // namespace tfops::simd
