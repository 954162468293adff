// Appends steps to a list. Where all that a step reads is constant, it computes the result at once.
#ifndef TFOPS_CC_NETWORK_STEP_BUILDER_H_
#define TFOPS_CC_NETWORK_STEP_BUILDER_H_

#include <optional>
#include <vector>

#include "cc/network/steps.h"
#include "cc/simd/isa.h"

namespace tfops::network {

// Its functions take and return values, and expect shapes that have been checked.
class StepBuilder {
 public:
  StepBuilder(Steps& steps, simd::Isa isa) : steps_(steps), isa_(isa) {}

  // Names the node that the next steps are for.
  void Begin(int node) { node_ = node; }

  // The first failure to get memory. The values that follow it are not to be used.
  const Status& status() const { return status_; }

  Shape ShapeOf(int value) const { return steps_.values[value].shape; }
  bool IsConstant(int value) const { return steps_.values[value].constant != nullptr; }
  bool IsConstantWithin(int value, float bound) const;

  int Append(decltype(Step::work) work, std::vector<int> inputs, Shape result);
  int Scalar(float number);
  int Reshape(int value, const Shape& shape);
  int Transpose(int value, layout::Direction direction);
  int Elementwise(pointwise::Op op, int first, int second, const Shape& result);

 private:
  // Room for a constant, or null.
  float* NewConstant(const Shape& shape);
  int last() const { return static_cast<int>(steps_.values.size()) - 1; }

  std::optional<Map> AsMap(pointwise::Op op, int x, int other);
  std::optional<Operand> AsOperand(int value, const Shape& whole, float (*change)(float));

  Steps& steps_;
  simd::Isa isa_;
  int node_ = 0;
  Status status_;
};

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_STEP_BUILDER_H_
