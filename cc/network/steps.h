// A graph for given shapes, as the steps that compute it. What follows from the weights alone has
// been worked out, and images are channels-last.
#ifndef TFOPS_CC_NETWORK_STEPS_H_
#define TFOPS_CC_NETWORK_STEPS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "cc/base/integer.h"
#include "cc/network/curve.h"
#include "cc/network/graph.h"
#include "cc/pool/forward.h"

namespace tfops::network {

inline constexpr int kNoValue = -1;

// A tensor, never empty. Its last axis holds its channels, and all the others its pixels.
struct Value {
  Shape shape;
  const float* constant = nullptr;
  std::shared_ptr<const void> storage = nullptr;  // Of a constant that is no weight.

  int64_t channels() const { return shape.empty() ? 1 : shape.back(); }
  int64_t pixels() const { return Elements(shape) / channels(); }
};

// A value that has the channels of another, and one pixel for each `shared_by` of that one's.
struct Operand {
  int value = kNoValue;
  int64_t shared_by = kMaxElements;

  bool exists() const { return value != kNoValue; }
};

// curve(x * factor + term): the elementwise work that a convolution can take on. An operand that is
// a constant has one pixel.
struct Map {
  Operand factor = {};
  Operand term = {};
  Curve curve = {};

  bool activates() const { return curve.activation != Activation::kNone; }
  bool is_copy() const { return !factor.exists() && !term.exists() && !activates(); }

  // The activation of a convolution's own epilogue, if that does all of this.
  std::optional<conv::Activation> AsEpilogue() const;
};

namespace step {

// after(convolution(before(x), filter * scale) + bias). Filter, scale and bias are constants.
struct Convolve {
  conv::Problem problem;
  conv::Algorithm algorithm;
  bool insists;
  int filter;
  Map before = {};
  int scale = kNoValue;
  int bias = kNoValue;
  Map after = {};
  bool accumulates = false;  // The output's place holds a term, which is added with the bias.

  // Otherwise a change to the problem could rule out the algorithm that was asked for.
  bool has_free_choice() const { return !insists || algorithm == conv::Algorithm::kAuto; }
};
struct Broadcast {  // Any elementwise op that is no Map.
  pointwise::Op op;
};
struct Mean {
  Shape kept_shape;  // With 1 on each axis that it runs along.
};
struct Concat {};  // Along the channels.
struct Reshape {};

}  // namespace step

struct Step {
  std::variant<step::Convolve, Map, pool::Forward, step::Broadcast, step::Mean, step::Concat,
               step::Reshape, layout::Problem>
      work;
  std::vector<int> inputs;  // Without the values that `work` names.
  int output;
  int node;  // Of the graph.

  template <typename Work>
  bool Is() const {
    return std::holds_alternative<Work>(work);
  }

  // All the values that it reads when it runs, apart from a convolution's own constants.
  std::vector<int> Reads() const;
};

struct Steps {
  std::vector<Value> values;  // The first are the graph's inputs.
  std::vector<Step> steps;
  int inputs = 0;
  std::vector<int> outputs;

  int Add(Value value);
  int AddConstant(std::vector<float> elements);  // A vector.

  // How often each value is read, an output counting as once more.
  std::vector<int> CountReads() const;

  // Whether the first axis of every value, constants aside, is the batch, and no step mixes images.
  bool KeepsImagesApart() const;
  // For steps that keep images apart.
  void SetBatch(int64_t batch);
};

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_STEPS_H_
