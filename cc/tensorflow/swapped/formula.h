// The elementwise steps of _TfopsPointwise and _TfopsUpdate, from their attributes to a problem of
// the core. Shapes are checked as each of the stock ops would check them.
#ifndef TFOPS_CC_TENSORFLOW_SWAPPED_FORMULA_H_
#define TFOPS_CC_TENSORFLOW_SWAPPED_FORMULA_H_

#include <vector>

#include "cc/pointwise/evaluate.h"
#include "cc/tensorflow/adapter.h"
#include "cc/tensorflow/swapped/pointwise.h"

// Values are numbered: first the inputs, and then the result of each of `ops`, which has two
// `operands`, one of `types`, and one of `slopes` for a leaky relu's sake. An op is one of
// kElementwiseOps, or BroadcastTo or Tile, whose second operand is in `shapes`. A Tile's first is
// an input that no other op reads. `results` names the values that are wanted.
#define TFOPS_REGISTER_FORMULA_OP(name)                       \
  REGISTER_OP(name)                                           \
      .Input("inputs: Tinputs")                               \
      .Input("shapes: num_shapes * int32")                    \
      .Attr("Tinputs: list({half, bfloat16, float, double})") \
      .Attr("num_shapes: int >= 0")                           \
      .Attr("ops: list(string)")                              \
      .Attr("types: list(type) >= 0")                         \
      .Attr("slopes: list(float)")                            \
      .Attr("operands: list(int)")                            \
      .Attr("results: list(int)")

namespace tfops {

class Formula {
 public:
  // What some of the results need, in the core's numbers.
  struct Part {
    std::vector<int> inputs;
    std::vector<pointwise::Step> steps;
    std::vector<int> results;   // Their indices,
    std::vector<int> values;    // and the value of each.
    std::vector<int> reusable;  // The inputs that the first result may overwrite.
  };

  struct Call {
    std::vector<pointwise::Input> inputs;
    std::vector<Shape> shapes;  // Of every value.
    std::vector<tf::Tensor> copies;
  };

  explicit Formula(tf::OpKernelConstruction* context);

  const Part& whole() const { return whole_; }
  Part PartFor(const std::vector<int>& results) const;

  absl::Status ReadCall(tf::OpKernelContext* context, Call* call) const;
  const Shape& ShapeOfResult(const Call& call, int result) const {
    return call.shapes[results_[result]];
  }

  // Without outputs. The part's results have one shape.
  pointwise::Problem Describe(const Call& call, const Part& part) const;

 private:
  struct Term {
    const ElementwiseOp* op;  // Null for a BroadcastTo or a Tile.
    bool tiles;
    int first;
    int second;
    DType dtype;
    float slope;
  };

  int inputs_ = 0;
  std::vector<Term> terms_;
  std::vector<int> results_;
  Part whole_;
};

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_SWAPPED_FORMULA_H_
