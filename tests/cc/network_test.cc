#include "cc/network/network.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <set>
#include <thread>
#include <vector>

#include "cc/base/team.h"
#include "tests/cc/network_support.h"

namespace tfops::network {
namespace {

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
    example.CheckOnAnyThreads();
  }
}

TEST(Network, AddsToAResidualInPlaceUnlessThatIsStillNeeded) {
  for (const bool needed : {false, true}) {
    // The second sum is deep enough for several slices.
    Example example({2, 5, 7, 3}, 0);
    const int residual = example.Convolve(0, 1, 21);
    const int branch =
        example.Normalize(example.Convolve(example.Convolve(residual, 1, 1100), 1, 21));
    const int sum = example.Apply(Op::kAdd, residual, branch);
    const int y = example.Convolve(example.Apply(Op::kRelu, sum, sum), 3, 21);
    example.Output(needed ? example.Apply(Op::kMultiply, y, residual) : y);
    EXPECT_EQ(example.Convolutions()[2].accumulates, !needed);
    example.CheckOnAnyThreads();
  }
}

TEST(Network, DoesNotOverwriteAResidualThatTheSumReads) {
  Example example({1, 9, 9, 3}, 0);
  const int x = example.Convolve(0, 1, 200);
  example.Output(example.Convolve(example.Apply(Op::kAdd, x, example.Convolve(x, 1, 200)), 1, 4));
  EXPECT_FALSE(example.Convolutions()[1].accumulates);
  example.CheckOnAnyThreads();
}

TEST(Network, ComputesOnlyThePixelsThatAStrideReads) {
  for (const int64_t other_stride : {2, 3}) {
    Example example({3, 9, 12, 16}, 0);
    const int branch = example.Convolve(example.Convolve(example.Convolve(0, 1, 8), 3, 8), 1, 16);
    const int sum = example.Apply(Op::kAdd, 0, example.Normalize(branch));
    const int x = example.Apply(Op::kRelu, sum, sum);
    example.Output(example.Convolve(x, 1, 5, 2));
    example.Output(example.Convolve(x, 1, 7, other_stride));
    const std::vector<step::Convolve> all = example.Convolutions();
    EXPECT_EQ(all[0].problem.output_pixels(), 9 * 12);
    EXPECT_EQ(all[1].problem.output_pixels(), other_stride == 2 ? 5 * 6 : 9 * 12);
    example.CheckOnAnyThreads();
  }
}

// Cut down to one pixel, a convolution has no use for a stride, and so has the same as its sibling.
TEST(Network, KeepsThePixelsThatASiblingReads) {
  for (const bool whole_first : {false, true}) {
    Example example({1, 2, 2, 16}, 0);
    const int x = example.Convolve(0, 1, 16);
    const int first = example.Convolve(x, 1, 16);
    const int second = example.Convolve(x, 1, 16);
    example.Output(example.Convolve(whole_first ? first : second, 3, 16));
    example.Output(example.Convolve(whole_first ? second : first, 1, 16, 2));
    example.CheckOnAnyThreads();
  }
}

// Mostly pointwise convolutions, with strides, siblings and residuals, on images down to one pixel.
TEST(Network, RandomTreesOfStrides) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Example example({1 + seed % 2, 1 + seed % 5, 1 + seed % 7, 16}, seed);
    std::vector<int> images = {0};
    std::set<int> unread;
    for (int layer = 0; layer < 8; ++layer) {
      const int x = images[layer + 1 - example.Upto(std::min(layer + 1, 3))];
      const int other = images[example.Upto(layer + 1) - 1];
      int y = example.Upto(6) == 1
                  ? example.Pool(x, true, true)
                  : example.Convolve(x, example.Upto(6) == 1 ? 3 : 1, 16, example.Upto(2));
      if (example.ShapeOf(y) == example.ShapeOf(other) && example.Upto(2) == 1)
        y = example.Apply(Op::kAdd, other, y);
      unread.erase(x);
      unread.insert(images.emplace_back(y));
    }
    for (const int x : unread) example.Output(x);
    Network network = example.MakeNetwork(simd::SupportedIsas().back());
    example.Check(network, 1);
  }
}

TEST(Network, AveragesBeforeAPointwiseConvolution) {
  enum Case : uint8_t { kPlain, kMaximum, kActivated, kPadded, kShared };
  for (const Case which : {kPlain, kMaximum, kActivated, kPadded, kShared}) {
    Example example({2, 6, which == kPadded ? 7 : 8, 24}, 0);
    const int x = example.Normalize(0);
    int y = example.Normalize(example.Convolve(example.Apply(Op::kRelu, x, x), 1, 17));
    if (which == kActivated) y = example.Apply(Op::kRelu, y, y);
    example.Output(
        example.Concat(example.Pool(y, which != kMaximum, true), example.Pool(0, true, true)));
    if (which == kShared) example.Output(y);
    EXPECT_EQ(example.Convolutions()[0].problem.output_pixels() == 3 * 4, which == kPlain);
    example.CheckOnAnyThreads();
  }
}

TEST(Network, RandomGraphsThatShrink) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Example example({1 + seed % 2, 2 + seed % 11, 4 + seed % 3 * 4, 16}, seed);
    int x = example.Convolve(0, 1, 16);
    for (int stage = 0; stage < 3; ++stage) {
      x = AddRandomLayer(example, AddRandomLayer(example, x, x), x);
      x = example.Upto(2) == 1 ? example.Convolve(x, 1, 16, 1 + example.Upto(2))
                               : example.Pool(example.Convolve(x, 1, 16), true, true);
    }
    example.Output(x);
    example.CheckOnAnyThreads();
  }
}

// With few channels, and pixels that fill no whole number of the longer rows that they are merged
// to.
TEST(Network, RescalesPictures) {
  for (const int64_t channels : {1, 3, 15}) {
    Example example({2, 11, 13, channels}, 0);
    example.Output(example.Normalize(0));
    example.CheckOnAnyThreads();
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
