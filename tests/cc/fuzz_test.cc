// Throws hostile shapes and attributes at validation and planning. Under the sanitizers, an
// overflow on the way fails too. With --gtest_shuffle, each --gtest_repeat draws other inputs.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <numeric>
#include <random>

#include "cc/conv/epilogue_gradient.h"
#include "cc/gather/gradient.h"
#include "cc/layout/problem.h"
#include "tests/cc/conv_support.h"

namespace tfops {
namespace {

class Fuzz : public testing::Test {
 protected:
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  // Mostly small, since an input with many faults never gets past the first check.
  int64_t Number() {
    constexpr std::array<int64_t, 6> kEdges = {
        0, 0, -1, -2, std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()};
    const int64_t kind = Below(40);
    if (kind == 0) return kEdges[Below(kEdges.size())];
    if (kind < 4) return (int64_t{1} << Below(50)) + Below(3) - 1;
    return kind < 20 ? 1 : 1 + Below(kind < 36 ? 5 : 70);
  }

  // Usually `count` of them.
  Shape Numbers(int64_t count) {
    Shape numbers(Below(50) == 0 ? Below(8) : count);
    std::generate(numbers.begin(), numbers.end(), [this] { return Number(); });
    return numbers;
  }

  Shape ForgetSome(Shape shape) {
    for (int64_t& size : shape) size = Below(3) == 0 ? kUnknownSize : size;
    return shape;
  }

 private:
  std::mt19937_64 random_{static_cast<uint64_t>(
      GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0)};
};

int64_t Elements(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

void CheckPlans(const conv::Problem& problem, conv::Algorithm requested, int threads) {
  for (const conv::Pass pass : conv::kPasses) {
    for (const simd::Isa isa : simd::SupportedIsas()) {
      SCOPED_TRACE(Concat(Name(requested), " on ", Name(isa), ": ", Describe(problem, pass)));
      const auto serial = MakePlan(problem, pass, requested, {isa, 1});
      const auto plan = MakePlan(problem, pass, requested, {isa, threads});
      ASSERT_EQ(plan.ok(), serial.ok());
      if (!plan.ok()) {
        EXPECT_GT(requested, conv::Algorithm::kNaive) << plan.status().message();
        continue;
      }
      EXPECT_EQ((*plan)->algorithm(), (*serial)->algorithm());
      EXPECT_GE((*plan)->workspace_bytes(), 0);
      EXPECT_LE((*plan)->workspace_bytes(), WorkspaceLimit(problem, threads));
    }
  }
}

void CheckValuesIfSmall(const conv::Problem& problem) {
  const int64_t largest = std::max({problem.input_elements(), problem.output_elements(),
                                    problem.filter_elements(), problem.output_channels()});
  if (largest > 500) return;
  for (const conv::Pass pass : conv::kPasses) {
    VisitDType(problem.dtype, [&](auto zero) {
      const conv::PassTester<decltype(zero)> tester(problem, pass, conv::Data::kIntegers);
      EXPECT_TRUE(tester.Check(conv::Algorithm::kAuto, simd::SupportedIsas().back(), {2}));
    });
  }
}

TEST_F(Fuzz, Convolutions) {
  for (int valid = 0; valid < 1000 && !HasFailure();) {
    const int64_t rank = 1 + Below(3);
    conv::Attributes attributes;
    attributes.strides = Numbers(rank);
    attributes.dilations = Numbers(rank);
    attributes.padding = static_cast<conv::Padding>(Below(3));
    attributes.explicit_paddings =
        Numbers(attributes.padding == conv::Padding::kExplicit ? 2 * rank : 0);
    attributes.layout = static_cast<conv::Layout>(Below(2));
    const Shape input = Numbers(rank + 2);
    Shape filter = Numbers(rank + 2);
    if (input.size() > 1 && filter.size() > 1 && Below(4) > 0) {  // Dense or depthwise.
      const int64_t channels =
          attributes.layout == conv::Layout::kChannelsLast ? input.back() : input[1];
      filter[filter.size() - 1 - Below(2)] = channels;
    }

    const auto problem = MakeProblem(input, filter, attributes, static_cast<DType>(Below(4)));
    if (!problem.ok()) continue;
    ++valid;
    const Shape output = *OutputShape(input, filter, attributes);
    EXPECT_EQ(problem->input_elements(), Elements(input));
    EXPECT_EQ(problem->filter_elements(), Elements(filter));
    EXPECT_EQ(problem->output_elements(), Elements(output));
    const Result<Shape> inferred = OutputShape(ForgetSome(input), ForgetSome(filter), attributes);
    EXPECT_TRUE(inferred.ok() && Compatible(*inferred, output)) << inferred.status().message();
    CheckPlans(*problem, static_cast<conv::Algorithm>(Below(6)), 2 + static_cast<int>(Below(63)));
    CheckValuesIfSmall(*problem);
  }
}

TEST_F(Fuzz, Gathers) {
  for (int valid = 0; valid < 5000 && !HasFailure();) {
    const Shape params = Numbers(Below(5));
    const Shape indices = Numbers(Below(4));
    const gather::Attributes attributes = {Below(2) == 0 ? Number() : Below(9) - 4,
                                           Below(2) == 0 ? Number() : Below(3) - 1};
    const auto problem = MakeProblem(params, indices, attributes);
    if (!problem.ok()) continue;
    ++valid;
    const Shape output = *OutputShape(params, indices, attributes);
    EXPECT_EQ(problem->params_elements(), Elements(params));
    EXPECT_EQ(problem->indices_elements(), Elements(indices));
    EXPECT_EQ(problem->output_elements(), Elements(output));
    const Result<Shape> inferred = OutputShape(ForgetSome(params), ForgetSome(indices), attributes);
    EXPECT_TRUE(inferred.ok() && Compatible(*inferred, output)) << inferred.status().message();
    const gather::GradientPlan plan(*problem, static_cast<DType>(Below(4)), simd::Isa::kGeneric,
                                    1 + static_cast<int>(Below(64)));
    EXPECT_GE(plan.workspace_bytes(), 0);
  }
}

TEST_F(Fuzz, Epilogues) {
  for (int valid = 0; valid < 5000 && !HasFailure();) {
    const Shape gradient = Numbers(3 + Below(4));
    const auto problem = MakeEpilogueGradientProblem(
        gradient, Below(10) == 0 ? Numbers(4) : gradient, static_cast<conv::Layout>(Below(2)),
        Number(), conv::Activation::kRelu, DType::kFloat32);
    if (!problem.ok()) continue;
    ++valid;
    EXPECT_EQ(problem->outer * problem->channels * problem->inner, Elements(gradient));
  }
}

TEST_F(Fuzz, Layouts) {
  for (int valid = 0; valid < 5000 && !HasFailure();) {
    const Shape input = Numbers(3 + Below(3));
    const auto direction = static_cast<layout::Direction>(Below(2));
    const auto problem = MakeProblem(input, direction, int64_t{1} << Below(5));
    if (!problem.ok()) continue;
    ++valid;
    EXPECT_EQ(problem->batch * problem->rows * problem->columns, Elements(input));
    EXPECT_EQ(Elements(*OutputShape(input, direction)), Elements(input));
  }
}

}  // namespace
}  // namespace tfops
