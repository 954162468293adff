// Elementwise arithmetic, and sums of its values, in one trip through memory. Keras builds batch
// normalization and its gradient from some twenty such ops, a trip for each.
//
// Each step computes in float32 and rounds to its own type, as an op of its own would. Or else all
// types are float64, and no op IsExponential. Sums are taken in float64, in an order that follows
// from the problem alone.
#ifndef TFOPS_CC_POINTWISE_EVALUATE_H_
#define TFOPS_CC_POINTWISE_EVALUATE_H_

#include <optional>
#include <vector>

#include "cc/base/dtype.h"
#include "cc/base/host.h"
#include "cc/base/shape.h"
#include "cc/pointwise/kernels.h"
#include "cc/simd/isa.h"

namespace tfops::pointwise {

// Values are numbered: first the inputs, and then the result of each step.
struct Step {
  Op op;
  int first;
  int second;  // An op with one operand repeats it here.
  DType dtype = DType::kFloat32;
  float slope = 0;  // Of a leaky relu.
};

struct Input {
  const void* data;
  Shape shape;  // It broadcasts to the problem's, as in NumPy.
  DType dtype = DType::kFloat32;
};

struct Output {
  int value;
  void* data;
  DType dtype = DType::kFloat32;  // Of a sum.
};

struct Problem {
  Shape shape;
  std::vector<Input> inputs;
  std::vector<Step> steps;

  // A step's value, whole and of the step's type. It may overwrite an input of that shape and type
  // that nothing later reads.
  std::optional<Output> stored;

  std::vector<Output> sums;
  Shape sum_shape;  // `shape`, with 1 on each axis that they run along.
  bool means = false;

  // The type that it computes in.
  DType arithmetic() const {
    return inputs[0].dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  }
};

// Fails only if the host has no memory.
Status Evaluate(const Problem& problem, simd::Isa isa, Host& host);

}  // namespace tfops::pointwise

#endif  // TFOPS_CC_POINTWISE_EVALUATE_H_
