#include "cc/conv/cpu/gemm/scatter_kernel.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;

template <typename T>
void Add(const Scatter<T>& scatter) {
  const Scatter<T> s = scatter;  // A local copy cannot alias the stores.
  const int64_t whole = s.run_length / kLanes<T> * kLanes<T>;
  const int64_t rest = s.run_length - whole;
  Vec<T> lane_numbers;
  for (int lane = 0; lane < kLanes<T>; ++lane) lane_numbers[lane] = static_cast<T>(lane);
  const auto in_rest = lane_numbers < static_cast<T>(rest);

  for (int64_t m = 0; m < s.rows; ++m) {
    const T* from = s.products + m * s.pitch;
    for (int64_t run = 0; run < s.runs; ++run, from += s.run_length) {
      T* to = s.windows[m] + s.run_offsets[run];
      for (int64_t i = 0; i < whole; i += kLanes<T>) Store(Load(to + i) + Load(from + i), to + i);
      if (rest > 2) {
        const Vec<T> sums = Load(to + whole);
        Store(in_rest ? sums + Load(from + whole) : sums, to + whole);
      } else {
        for (int64_t i = whole; i < s.run_length; ++i) to[i] += from[i];
      }
    }
  }
}

}  // namespace

template <typename T>
template <Isa>
const ScatterKernels<T>& ScatterKernels<T>::For() {
  static constexpr ScatterKernels kKernels = {Add<T>};
  return kKernels;
}
template const ScatterKernels<float>& ScatterKernels<float>::For<kIsa>();
template const ScatterKernels<double>& ScatterKernels<double>::For<kIsa>();

}  // namespace tfops::conv
