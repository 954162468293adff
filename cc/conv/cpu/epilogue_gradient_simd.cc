#include "cc/conv/cpu/epilogue_gradient_kernel.h"
#include "cc/simd/half.h"

namespace tfops::conv {
namespace {

using namespace simd;

template <typename Storage>
void MaskAndSum(Activation activation, const EpilogueGradientOperands& operands,
                EpilogueGradientRows matrix, void* sums_data) {
  using T = Accumulator<Storage>;
  const auto* gradient = static_cast<const Storage*>(operands.gradient);
  const auto* output = static_cast<const Storage*>(operands.output);
  auto* masked = static_cast<Storage*>(operands.masked);
  T* sums = static_cast<T*>(sums_data);

  for (int64_t row = 0; row < matrix.rows; ++row) {
    int64_t at = matrix.offset + row * matrix.pitch;
    int64_t column = 0;
    for (; column + kLanes<T> <= matrix.columns; column += kLanes<T>, at += kLanes<T>) {
      Vec<T> dy = Load(gradient + at);
      if (activation != Activation::kNone) {
        dy = ActivationGradient(activation, Load(output + at), dy);
        Store(dy, masked + at);
      }
      Store(Load(sums + column) + dy, sums + column);
    }
    if (const int64_t rest = matrix.columns - column; rest > 0) {
      Vec<T> dy = LoadSome(gradient + at, rest);
      if (activation != Activation::kNone) {
        dy = ActivationGradient(activation, LoadSome(output + at, rest), dy);
        StoreSome(dy, masked + at, rest);
      }
      Store(Load(sums + column) + dy, sums + column);
    }
  }
}

}  // namespace

template <Isa>
const EpilogueGradientKernels& EpilogueGradientKernels::For() {
  static constexpr EpilogueGradientKernels kKernels = {
      {MaskAndSum<Float16>, MaskAndSum<BFloat16>, MaskAndSum<float>, MaskAndSum<double>}};
  return kKernels;
}
template const EpilogueGradientKernels& EpilogueGradientKernels::For<kIsa>();

}  // namespace tfops::conv
