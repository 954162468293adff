// Applies an epilogue to a tile of sums in registers, for *_simd.cc files.
#ifndef TFOPS_CC_CONV_CPU_EPILOGUE_SIMD_H_
#define TFOPS_CC_CONV_CPU_EPILOGUE_SIMD_H_

#include "cc/conv/epilogue.h"
#include "cc/simd/vec.h"

namespace tfops::simd {
inline namespace TFOPS_ISA_NAMESPACE {

// As conv::Activate.
template <conv::Activation kActivation, typename V>
TFOPS_INLINE V Activate(V x) {
  switch (kActivation) {
    case conv::Activation::kNone:
      break;
    case conv::Activation::kRelu:
      return AtLeast(V{}, x);
    case conv::Activation::kRelu6:
      return AtMost(V{} + 6, AtLeast(V{}, x));
  }
  return x;
}

template <conv::Activation kActivation, typename V, int kRows, int kColumns>
TFOPS_INLINE void ActivateTile(V (&tile)[kRows][kColumns]) {
  TFOPS_UNROLL
  for (auto& row : tile) {
    TFOPS_UNROLL
    for (V& value : row) value = Activate<kActivation>(value);
  }
}

// One branch for the whole tile.
template <typename V, int kRows, int kColumns>
TFOPS_INLINE void ActivateTile(conv::Activation activation, V (&tile)[kRows][kColumns]) {
  switch (activation) {
    case conv::Activation::kNone:
      return;
    case conv::Activation::kRelu:
      return ActivateTile<conv::Activation::kRelu>(tile);
    case conv::Activation::kRelu6:
      return ActivateTile<conv::Activation::kRelu6>(tile);
  }
}

}  // namespace TFOPS_ISA_NAMESPACE
}  // namespace tfops::simd

#endif  // TFOPS_CC_CONV_CPU_EPILOGUE_SIMD_H_
