// The products that leave out zeros, against the dense ones, whose values they must give.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "tests/cc/conv_support.h"
#include "tests/cc/kernel_cases.h"

namespace tfops::conv {
namespace {

// Runs both from the same C, and returns whether they leave the same values and NaNs in it.
bool Agree(const Integers<float>& c, const std::function<void()>& dense,
           const std::function<void()>& sparse) {
  const std::vector<float> before = c.Values();
  dense();
  const std::vector<float> expected = c.Values();
  std::copy(before.begin(), before.end(), c.begin());
  sparse();
  return std::equal(c.begin(), c.end(), expected.begin(),
                    [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); });
}

bool Agree(const SparseCase& test) {
  return Agree(
      test.operands.c, [&] { test.dense.multiply(test.gemm); }, [&] { test.MultiplySparsely(); });
}

bool Agree(const SparseStripCase& test) {
  return Agree(
      test.operands.c, [&] { test.dense.multiply(test.operands.product); },
      [&] { test.MultiplySparsely(); });
}

class Sparse : public testing::TestWithParam<simd::Isa> {
 protected:
  static int64_t Lanes() { return simd::KernelsFor<StripKernels>(GetParam()).vector_lanes; }
};

TEST_P(Sparse, Multiply) {
  int64_t variant = 0;
  for (int64_t columns = 1; columns <= (2 * kSparseTileVectors + 1) * Lanes(); columns += 3) {
    for (const int64_t depth : {1, 21, 64, 65, 128, 199}) {
      int64_t options = ++variant * 37;
      const double density = static_cast<double>(TakeDigit(options, 5)) / 4;
      const bool splits = TakeDigit(options, 2) == 1;
      SparseCase test(GetParam(), 1 + variant % 7, columns, depth, density, splits,
                      TakeDigit(options, 2) == 1);
      test.gemm.accumulate = TakeDigit(options, 2) == 1;
      test.gemm.streams = TakeDigit(options, 2) == 1;
      test.gemm.epilogue.bias = TakeDigit(options, 2) == 1 ? test.operands.bias.data() : nullptr;
      test.gemm.epilogue.activation = static_cast<Activation>(options % 3);
      ASSERT_TRUE(Agree(test)) << columns << " columns, " << depth << " terms";
    }
  }
}

TEST_P(Sparse, MultiplyStrips) {
  const int64_t most_depth = simd::KernelsFor<StripKernels>(GetParam()).most_depth;
  for (int64_t width = 1; width <= 2 * kSparseTileVectors + 1; ++width) {
    for (const int64_t depth : Shape{1, 7, 32, 33, 64, 65, 99, most_depth}) {
      for (int64_t added = 0; added < 3; ++added) {
        const double density = static_cast<double>((width + depth + added) % 5) / 4;
        SparseStripCase test(GetParam(), 1 + width % 3, 16 + 16 * (depth % 2), width, depth,
                             density);
        StripProduct& product = test.operands.product;
        if (added > 0) product.added = added == 1 ? product.c : test.operands.added.data();
        ASSERT_TRUE(Agree(test)) << width << " vectors, " << depth << " terms, added " << added;
      }
    }
  }
}

TEST_P(Sparse, KeepsWhatIsNotFinite) {
  constexpr int64_t kWidth = kSparseTileVectors + 3;
  for (const float value : {INFINITY, -INFINITY, NAN}) {
    for (int64_t place = 0; place < 100 * kSparseTileVectors * Lanes(); place += 37) {
      const SparseCase product(GetParam(), 9, kWidth * Lanes(), 100, 0.5, false, place % 2 == 1);
      const SparseStripCase strips(GetParam(), 1, 16, kWidth, 100, 0.5);
      product.operands.b[place] = strips.operands.b[place] = value;
      product.operands.a[place % 900] = strips.operands.a[place % 1600] = value;
      ASSERT_TRUE(Agree(product)) << value << " at " << place;
      ASSERT_TRUE(Agree(strips)) << value << " at " << place;
    }
  }
}

bool SkipsZeros(simd::Isa isa) { return isa == simd::Isa::kAvx2 || isa == simd::Isa::kAvx512; }

// Every product here underflows to -0, whose sign only the sparse kernels drop.
bool RunsSparse(const Problem& problem, Pass pass, const Machine& machine, double density) {
  const GuardedBuffer<float> first(pass == Pass::kInputGradient ? problem.output_elements()
                                                                : problem.input_elements());
  Randomize(first, density);
  for (float& value : first) value = value != 0 ? 1e-30f : 0;
  const std::vector<float> second(std::max(problem.filter_elements(), problem.output_elements()),
                                  -1e-30f);
  std::vector<float> result(problem.result_elements(pass), 1);
  const auto plan = PlanGemm(problem, pass, machine);
  const GuardedBuffer<std::byte> workspace((*plan)->workspace_bytes());
  TestHost host(machine.threads);
  (*plan)->Run({first.data(), second.data(), result.data()}, workspace.data(), host);
  return std::none_of(result.begin(), result.end(), [](float x) { return std::signbit(x); });
}

TEST_P(Sparse, RunsOnlyWhereManyValuesAreZero) {
  if (!SkipsZeros(GetParam())) GTEST_SKIP() << "this set never takes them";
  const Problem problem = *Layer{3, {8, 8}, {1, 1}, 256, 256}.ToProblem();
  for (const Pass pass : kPasses) {
    for (const double density : {1.0, 0.85, 0.5, 0.1}) {
      EXPECT_EQ(RunsSparse(problem, pass, {GetParam(), 2}, density), density <= 0.5)
          << Describe(problem, pass) << ", density " << density;
    }
  }
}

TEST_P(Sparse, GivesTheSameBitsOnAnyThreads) {
  if (!SkipsZeros(GetParam())) GTEST_SKIP() << "this set never takes them";
  const std::vector<Layer> layers = {{3, {9, 9}, {1, 1}, 1100, 156},
                                     {3, {20, 21}, {1, 1}, 512, 256, 2},
                                     {2, {33, 35}, {1, 1}, 108, 128},
                                     {2, {21, 20}, {3, 3}, 128, 108, 2, 1},
                                     {1, {19, 19}, {3, 1}, 190, 256, 1, 0, 2, 2},
                                     {1, {5, 7, 8}, {2, 1, 2}, 96, 124}};
  for (const Layer& layer : layers) {
    const Problem problem = *layer.ToProblem();
    for (const Pass pass : kPasses) {
      const PassTester<float> tester(problem, pass, Data::kRectified);
      for (const FilterUse filter : {FilterUse::kOnce, FilterUse::kKept}) {
        tester.CheckPlans("gemm", GetParam(), {1, 2, 7, 64}, [&](Machine machine) {
          machine.use.filter = filter;
          EXPECT_TRUE(RunsSparse(problem, pass, machine, 0.4));
          return PlanGemm(problem, pass, machine);
        });
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Sparse, testing::ValuesIn(simd::SupportedIsas()),
                         [](const auto& test) { return Name(test.param); });

TEST(SparseConv, TakesOtherTypesAndLayouts) {
  const Layer layer = {2, {21, 20}, {3, 3}, 128, 108, 2, 1};
  CheckAllMethods(*layer.ToProblem(DType::kFloat16, Layout::kChannelsFirst), Data::kRectified, {3});
  CheckAllMethods(*layer.ToProblem(DType::kBFloat16), Data::kRectified, {3});
}

}  // namespace
}  // namespace tfops::conv
