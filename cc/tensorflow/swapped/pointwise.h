// The stock ops that _TfopsPointwise can stand for.
#ifndef TFOPS_CC_TENSORFLOW_SWAPPED_POINTWISE_H_
#define TFOPS_CC_TENSORFLOW_SWAPPED_POINTWISE_H_

#include <string_view>

#include "cc/base/shape.h"
#include "cc/pointwise/kernels.h"

namespace tfops {

struct ElementwiseOp {
  std::string_view name;
  pointwise::Op op;
  bool broadcasts;  // If not, operands of two shapes are an error.
};

// An op with one operand takes it twice, and AddN is a step for each operand after its first.
inline constexpr ElementwiseOp kElementwiseOps[] = {
    {"Cast", pointwise::Op::kCopy, false},
    {"Add", pointwise::Op::kAdd, true},
    {"AddV2", pointwise::Op::kAdd, true},
    {"AddN", pointwise::Op::kAdd, false},
    {"Sub", pointwise::Op::kSubtract, true},
    {"Mul", pointwise::Op::kMultiply, true},
    {"Square", pointwise::Op::kMultiply, false},
    {"RealDiv", pointwise::Op::kDivide, true},
    {"SquaredDifference", pointwise::Op::kSquaredDifference, true},
    {"Maximum", pointwise::Op::kMaximum, true},
    {"_TfopsMask", pointwise::Op::kMask, true},
    {"Neg", pointwise::Op::kNegate, false},
    {"Sqrt", pointwise::Op::kSquareRoot, false},
    {"Rsqrt", pointwise::Op::kInverseSquareRoot, false},
    {"Exp", pointwise::Op::kExponential, false},
    {"Erfc", pointwise::Op::kComplementaryError, false},
    {"Tanh", pointwise::Op::kTanh, false},
    {"Relu", pointwise::Op::kRelu, false},
    {"Relu6", pointwise::Op::kRelu6, false},
    {"Sigmoid", pointwise::Op::kSigmoid, false},
    {"_MklSwish", pointwise::Op::kSwish, false},
    {"LeakyRelu", pointwise::Op::kLeakyRelu, false},
    {"LeakyReluGrad", pointwise::Op::kLeakyReluGradient, false},
    {"SigmoidGrad", pointwise::Op::kSigmoidGradient, false},
    {"TanhGrad", pointwise::Op::kTanhGradient, false},
    {"ReluGrad", pointwise::Op::kReluGradient, false},
    {"Relu6Grad", pointwise::Op::kRelu6Gradient, false},
};

constexpr const ElementwiseOp* FindElementwiseOp(std::string_view name) {
  for (const ElementwiseOp& known : kElementwiseOps) {
    if (known.name == name) return &known;
  }
  return nullptr;
}

// The shape of a sum along `axes`. Fails where the stock op would.
Result<Shape> Reduced(Shape shape, const Shape& axes, bool keep_dims);

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_SWAPPED_POINTWISE_H_
