// Builds small graphs beside their results by the definition, and holds a network to those.
#ifndef TFOPS_TESTS_CC_NETWORK_SUPPORT_H_
#define TFOPS_TESTS_CC_NETWORK_SUPPORT_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <deque>
#include <random>
#include <utility>
#include <vector>

#include "cc/base/team.h"
#include "cc/conv/cpu/naive.h"
#include "cc/network/fuse.h"
#include "cc/network/lower.h"
#include "cc/network/network.h"
#include "cc/network/shrink.h"
#include "tests/cc/test_support.h"

namespace tfops::network {

using pointwise::Op;

struct Tensor {
  Shape shape;
  std::vector<float> data;

  // It broadcasts.
  float At(const Shape& index) const {
    int64_t offset = 0;
    for (size_t i = 0; i < shape.size(); ++i)
      offset = offset * shape[i] + index[4 - shape.size() + i] % shape[i];
    return data[offset];
  }
};

template <typename Function>
Tensor Tabulate(const Shape& shape, Function function) {
  Tensor result = {shape, std::vector<float>(Elements(shape))};
  Shape index(shape.size());
  for (int64_t offset = 0; offset < Elements(shape); ++offset) {
    int64_t rest = offset;
    for (size_t i = shape.size(); i-- > 0;) index[i] = TakeDigit(rest, shape[i]);
    result.data[offset] = function(index);
  }
  return result;
}

// Builds a graph of images, and works out each of its tensors by the definition.
class Example {
 public:
  Example(const Shape& input, unsigned seed) : random_(seed), tensors_(1 + kMostWeights) {
    graph_.inputs = 1;
    tensors_[0] = Normal(input, 1);
  }

  int Upto(int64_t most) { return static_cast<int>(1 + random_() % most); }
  const Shape& ShapeOf(int x) const { return tensors_[x].shape; }

  int Convolve(int x, int64_t size, int64_t outputs, int64_t stride = 1, bool depthwise = false) {
    const int64_t depth = depthwise ? 1 : ShapeOf(x)[3];
    const int filter = Weight({size, size, depth, outputs},
                              1 / std::sqrt(static_cast<float>(size * size * depth)));
    const conv::Attributes attributes = {{stride, stride}, {1, 1}, conv::Padding::kSame, {}};
    Tensor y = Normal(*OutputShape(ShapeOf(x), ShapeOf(filter), attributes), 1);
    Team alone;
    RunNaive(*MakeProblem(ShapeOf(x), ShapeOf(filter), attributes, DType::kFloat32),
             conv::Pass::kForward,
             {tensors_[x].data.data(), tensors_[filter].data.data(), y.data.data()}, alone);
    return Add({op::Convolution{attributes}, {x, filter}}, y);
  }

  int Apply(Op op, int a, int b) {
    const auto value = [&](const Shape& at) {
      const float x = tensors_[a].At(at);
      const float y = tensors_[b].At(at);
      return op == Op::kAdd        ? x + y
             : op == Op::kMultiply ? x * y
             : op == Op::kRelu     ? std::max(x, 0.0f)
                                   : 1 / (1 + std::exp(-x));
    };
    const bool unary = op == Op::kRelu || op == Op::kSigmoid;
    return Add({op::Elementwise{op}, unary ? std::vector{a} : std::vector{a, b}},
               Tabulate(*Broadcast(ShapeOf(a), ShapeOf(b)), value));
  }

  int Normalize(int x) {
    const Shape channels = {ShapeOf(x)[3]};
    const int scaled = Apply(Op::kMultiply, x, Weight(channels, 1));
    return Apply(Op::kAdd, Weight(channels, 1), scaled);
  }

  // Of 3 x 3 at every pixel, or else of 2 x 2 at every other.
  int Pool(int x, bool averages, bool halves = false) {
    const Shape shape = ShapeOf(x);
    const pool::Attributes attributes =
        halves ? pool::Attributes{{2, 2}, {2, 2}, true} : pool::Attributes{{3, 3}, {1, 1}, true};
    const auto value = [&](const Shape& at) {
      const auto window = [&](int axis) {
        const int64_t centre = at[axis] * attributes.strides[0];
        return Range{std::max<int64_t>(centre - !halves, 0), std::min(centre + 2, shape[axis])};
      };
      float sum = 0, count = 0, most = -FLT_MAX;
      for (int64_t row = window(1).begin; row < window(1).end; ++row) {
        for (int64_t column = window(2).begin; column < window(2).end; ++column, ++count) {
          sum += tensors_[x].At({at[0], row, column, at[3]});
          most = std::max(most, tensors_[x].At({at[0], row, column, at[3]}));
        }
      }
      return averages ? sum / count : most;
    };
    const Shape result = OutputShape(*MakeProblem(shape, attributes, DType::kFloat32));
    return Add({op::Pool{attributes, averages}, {x}}, Tabulate(result, value));
  }

