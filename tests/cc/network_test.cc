#include "cc/network/network.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cfloat>
#include <cmath>
#include <deque>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "cc/base/team.h"
#include "cc/conv/cpu/naive.h"
#include "tests/cc/test_support.h"

namespace tfops::network {
namespace {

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

  int Pool(int x, bool averages) {
    const Shape shape = ShapeOf(x);
    const auto value = [&](const Shape& at) {
      float sum = 0, count = 0, most = -FLT_MAX;
      for (int64_t row = std::max<int64_t>(at[1] - 1, 0); row < std::min(at[1] + 2, shape[1]);
           ++row) {
        for (int64_t column = std::max<int64_t>(at[2] - 1, 0);
             column < std::min(at[2] + 2, shape[2]); ++column, ++count) {
          sum += tensors_[x].At({at[0], row, column, at[3]});
          most = std::max(most, tensors_[x].At({at[0], row, column, at[3]}));
        }
      }
      return averages ? sum / count : most;
    };
    return Add({op::Pool{{{3, 3}, {1, 1}, true}, averages}, {x}}, Tabulate(shape, value));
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

  Network MakeNetwork(simd::Isa isa) {
    std::vector<network::Weight> weights;
    for (int i = 1; i <= kMostWeights; ++i) {
      if (i > weights_) tensors_[i] = {{1}, {0}};
      weights.push_back({tensors_[i].data.data(), ShapeOf(i)});
    }
    return {graph_, weights, isa};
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

// `other` has the pixels of `x`.
int AddRandomLayer(Example& example, int x, int other) {
  const int64_t channels = example.ShapeOf(x)[3];
  switch (example.Upto(10)) {
    case 1:
      return example.Convolve(x, 1, example.Upto(40));
    case 2:
      return example.Convolve(x, 3, 8 + example.Upto(16));
    case 3:
      return example.Convolve(x, 3, channels, 1, true);
    case 4:
      return example.Normalize(x);
    case 5:
      return example.Apply(Op::kRelu, x, x);
    case 6:
      return example.Apply(Op::kMultiply, example.Apply(Op::kSigmoid, x, x), x);
    case 7:
      return example.Apply(Op::kAdd, x, example.Convolve(other, 1, channels));
    case 8:
      return example.Apply(Op::kMultiply, x, example.Mean(x));
    case 9:
      return example.Pool(x, example.Upto(2) == 1);
    default:
      return example.Concat(other, x);
  }
}

TEST(Network, RandomGraphsHaveTheSameBitsOnAnyThreads) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Example example({1 + seed % 3, 1 + seed % 13, 1 + seed % 11, 1 + seed % 23}, seed);
    std::vector<int> images = {0};
    for (int layer = 0; layer < 10; ++layer) {
      images.push_back(AddRandomLayer(example, images.back(), images[example.Upto(layer + 1) - 1]));
    }
    example.Output(example.Convolve(images.back(), example.Upto(3), example.Upto(20), 2));
    example.Output(images[example.Upto(11) - 1]);
    for (const simd::Isa isa : simd::SupportedIsas()) {
      Network network = example.MakeNetwork(isa);
      EXPECT_TRUE(example.Check(network, 1) ==
                  example.Check(network, 2 + 5 * static_cast<int>(seed % 2)));
    }
  }
}

// An image takes about 1 MiB of the arena, so 7 go in groups that overlap, and 8 a group to a
// thread.
TEST(Network, LargeBatchesRunInGroups) {
  for (const int64_t batch : {7, 8}) {
    Example example({batch, 64, 64, 2}, 0);
    const int wide = example.Normalize(example.Convolve(0, 1, 48));
    example.Output(example.Concat(
        0, example.Convolve(example.Apply(Op::kMultiply, wide, example.Mean(wide)), 1, 3)));
    Network network = example.MakeNetwork(simd::SupportedIsas().back());
    EXPECT_TRUE(example.Check(network, 2) == example.Check(network, 7));
  }
}

TEST(Network, ServesManyCallersAndSharesItsFilters) {
  Example example({1, 12, 12, 8}, 0);
  example.Output(example.Convolve(example.Convolve(0, 1, 32), 1, 32));
  Network network = example.MakeNetwork(simd::SupportedIsas().back());
  example.Check(network, 1);
  const int64_t bytes = network.CountPackedBytes();
  std::vector<std::thread> callers;
  for (int threads = 1; threads <= 8; ++threads)
    callers.emplace_back([&, threads] { example.Check(network, threads); });
  for (std::thread& caller : callers) caller.join();
  Team alone;
  for (int64_t size = 1; size < 40; ++size)
    EXPECT_TRUE(network.ProgramFor({{2, size, 5, 8}}, alone).ok());
  EXPECT_EQ(network.CountPackedBytes(), bytes);
  for (const Shape& bad : std::vector<Shape>{{1, 4, 4, 7}, {0, 4, 4, 8}, {4, 4, 8}, {}}) {
    EXPECT_FALSE(network.ProgramFor({bad}, alone).ok());
  }
}

// The second filter is spoilt behind the network's back, so its old value shows that it was not
// packed again.
TEST(Network, InheritsTheFiltersOfUnchangedWeights) {
  const Graph graph = {1, {{op::Dense{}, {0, 1}}, {op::Dense{}, {3, 2}}}, {4}};
  const float x = 1, first = 2, new_first = 5;
  float second = 3;
  const auto predict = [&](Network& network) {
    TestHost host(1);
    float y = 0;
    const auto observe = [](const StepInfo&, FunctionRef<void()> run) { run(); };
    EXPECT_TRUE((*network.ProgramFor({{1, 1}}, host))->Run({&x}, {&y}, host, observe).ok());
    return y;
  };
  Network earlier(graph, {{&first, {1, 1}}, {&second, {1, 1}}}, simd::Isa::kGeneric);
  EXPECT_EQ(predict(earlier), 6);
  second = NAN;
  Network later(graph, {{&new_first, {1, 1}}, {&second, {1, 1}}}, simd::Isa::kGeneric);
  later.Inherit(earlier);
  EXPECT_EQ(predict(later), 15);
}

TEST(Team, RunsEveryTaskOfEveryLoop) {
  for (const int threads : {1, 2, 7}) {
    TestHost host(threads);
    Team team(host);
    std::atomic<int64_t> sum = 0;
    for (int loop = 0; loop < 300; ++loop) {
      // Long enough for the helpers to go home.
      if (loop % 100 == 99) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      team.ParallelFor(10, [&](int64_t index, int) { sum += index; });
      ASSERT_EQ(sum, 45 * (loop + 1));
    }
  }
}

}  // namespace
}  // namespace tfops::network
