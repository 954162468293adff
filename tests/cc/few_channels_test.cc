// Layers with few inputs or few outputs, which have kernels and plans of their own.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "cc/conv/cpu/convolve.h"
#include "cc/conv/cpu/exchange.h"
#include "cc/conv/cpu/gemm/gemm_kernel.h"
#include "cc/conv/cpu/gemm/picture.h"
#include "cc/conv/cpu/gemm/thin.h"
#include "cc/conv/cpu/reshape.h"
#include "tests/cc/conv_support.h"

namespace tfops::conv {
namespace {

TEST(Conv, FewOutputsExchangeRolesWithTheInput) {
  const std::vector<Layer> layers = {{2, {33, 35}, {1, 1}, 37, 1},
                                     {1, {50, 47}, {3, 4}, 19, 2, 1, 1},
                                     {2, {45, 41}, {5, 2}, 32, 1, 1, 0, 2},
                                     {1, {48, 45}, {3, 3}, 16, 1, 1, 2},
                                     {1, {13, 14, 15}, {2, 3, 2}, 24, 2, 1, 1}};
  for (const Layer& layer : layers) {
    for (const auto& [dtype, layout] : {std::pair{DType::kFloat32, Layout::kChannelsLast},
                                        {DType::kFloat16, Layout::kChannelsFirst},
                                        {DType::kBFloat16, Layout::kChannelsLast}}) {
      const Problem problem = *layer.ToProblem(dtype, layout);
      VisitDType(dtype, [&](auto zero) {
        const PassTester<decltype(zero)> tester(problem, Pass::kFilterGradient, Data::kNormal);
        for (const simd::Isa isa : simd::SupportedIsas()) {
          EXPECT_TRUE(ExchangeOperands(problem, Pass::kFilterGradient, Algorithm::kAuto, {isa}));
          EXPECT_TRUE(tester.Check(Algorithm::kAuto, isa, {1, 7}));
        }
      });
    }
  }
}

TEST(Conv, ADirectFilterGradientKeepsANanToTheTapsThatMeetIt) {
  const Problem problem = *Layer{1, {50, 50}, {3, 3}, 32, 1}.ToProblem();
  std::vector<float> x(problem.input_elements(), 1), dw(problem.filter_elements());
  const std::vector<float> dy(problem.output_elements(), 1);
  x[0] = NAN;
  TestHost host(2);
  ASSERT_TRUE(Convolve(problem, Pass::kFilterGradient, Algorithm::kDirect,
                       {x.data(), dy.data(), dw.data()}, simd::SupportedIsas().back(), host)
                  .ok());
  EXPECT_TRUE(std::isnan(dw[0]));
  EXPECT_EQ(std::count(dw.begin(), dw.end(), 48.0f * 48), problem.filter_elements() - 1);
}

TEST(Conv, AFilterGradientIgnoresANanThatNoWindowReads) {
  // The second tap meets only padding, and the first stops 100 pixels short of the end.
  const Problem problem = *MakeProblem(
      {1, 3000, 32}, {2, 32, 1},
      {{1}, {5000}, Padding::kExplicit, {0, 4900}, Layout::kChannelsLast}, DType::kFloat32);
  std::vector<float> x(problem.input_elements(), 1), dw(problem.filter_elements());
  const std::vector<float> dy(problem.output_elements(), 1);
  x.back() = NAN;
  TestHost host(2);
  ASSERT_TRUE(Convolve(problem, Pass::kFilterGradient, Algorithm::kAuto,
                       {x.data(), dy.data(), dw.data()}, simd::SupportedIsas().back(), host)
                  .ok());
  EXPECT_EQ(std::count(dw.begin(), dw.begin() + 32, 2900.0f), 32);
}

TEST(Conv, Pictures) {
  for (const Layer& layer :
       {Layer{2, {45, 71}, {3, 3}, 3, 37, 2, 1}, Layer{1, {32, 34}, {3, 3}, 3, 16, 2, 1},
        Layer{3, {3, 13}, {3, 3}, 1, 32, 1, 1}, Layer{1, {9, 700}, {3, 3}, 3, 192},
        Layer{2, {21, 23}, {3, 3}, 24, 3, 1, 1}, Layer{2, {20, 37}, {3, 3}, 17, 1, 1, 1}}) {
    const Pass pass = layer.outputs <= 3 ? Pass::kInputGradient : Pass::kForward;
    for (const auto& [dtype, layout] : {std::pair{DType::kFloat32, Layout::kChannelsLast},
                                        {DType::kFloat32, Layout::kChannelsFirst},
                                        {DType::kBFloat16, Layout::kChannelsLast}}) {
      const Problem problem = *layer.ToProblem(dtype, layout);
      VisitDType(dtype, [&](auto zero) {
        const PassTester<decltype(zero)> tester(problem, pass, Data::kNormal);
        for (const simd::Isa isa : simd::SupportedIsas()) {
          EXPECT_TRUE(RunsOnPicture(problem, pass, {isa}));
          EXPECT_TRUE(tester.Check(Algorithm::kGemm, isa, {1, 7}));
        }
      });
    }
  }
}

TEST(Conv, ThinLayers) {
  for (const Layer& layer : {Layer{1, {2048}, {1}, 16, 16}, Layer{2, {33, 35}, {1, 1}, 70, 16},
                             Layer{1, {4099}, {1}, 17, 37}, Layer{3, {9, 11}, {1, 1}, 37, 203}}) {
    const Problem problem = *layer.ToProblem();
    ASSERT_TRUE(RunsThin(FlattenPointwise(problem), Pass::kFilterGradient, {}));
    for (const Pass pass : kPasses) {
      const PassTester<float> tester(problem, pass, Data::kNormal);
      for (const simd::Isa isa : simd::SupportedIsas())
        EXPECT_TRUE(tester.Check(Algorithm::kGemm, isa, kThreadCounts));
    }
  }
}

TEST(Conv, ThinLayersOfLessThanAVector) {
  for (const Layer& layer : {Layer{1, {2049}, {1}, 3, 3}, Layer{2, {33, 35}, {1, 1}, 1, 21},
                             Layer{1, {2100}, {1}, 41, 7}}) {
    const Problem problem = FlattenPointwise(*layer.ToProblem());
    for (const Pass pass : {Pass::kForward, Pass::kInputGradient}) {
      const PassTester<float> tester(problem, pass, Data::kIntegers);
      for (const simd::Isa isa : simd::SupportedIsas()) {
        EXPECT_TRUE(RunsThin(problem, pass, {isa}));
        EXPECT_TRUE(tester.Check(kMethods[0], isa, kThreadCounts));
      }
    }
  }
}

TEST(Conv, AnInputGradientOfUpToTwelveVectorsIsThin) {
  for (const simd::Isa isa : simd::SupportedIsas()) {
    const int64_t lanes = simd::KernelsFor<GemmKernels<float>>(isa).vector_lanes;
    for (const int64_t inputs : {7 * lanes - 3, 12 * lanes, 12 * lanes + 1}) {
      const Problem problem = *Layer{1, {2053}, {1}, inputs, 131}.ToProblem();
      EXPECT_EQ(RunsThin(problem, Pass::kInputGradient, {isa}), inputs <= 12 * lanes);
      const PassTester<float> tester(problem, Pass::kInputGradient, Data::kIntegers);
      EXPECT_TRUE(tester.Check(Algorithm::kGemm, isa, kThreadCounts));
    }
  }
}

}  // namespace
}  // namespace tfops::conv