  int Mean(int x) {
    const Shape shape = ShapeOf(x);
    const auto value = [&](const Shape& at) {
      double sum = 0;
      for (int64_t i = 0; i < shape[1] * shape[2]; ++i)
        sum += tensors_[x].At({at[0], i / shape[2], i, at[3]});
      return static_cast<float>(sum / static_cast<double>(shape[1] * shape[2]));
    };
    return Add({op::Mean{{1, 2}, true}, {x}}, Tabulate({shape[0], 1, 1, shape[3]}, value));
  }

  int Concat(int a, int b) {
    Shape shape = ShapeOf(a);
    const int64_t split = std::exchange(shape[3], shape[3] + ShapeOf(b)[3]);
    const auto value = [&](const Shape& at) {
      return at[3] < split ? tensors_[a].At(at)
                           : tensors_[b].At({at[0], at[1], at[2], at[3] - split});
    };
    return Add({op::Concat{-1}, {a, b}}, Tabulate(shape, value));
  }

  void Output(int x) { graph_.outputs.push_back(x); }

  Network MakeNetwork(simd::Isa isa) { return {graph_, Weights(), isa}; }

  // In the order in which they run.
  std::vector<step::Convolve> Convolutions() {
    Steps steps = *Lower(graph_, {ShapeOf(0)}, Weights(), simd::Isa::kGeneric);
    Fuse(steps);
    ShrinkBeforeConvolving(steps);
    PlaceValues(steps);
    std::vector<step::Convolve> found;
    for (const Step& step : steps.steps) {
      if (step.Is<step::Convolve>()) found.push_back(std::get<step::Convolve>(step.work));
    }
    return found;
  }

  void CheckOnAnyThreads() {
    for (const simd::Isa isa : simd::SupportedIsas()) {
      Network network = MakeNetwork(isa);
      EXPECT_TRUE(Check(network, 1) == Check(network, Upto(2) == 1 ? 2 : 7));
    }
  }

  // Returns the outputs, one after the other.
  std::vector<float> Check(Network& network, int threads) const {
    TestHost host(threads);
    const auto program = network.ProgramFor({ShapeOf(0)}, host);
    EXPECT_TRUE(program.ok()) << program.status().message();
    if (!program.ok()) return {};
    const GuardedBuffer<float> input(Elements(ShapeOf(0)));
    std::copy(tensors_[0].data.begin(), tensors_[0].data.end(), input.begin());
    std::deque<GuardedBuffer<float>> buffers;
    std::vector<float*> outputs;
    for (const Shape& shape : (*program)->output_shapes())
      outputs.push_back(buffers.emplace_back(Elements(shape)).data());
    const auto observe = [](const StepInfo&, FunctionRef<void()> run) { run(); };
    EXPECT_TRUE((*program)->Run({input.data()}, outputs, host, observe).ok());

    std::vector<float> all;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& expected = tensors_[graph_.outputs[i]];
      EXPECT_EQ((*program)->output_shapes()[i], expected.shape);
      double error = 0, norm = 0;
      for (int64_t j = 0; j < buffers[i].size(); ++j) {
        error += std::pow(buffers[i][j] - expected.data[j], 2);
        norm += std::pow(expected.data[j], 2);
      }
      EXPECT_LE(std::sqrt(error), 2e-5 * std::sqrt(norm)) << "output " << i;
      all.insert(all.end(), buffers[i].begin(), buffers[i].end());
    }
    return all;
  }

 private:
  static constexpr int kMostWeights = 40;  // They are numbered before the nodes.

  std::vector<network::Weight> Weights() {
    std::vector<network::Weight> weights;
    for (int i = 1; i <= kMostWeights; ++i) {
      if (i > weights_) tensors_[i] = {{1}, {0}};
      weights.push_back({tensors_[i].data.data(), ShapeOf(i)});
    }
    return weights;
  }

  Tensor Normal(const Shape& shape, float deviation) {
    std::normal_distribution<float> normal(0, deviation);
    return Tabulate(shape, [&](const Shape&) { return normal(random_); });
  }

  int Weight(const Shape& shape, float deviation) {
    tensors_[++weights_] = Normal(shape, deviation);
    return weights_;
  }

  int Add(Node node, Tensor result) {
    graph_.nodes.push_back(std::move(node));
    tensors_.push_back(std::move(result));
    return static_cast<int>(tensors_.size()) - 1;
  }

  std::mt19937 random_;
  Graph graph_;
  std::vector<Tensor> tensors_;
  int weights_ = 0;
};

}  // namespace tfops::network

#endif  // TFOPS_TESTS_CC_NETWORK_SUPPORT_H_
