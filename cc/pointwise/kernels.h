// The inner loops of evaluate.h. They take any count, and touch no memory beyond it.
//
// The main one is an interpreter. It takes a *wave* of points through all the instructions, with
// the latest value in registers. So an instruction is decoded once for several vectors, and every
// tensor is read and written at an even pace.
#ifndef TFOPS_CC_POINTWISE_KERNELS_H_
#define TFOPS_CC_POINTWISE_KERNELS_H_

#include <cstdint>

#include "cc/base/dtype.h"
#include "cc/simd/isa.h"

namespace tfops::pointwise {

// A gradient has the operands of TensorFlow's op: (dy, x) for the relus, and (y, dy) for the
// sigmoid and tanh. A relu that is not leaky may be given y in place of x.
enum class Op : uint8_t {
  kCopy,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kSquaredDifference,
  kMaximum,
  kMinimum,
  kNegate,
  kSquareRoot,
  kInverseSquareRoot,
  kExponential,
  kComplementaryError,
  kTanh,
  kRelu,
  kRelu6,
  kSigmoid,
  kSwish,
  kLeakyRelu,
  kLeakyReluGradient,
  kSigmoidGradient,
  kTanhGradient,
  kReluGradient,
  kRelu6Gradient,
};

struct Instruction {
  enum class Kind : uint8_t {
    kLoad,        // value = place
    kApply,       // value = op(value, place)
    kRound,       // value = dtype(value)
    kStore,       // place = value, where the place holds `dtype`
    kAccumulate,  // place += value, where the place holds doubles
  };

  Kind kind;
  int place;
  Op op = Op::kCopy;
  DType dtype = DType::kFloat32;
  float slope = 0;  // Of a leaky relu.
};

struct Code {
  const Instruction* begin;
  const Instruction* end;
  void* const* places;  // Each is an array with an element for every point.
  // The places that are in whole tensors of float32, which the kernel fetches ahead in.
  const int* streams;
  const int* streams_end;
};

// Points beyond a multiple of this take several times as long.
inline constexpr int64_t kWavePoints = 64;

struct Kernels {
  void (*run)(const Code& code, int64_t count);
  void (*fill)(float value, float* result, int64_t count);
  // sums[i] += terms[i].
  void (*add)(const double* terms, double* sums, int64_t count);

  template <simd::Isa>
  static const Kernels& For();
};

}  // namespace tfops::pointwise

#endif  // TFOPS_CC_POINTWISE_KERNELS_H_
