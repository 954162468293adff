// The inner loops of evaluate.h. They take any count, and touch no memory beyond it.
//
// The main one is an interpreter. It takes a *wave* of points through all the instructions, with
// the latest value in registers. So an instruction is decoded once for several vectors, and every
// tensor is read and written at an even pace.
#ifndef TFOPS_CC_POINTWISE_KERNELS_H_
#define TFOPS_CC_POINTWISE_KERNELS_H_

#include <cstddef>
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
  kMask,  // The first operand, or 0 where the second is 0.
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

inline constexpr int kOps = static_cast<int>(Op::kRelu6Gradient) + 1;

enum class Operands : uint8_t { kOne, kOrdered, kCommuting };

constexpr Operands OperandsOf(Op op) {
  switch (op) {
    case Op::kCopy:
    case Op::kNegate:
    case Op::kSquareRoot:
    case Op::kInverseSquareRoot:
    case Op::kExponential:
    case Op::kComplementaryError:
    case Op::kTanh:
    case Op::kRelu:
    case Op::kRelu6:
    case Op::kSigmoid:
    case Op::kSwish:
    case Op::kLeakyRelu:
      return Operands::kOne;
    case Op::kAdd:
    case Op::kMultiply:
    case Op::kSquaredDifference:
      return Operands::kCommuting;
    case Op::kSubtract:
    case Op::kDivide:
    case Op::kMaximum:  // Of 0 and -0, it gives the first.
    case Op::kMinimum:
    case Op::kMask:
    case Op::kLeakyReluGradient:
    case Op::kSigmoidGradient:
    case Op::kTanhGradient:
    case Op::kReluGradient:
    case Op::kRelu6Gradient:
      break;
  }
  return Operands::kOrdered;
}

// These are built on polynomials for float32, and do not exist in float64.
constexpr bool IsExponential(Op op) {
  return op == Op::kExponential || op == Op::kComplementaryError || op == Op::kTanh ||
         op == Op::kSigmoid || op == Op::kSwish;
}

// A quick op takes no longer than the jump to the next instruction. So kLoadAndApply and
// kAddProduct do it together with its neighbour.
constexpr bool IsQuick(Op op) {
  return op == Op::kAdd || op == Op::kSubtract || op == Op::kMultiply;
}

// Those with an op come in one variant for each Op, and those with a type in one for each DType.
enum class Kind : uint8_t {
  kLoad,           // value = place, which holds the type
  kApply,          // value = op(value, place)
  kApplyReversed,  // value = op(place, value), for an op whose operands are ordered
  kLoadAndApply,   // value = op(other, place), for a quick op
  kAddProduct,     // value += other * place, rounding both steps
  kRound,          // value = type(value)
  kRoundResult,    // kRound to bfloat16, after arithmetic on that type
  kApplyAndRound,  // kApply for a quick op, and then kRoundResult
  kStore,          // place = value, which has been rounded to the place's type
  kAccumulate,     // place += value, where the place holds doubles
  kFetch,          // Prefetches further on in place and other, which are in whole tensors
  kEnd,
};

template <typename Variant = int>
constexpr int Opcode(Kind kind, Variant variant = {}) {
  return static_cast<int>(kind) * kOps + static_cast<int>(variant);
}

struct Instruction {
  int opcode;
  int place = 0;
  int other = 0;
  float slope = 0;  // Of a leaky relu.
};

// An instruction with its functions and addresses looked up. Doing that in every wave would take
// half as long again.
struct Link {
  void (*functions[4])();  // For each size of wave.
  std::byte* place;
  std::byte* other;
  int32_t place_step;  // From block to block, in bytes.
  int32_t other_step;
  float slope;
};

struct Code {
  const Instruction* instructions;
  int64_t count;  // The last is a kEnd.
  // Each is an array with an element for every point of the first block.
  void* const* places;
  // For each place that moves on from block to block, the bytes of an element. Otherwise 0.
  const int64_t* steps;
  Link* links;  // Room for one for each instruction.
};

// A block should have a multiple of this many points, since the rest go one vector at a time.
inline constexpr int64_t kWavePoints = 64;

struct Kernels {
  // Values, and the places that have no type of their own, are float32.
  void (*run)(const Code& code, int64_t blocks, int64_t block_points);
  // Here they are float64, and no other type occurs.
  void (*run_float64)(const Code& code, int64_t blocks, int64_t block_points);
  void (*fill)(float value, float* result, int64_t count);
  // sums[i] += terms[i].
  void (*add)(const double* terms, double* sums, int64_t count);

  template <simd::Isa>
  static const Kernels& For();
};

}  // namespace tfops::pointwise

#endif  // TFOPS_CC_POINTWISE_KERNELS_H_
