#include <gtest/gtest.h>

#include <random>
#include <utility>
#include <vector>

#include "cc/conv/cpu/convolve.h"
#include "cc/conv/cpu/exchange.h"
#include "cc/conv/cpu/gemm/deep.h"
#include "cc/conv/cpu/gemm/strip_reducer.h"
#include "cc/conv/cpu/reshape.h"
#include "tests/cc/conv_support.h"
#include "tests/cc/kernel_cases.h"

namespace tfops::conv {
namespace {

constexpr std::array kLayouts = {Layout::kChannelsLast, Layout::kChannelsFirst};

TEST(Conv, NaiveMatchesAWorkedExample) {
  // [1 2 3 4 5] by [1 10], at stride 2 with one zero before.
  const Problem problem =
      *MakeProblem({1, 5, 1}, {2, 1, 1}, {{2}, {1}, Padding::kExplicit, {1, 0}}, DType::kFloat32);
  const std::vector<float> input = {1, 2, 3, 4, 5};
  const std::vector<float> filter = {1, 10};
  const std::vector<float> gradient = {1, 2, 3};
  const auto run = [&](Pass pass, const float* first, const float* second, size_t size) {
    std::vector<float> result(size, -1);
    TestHost executor(1);
    (*MakePlan(problem, pass, Algorithm::kNaive, {}))
        ->Run({first, second, result.data()}, nullptr, executor);
    return result;
  };
  EXPECT_EQ(run(Pass::kForward, input.data(), filter.data(), 3), (std::vector<float>{10, 32, 54}));
  EXPECT_EQ(run(Pass::kInputGradient, gradient.data(), filter.data(), 5),
            (std::vector<float>{10, 2, 20, 3, 30}));
  EXPECT_EQ(run(Pass::kFilterGradient, input.data(), gradient.data(), 2),
            (std::vector<float>{16, 22}));
}

TEST(Conv, SquareCases) {
  for (const int64_t batch : {1, 5}) {
    for (const int64_t size : {7, 14, 31}) {
      for (const int64_t filter : {1, 3, 5}) {
        for (const auto& [inputs, outputs] : {std::pair{3, 3}, {3, 16}, {16, 16}}) {
          ForEachPoint({2, 2, 2}, [&, inputs = inputs, outputs = outputs](const Point& choice) {
            const Layer layer = {batch,   {size, size},  {filter, filter}, inputs,
                                 outputs, 1 + choice[0], choice[1],        1 + 2 * choice[2]};
            if (layer.pad >= filter || (filter - 1) * layer.dilation >= size + 2 * layer.pad) {
              return;
            }
            CheckAllMethods(*layer.ToProblem(), Data::kIntegers, {2});
          });
        }
      }
    }
  }
}

TEST(Conv, OblongCases) {
  for (const Shape& size : {Shape{7, 10}, {7, 54}, {31, 10}, {31, 54}}) {
    for (const Shape& filter : {Shape{1, 3}, {1, 7}, {5, 3}, {5, 7}}) {
      CheckAllMethods(*Layer{4, size, filter, 7, 7}.ToProblem());
    }
  }
}

TEST(Conv, DepthwiseCases) {
  for (const int64_t batch : {1, 32}) {
    for (const int64_t size : {7, 14, 54}) {
      for (const int64_t filter : {3, 4}) {
        ForEachPoint({2, 2, 2}, [&](const Point& choice) {
          Layer layer = {batch, {size, size}, {filter, filter}, 32, 32 << choice[0]};
          layer.stride = 1 + choice[1];
          layer.pad = choice[2];
          layer.groups = 32;
          const Problem problem = *layer.ToProblem();
          if (batch * size < 1000) return CheckAllMethods(problem, Data::kIntegers, {2});
          for (const Pass pass : kPasses) {
            const PassTester<float> tester(problem, pass, Data::kIntegers);
            for (const Algorithm algorithm : {Algorithm::kGemm, Algorithm::kDepthwise}) {
              EXPECT_TRUE(tester.Check(algorithm, simd::SupportedIsas().back(), {2}));
            }
          }
        });
      }
    }
  }
}

// Each of these passes a block size somewhere: in channels, in depth of the sum, or in pixels.
TEST(Conv, ManyBlocks) {
  const std::vector<Layer> layers = {{1, {6, 5}, {3, 3}, 273, 300, 1, 1},
                                     {3, {9, 9}, {1, 1}, 600, 530},
                                     {2, {50, 47}, {3, 3}, 20, 37, 1, 1},
                                     {1, {30, 30}, {5, 5}, 70, 18, 1, 2},
                                     {3, {23, 23}, {3, 3}, 160, 160, 1, 1, 1, 20},
                                     {1, {40, 33}, {3, 3}, 530, 530, 2, 1, 1, 530},
                                     {2, {19, 19}, {7, 7}, 70, 140, 1, 3, 1, 70},
                                     {1, {3, 3000}, {3, 3}, 3, 40, 2, 1},
                                     {1, {20000}, {9}, 5, 6, 1, 4, 2},
                                     {1, {9, 12, 11}, {3, 3, 3}, 17, 33, 1, 1},
                                     {5, {33, 33}, {3, 3}, 24, 24, 1, 6, 6},
                                     {1, {12, 12}, {3, 3}, 300, 200, 1, 1, 1, 2}};
  for (const Layer& layer : layers) {
    CheckAllMethods(*layer.ToProblem(), Data::kNormal, kThreadCounts);
    for (const Layout layout : kLayouts) {
      CheckAllMethods(*layer.ToProblem(DType::kBFloat16, layout), Data::kNormal, {3});
    }
  }
}

// Products that overwrite narrower and wider inputs, and filter gradients of so few tiles that they
// are summed in parts.
TEST(Conv, WinogradReusesItsScratch) {
  const std::vector<Layer> layers = {{1, {15, 16}, {3, 3}, 5, 29, 1, 1},
                                     {1, {6, 5}, {3, 3}, 37, 70, 1, 1},
                                     {2, {5, 5}, {5, 5}, 40, 48, 1, 2, 1, 2}};
  for (const Layer& layer : layers) CheckAllMethods(*layer.ToProblem(), Data::kNormal, {1, 7});
}

// The filter is too large to share for so few tiles, and the bundles follow the threads.
TEST(Conv, WinogradWithFewTiles) {
  CheckAllMethods(*Layer{3, {19, 21}, {3, 3}, 260, 30, 1, 1}.ToProblem(), Data::kNormal, {1, 2, 7});
}

// Each length along each axis, on images that end within a tile and on ones shorter than the
// filter.
TEST(Conv, FiltersOfOneRowOrColumn) {
  for (const int64_t taps : {3, 5, 7}) {
    for (const Shape& filter : {Shape{1, taps}, Shape{taps, 1}}) {
      const std::vector<Layer> layers = {{2, {17, 18}, filter, 19, 35, 1, taps / 2},
                                         {3, {8, 4}, filter, 150, 70, 1, taps / 2},
                                         {1, {23, 21}, filter, 6, 9, 1, taps - 1, 2, 3}};
      for (const Layer& layer : layers) CheckAllMethods(*layer.ToProblem(), Data::kNormal, {1, 7});
    }
  }
}

// Long filters, few channels, filters as large as their input, and taps that meet only padding.
TEST(Conv, UnusualLayers) {
  const std::vector<Layer> layers = {{2, {3000}, {251}, 1, 20},
                                     {1, {9000}, {400}, 1, 35, 160},
                                     {1, {40000}, {33}, 1, 1, 1, 16},
                                     {3, {12, 50}, {5, 50}, 1, 20},
                                     {2, {32, 48}, {16, 16}, 3, 24, 16},
                                     {3, {7, 7}, {7, 7}, 190, 130},
                                     {2, {20, 20}, {20, 20}, 50, 3},
                                     {2, {1}, {1}, 9000, 70},
                                     {2, {22, 90}, {22, 1}, 1, 10},
                                     {1, {70, 70}, {24, 24}, 3, 1},
                                     {2, {130, 131}, {4, 4}, 3, 8, 2, 1},
                                     {2, {40, 45}, {11, 11}, 3, 3, 1, 0, 1, 3},
                                     {1, {14, 30}, {31, 31}, 19, 19, 1, 15, 1, 19},
                                     {3, {4, 4}, {31, 31}, 19, 19, 2, 15, 1, 19},
                                     {9, {1, 1}, {3, 3}, 300, 250, 1, 1},
                                     {1, {9, 9}, {3, 3}, 20, 24, 1, 12, 12},
                                     {70, {100}, {3}, 40, 33, 1, 64, 64},
                                     {5, {33, 33}, {3, 3}, 70, 40, 1, 24, 24}};
  for (const Layer& layer : layers) {
    CheckAllMethods(*layer.ToProblem());
    CheckAllMethods(*layer.ToProblem(DType::kBFloat16), Data::kIntegers, {2});
    CheckAllMethods(*layer.ToProblem(DType::kFloat64, Layout::kChannelsFirst), Data::kIntegers,
                    {2});
  }
}

TEST(Conv, GroupsWithOneWindowAlongAnAxis) {
  for (const Layer& layer : {Layer{2, {22, 37}, {22, 1}, 8, 16, 1, 0, 1, 8},
                             Layer{3, {19, 5}, {3, 5}, 20, 20, 1, 0, 1, 20},
                             Layer{1, {4, 40, 3}, {4, 2, 3}, 6, 4, 2, 0, 1, 2}}) {
    for (const Layout layout : {Layout::kChannelsLast, Layout::kChannelsFirst}) {
      const Problem problem = *layer.ToProblem(DType::kFloat32, layout);
      EXPECT_GT(
          CountPhases(StrideOverLoneWindows(problem, Pass::kInputGradient), Pass::kInputGradient),
          CountPhases(problem, Pass::kInputGradient));
      const PassTester<float> tester(problem, Pass::kInputGradient, Data::kIntegers);
      for (const simd::Isa isa : simd::SupportedIsas())
        EXPECT_TRUE(tester.Check(Algorithm::kAuto, isa, {1, 7}));
    }
  }
}

TEST(Conv, FewPixelsExchangeRolesWithTheFilter) {
  for (const DType dtype : {DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    for (const Layer& layer : {Layer{1, {1}, {1}, 700, 200}, Layer{3, {2, 3}, {1, 1}, 301, 454},
                               Layer{5, {3, 2}, {3, 2}, 50, 500}}) {
      const Problem problem = *layer.ToProblem(dtype);
      ASSERT_TRUE(
          ExchangeOperands(FoldWindows(problem, kKiB), Pass::kInputGradient, Algorithm::kAuto, {}));
      VisitDType(dtype, [&](auto zero) {
        const PassTester<decltype(zero)> tester(problem, Pass::kInputGradient, Data::kIntegers);
        for (const simd::Isa isa : simd::SupportedIsas())
          EXPECT_TRUE(tester.Check(Algorithm::kAuto, isa, {1, 7}));
      });
    }
  }
}

TEST(Conv, DeepForwardPasses) {
  for (const Layer& layer : {Layer{1, {1}, {1}, 2048, 16}, Layer{5, {3, 2}, {3, 2}, 701, 37},
                             Layer{7, {3, 3}, {1, 1}, 2100, 100}}) {
    const Problem problem = *layer.ToProblem();
    ASSERT_TRUE(RunsDeep(FlattenPointwise(FoldWindows(problem, kMiB)), Pass::kForward, {}));
    for (const Data data : {Data::kIntegers, Data::kNormal}) {
      const PassTester<float> tester(problem, Pass::kForward, data);
      for (const simd::Isa isa : simd::SupportedIsas())
        EXPECT_TRUE(tester.Check(Algorithm::kGemm, isa, kThreadCounts));
    }
  }
}

// Under AVX2 these take panels of three vectors, and end in one of three, two or one.
TEST(Conv, LayersOfManyPixelsAndChannels) {
  for (const Layer& layer :
       {Layer{2, {13, 14}, {1, 1}, 317, 215}, Layer{2, {25, 26}, {1, 1}, 112, 251, 2},
        Layer{2, {27, 26}, {3, 2}, 46, 109, 2, 1}}) {
    for (const Pass pass : {Pass::kForward, Pass::kInputGradient}) {
      const PassTester<float> tester(*layer.ToProblem(), pass, Data::kIntegers);
      for (const simd::Isa isa : simd::SupportedIsas())
        EXPECT_TRUE(tester.Check(kMethods[0], isa, kThreadCounts));
    }
  }
}

TEST(Conv, ALargeResultGetsZerosBetweenItsStrides) {
  const PassTester<float> tester(*Layer{1, {260, 258}, {1, 1}, 32, 2, 2}.ToProblem(),
                                 Pass::kInputGradient, Data::kIntegers);
  EXPECT_TRUE(tester.Check(kMethods[0], simd::SupportedIsas().back(), {1, 7}));
}

TEST(Conv, ZonesKeepOnlyTheTapsInsideTheImage) {
  const Problem problem = *Layer{1, {100}, {3}, 8, 8, 1, 64, 64}.ToProblem();
  Shape found;
  for (const Phase& zone : MakeZones(problem, Pass::kForward, 3).value_or(std::vector<Phase>())) {
    found.insert(found.end(), {zone.axes[2].targets, zone.axes[2].first_tap, zone.axes[2].taps});
  }
  EXPECT_EQ(found, (Shape{36, 1, 2, 28, 1, 1, 36, 0, 2}));
  EXPECT_FALSE(MakeZones(problem, Pass::kForward, 2));
}

TEST(Conv, EveryTileShape) {
  for (int64_t outputs = 1; outputs <= 130; ++outputs) {
    const int64_t pixels = 1 + outputs * 7 % 23;
    CheckAllMethods(*Layer{1, {pixels}, {1}, 1 + outputs % 19, outputs}.ToProblem(),
                    Data::kIntegers, {1});
    CheckAllMethods(*Layer{1, {2, pixels}, {3, 3}, outputs, outputs, 1, 1, 1, outputs}.ToProblem(),
                    Data::kIntegers, {1});
  }
}

// Few and small enough for a sanitizer or an emulator.
TEST(Conv, SmallLayersAtEveryThreadCount) {
  for (const Layer& layer : {Layer{2, {15, 14}, {3, 3}, 18, 20, 1, 1},
                             {3, {21, 20}, {1, 1}, 35, 33},
                             {2, {17, 16}, {3, 3}, 41, 3, 1, 1},
                             {3, {37, 40}, {5, 5}, 3, 17, 2, 2},
                             {3, {30, 31}, {3, 3}, 37, 37, 1, 1, 1, 37},
                             {2, {19, 20}, {3, 3}, 36, 36, 1, 2, 2, 9}}) {
    CheckAllMethods(*layer.ToProblem(), Data::kNormal, kThreadCounts);
    CheckAllMethods(*layer.ToProblem(DType::kBFloat16, Layout::kChannelsFirst), Data::kNormal, {7});
  }
}

// Wide layers pack their filter gradient's operands straight from the tensors, padding and all.
TEST(Conv, StripsMeetPaddingOnEverySide) {
  for (const Layer& layer : {Layer{2, {9, 10}, {3, 3}, 16, 17, 2, 1},
                             {1, {5, 4}, {2, 3}, 31, 16, 3, 4},
                             {2, {7, 8}, {3, 2}, 48, 32, 1, 3, 2},
                             {1, {9, 9}, {3, 3}, 16, 16, 2, 5, 3},
                             {2, {9, 11}, {1, 1}, 50, 36, 2, 2, 1, 2},
                             {1, {250}, {4}, 16, 20, 1, 3},
                             {1, {3, 4, 5}, {2, 2, 3}, 16, 16, 2, 1}}) {
    ASSERT_TRUE(PacksStrips(*layer.ToProblem(), simd::Isa::kGeneric));
    CheckAllMethods(*layer.ToProblem(), Data::kIntegers, {1, 7});
    CheckAllMethods(*layer.ToProblem(DType::kFloat16, Layout::kChannelsFirst), Data::kNormal, {2});
  }
}

// Checks `count` problems, each of at most `most_products` multiplications a pass.
void CheckRandomProblems(int count, int64_t most_products) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.

  const auto pick = [&](std::initializer_list<int64_t> values) {
    return values.begin()[random() % values.size()];
  };
  for (int checked = 0; checked < count;) {
    const int64_t rank = pick({1, 2, 2, 2, 3});
    const int64_t square = pick({0, 0, 3, 3, 5});  // Winograd's filters, if not 0.
    const int64_t groups = pick({1, 1, 1, 2, 3, 17});
    Shape channels = {pick({1, 1, 2, 3, 4, 8, 19}), pick({1, 1, 2, 4, 7, 16, 35})};
    if (random() % 3 == 0) channels.assign(2, pick({1, 2, 4, 8, 16}));  // For the row kernels.
    Attributes attributes;
    attributes.layout = kLayouts[random() % 2];
    attributes.padding = static_cast<Padding>(random() % 3);
    Shape input = {pick({1, 2, 3})};
    Shape filter;
    for (int64_t axis = 0; axis < rank; ++axis) {
      input.push_back(1 + static_cast<int64_t>(random() % (rank == 3 ? 7 : rank == 2 ? 19 : 70)));
      filter.push_back(square != 0 && rank == 2 ? square
                                                : pick({1, 2, 3, 3, 3, 4, 5, 6, 7, 8, 9, 10}));
      attributes.strides.push_back(square != 0 ? 1 : pick({1, 1, 1, 2, 2, 2, 3, 4, 9}));
      attributes.dilations.push_back(pick({1, 1, 1, 2, 3, 6}));
      if (attributes.padding != Padding::kExplicit) continue;
      attributes.explicit_paddings.insert(attributes.explicit_paddings.end(),
                                          {pick({0, 1, 2, 8}), pick({0, 1, 5})});
    }
    input.insert(attributes.layout == Layout::kChannelsLast ? input.end() : input.begin() + 1,
                 groups * channels[0]);
    filter.insert(filter.end(), {channels[0], groups * channels[1]});
    const Result<Problem> problem = MakeProblem(input, filter, attributes, kDTypes[random() % 4]);
    if (!problem.ok() ||
        problem->batch * problem->output_pixels() * problem->filter_elements() > most_products) {
      continue;
    }
    CheckAllMethods(*problem);
    if (testing::Test::HasFailure()) return;
    ++checked;
  }
}

TEST(Conv, RandomProblems) { CheckRandomProblems(1500, 1000000); }
TEST(Conv, SmallRandomProblems) { CheckRandomProblems(200, 50000); }

TEST(Conv, EmptyProblemsWriteTheirWholeResult) {
  for (const Layer& layer : {Layer{0, {8, 8}, {3, 3}, 3, 4},
                             {3, {0, 6}, {3, 3}, 2, 2, 1, 2},
                             {1, {2, 2}, {3, 3}, 3, 4},
                             {1, {4, 4}, {3, 3}, 0, 4},
                             {1, {4, 4}, {3, 3}, 3, 0}}) {
    for (const Layout layout : kLayouts) {
      CheckAllMethods(*layer.ToProblem(DType::kFloat32, layout));
    }
  }
}

TEST(Conv, HugeStridesAndDilations) {
  const std::vector<Layer> layers = {
      {1, {5, 5}, {3, 3}, 2, 3, kMaxAttribute},
      {1, {5, 5}, {3, 3}, 2, 3, kMaxAttribute, kMaxAttribute},
      {1, {5, 5}, {3, 3}, 2, 3, 1, kMaxAttribute, kMaxAttribute},
      {1, {3, 3, 3}, {3, 3, 3}, 2, 2, kMaxAttribute - 1, kMaxAttribute, kMaxAttribute, 2},
      {1, {300, 300}, {2, 2}, 1, 2, 200},
      {1, {512, 512}, {256, 256}, 1, 2, 256}};
  for (const Layer& layer : layers) {
    for (const Pass pass : kPasses) {
      const PassTester<float> tester(*layer.ToProblem(), pass, Data::kIntegers);
      for (const simd::Isa isa : simd::SupportedIsas()) {
        EXPECT_TRUE(tester.Check(Algorithm::kAuto, isa, {1, 2}));
      }
    }
  }
}

TEST(Conv, FilterGradientsWhoseBlocksMustShrink) {
  for (const Layer& layer : {Layer{1, {1030}, {1024}, 256, 256, 1, 0, 1, 16},
                             {1, {2060}, {2048}, 256, 1},
                             {1, {66000}, {65536}, 1, 20, 200}}) {
    const PassTester<float> tester(*layer.ToProblem(), Pass::kFilterGradient, Data::kIntegers);
    EXPECT_TRUE(tester.Check(Algorithm::kGemm, simd::SupportedIsas().back(), {1, 7}));
  }
}

TEST(Conv, WorkspaceStaysBoundedOnLargeProblems) {
  const std::vector<Layer> layers = {{4096, {224, 224}, {7, 7}, 3, 64, 2, 3},
                                     {256, {56, 56}, {3, 3}, 64, 64, 1, 1},
                                     {64, {14, 14}, {3, 3}, 4096, 4096, 1, 1},
                                     {8, {4096, 4096}, {5, 5}, 32, 32, 1, 2},
                                     {64, {56, 56}, {31, 31}, 512, 512, 1, 15, 1, 512},
                                     {1, {int64_t{1} << 33}, {3}, 8, 8},
                                     {8, {7, 7}, {1, 1}, 50000, 30000},
                                     {4, {8192}, {8192}, 256, 256, 1, 4096, 1, 256},
                                     {1, {128, 128}, {101, 101}, 128, 128, 1, 50, 1, 128},
                                     {2, {128, 128, 128}, {5, 5, 5}, 320, 320, 2},
                                     {2, {64, 64}, {64, 64}, 1024, 4},
                                     {2, {70, 70}, {64, 64}, 1024, 4},
                                     {8, {64, 64}, {31, 31}, 128, 128, 1, 15, 1, 8},
                                     {8, {4000}, {1024}, 256, 256, 1, 512, 1, 16},
                                     {8, {4000}, {2048}, 256, 1, 1, 1024},
                                     {8, {32, 32}, {32, 32}, 256, 1},
                                     {4, {160000}, {65536}, 1, 84, 512},
                                     {8, {160, 160}, {160, 160}, 32, 32, 160, 0, 1, 32},
                                     {2, {64, 64, 64}, {32, 32, 32}, 1, 96, 32},
                                     {8, {320, 320}, {320, 320}, 2, 2, 1, 0, 1, 2}};
  for (const Layer& layer : layers) {
    for (const DType dtype : kDTypes) {
      const Problem problem = *layer.ToProblem(dtype, kLayouts[dtype == DType::kFloat16]);
      for (const Pass pass : kPasses) {
        for (const int threads : {1, 2, 64}) {
          const auto plan =
              MakePlan(problem, pass, Algorithm::kAuto, {simd::SupportedIsas().back(), threads});
          EXPECT_NE((*plan)->algorithm(), Algorithm::kNaive) << Describe(problem, pass);
          EXPECT_LE((*plan)->workspace_bytes(), WorkspaceLimit(problem, threads))
              << Describe(problem, pass);
        }
      }
    }
  }
}

TEST(Conv, AnInputGradientAddsToItsResult) {
  const std::vector<Layer> layers = {{2, {6, 6}, {1, 1}, 600, 700},   // Otherwise exchanged.
                                     {1, {50, 50}, {1, 1}, 130, 24},  // Otherwise thin.
                                     {3, {9, 8}, {1, 1}, 37, 20, 2},
                                     {2, {9, 8}, {3, 2}, 6, 8, 3, 1, 1, 2}};
  for (const Layer& layer : layers) {
    const Problem problem = *layer.ToProblem();
    const Integers<float> dy(problem.output_elements()), filter(problem.filter_elements()),
        addend(problem.input_elements());
    std::vector<float> expected(addend.size());
    TestHost host(2);
    ASSERT_TRUE(Convolve(problem, Pass::kInputGradient, Algorithm::kNaive,
                         {dy.data(), filter.data(), expected.data()}, simd::Isa::kGeneric, host)
                    .ok());
    for (int64_t i = 0; i < addend.size(); ++i) expected[i] += addend[i];
    for (const simd::Isa isa : simd::SupportedIsas()) {
      std::vector<float> actual(addend.begin(), addend.end());
      ASSERT_TRUE(
          AddInputGradient(problem, {dy.data(), filter.data(), actual.data()}, isa, host).ok());
      EXPECT_TRUE(actual == expected) << Describe(problem, Pass::kInputGradient);
    }
  }
}

TEST(Conv, ARefusalSaysWhy) {
  const Problem problem = *Layer{1, {8, 8}, {3, 3}, 4, 4, 2}.ToProblem();
  const auto refusal = [&](Algorithm algorithm) {
    return MakePlan(problem, Pass::kForward, algorithm, {}).status().message();
  };
  EXPECT_NE(refusal(Algorithm::kWinograd).find("strides of 1"), std::string::npos);
  EXPECT_NE(refusal(Algorithm::kDepthwise).find("needs groups"), std::string::npos);
}

}  // namespace
}  // namespace tfops::conv
