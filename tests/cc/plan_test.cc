// What surrounds a plan: its cache, its threads, its memory, and the look at the filter.
#include <gtest/gtest.h>

#include <cstdlib>
#include <future>
#include <new>
#include <random>
#include <vector>

#include "cc/conv/cpu/methods.h"
#include "cc/conv/cpu/plan_cache.h"
#include "cc/conv/cpu/winograd/designed_filter.h"
#include "tests/cc/conv_support.h"

namespace {
thread_local int64_t allocations = 0;
}

[[gnu::noinline]] void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes + (bytes == 0 ? 1 : 0))) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace tfops::conv {
namespace {

Problem Square(int64_t size, int64_t channels = 8) {
  return *Layer{1, {size, size}, {3, 3}, channels, channels, 1, 1}.ToProblem();
}

const Machine kBest = {simd::SupportedIsas().back()};

TEST(Plan, ARunOnOneThreadAllocatesNothing) {
  const GuardedBuffer<float> operand(64 * kKiB);
  const GuardedBuffer<float> result(operand.size());
  TestHost host(1);
  for (const Method& method : kMethods) {
    int runs = 0;
    for (const auto& [outputs, groups] : {std::pair{16, 1}, {16, 16}, {3, 1}}) {
      for (const Layout layout : {Layout::kChannelsLast, Layout::kChannelsFirst}) {
        const Problem problem = *Layer{2, {40, 40}, {3, 3}, 16, outputs, 1, 1, 1, groups}.ToProblem(
            DType::kFloat32, layout);
        for (const Pass pass : kPasses) {
          if (!method.cost(problem, pass, kBest.isa, FilterUse::kOnce).ok()) continue;
          const auto plan = method.plan(problem, pass, kBest);
          std::byte* workspace = *host.Workspace((*plan)->workspace_bytes());
          const int64_t before = allocations;
          (*plan)->Run({operand.data(), operand.data(), result.data()}, workspace, host);
          EXPECT_EQ(allocations, before) << method.name << ": " << Describe(problem, pass);
          ++runs;
        }
      }
    }
    EXPECT_GT(runs, 0) << method.name;
  }
}

// How many of 15 other threads a forward pass wakes.
int WokenBy(const Problem& problem, Algorithm algorithm) {
  class CountingExecutor final : public Executor {
   public:
    int threads() const override { return 16; }
    void Schedule(std::function<void()>) override { ++woken; }
    int woken = 0;
  };
  const auto plan = MakePlan(problem, Pass::kForward, algorithm, {kBest.isa, 16});
  const GuardedBuffer<float> operand(problem.input_elements() + problem.filter_elements());
  const GuardedBuffer<float> result(problem.output_elements());
  const GuardedBuffer<std::byte> workspace((*plan)->workspace_bytes());
  CountingExecutor executor;
  (*plan)->Run({operand.data(), operand.data(), result.data()}, workspace.data(), executor);
  return executor.woken;
}

TEST(Plan, ThreadsFollowTheWork) {
  EXPECT_EQ(WokenBy(Square(12), Algorithm::kGemm), 0);
  EXPECT_EQ(WokenBy(Square(64, 32), Algorithm::kGemm), 15);
}

// A large filter with one chunk of targets, and no more tiles than one bundle could hold.
TEST(Plan, WinogradSharesOutFewTiles) {
  EXPECT_GT(WokenBy(*Layer{8, {12, 12}, {3, 3}, 512, 32, 1, 1}.ToProblem(), Algorithm::kWinograd),
            0);
}

// Both pack the whole filter, and with one tap the scatter only adds work.
TEST(Plan, AWidePointwiseGradientIsNotScattered) {
  for (const int64_t size : {1, 5, 20}) {
    const Problem problem = *Layer{1, {size, size}, {1, 1}, 160, 960}.ToProblem();
    EXPECT_LT(*GemmCost(problem, Pass::kInputGradient, kBest.isa, FilterUse::kOnce),
              *ScatterCost(problem, Pass::kInputGradient, kBest.isa, FilterUse::kOnce));
  }
}

TEST(PlanCache, KeepsOnlyWhatRecurs) {
  PlanCache cache(3);
  const auto get = [&](int64_t side) {
    return *cache.Get(Square(side), Pass::kForward, Algorithm::kGemm, kBest);
  };
  EXPECT_EQ(get(8).use_count(), 1);
  const auto plan = get(8);
  EXPECT_EQ(get(8), plan);
  for (int64_t turn = 0; turn < 8; ++turn) EXPECT_EQ(get(9 + turn % 4).use_count(), 1);
  EXPECT_EQ(plan.use_count(), 1);
}

TEST(PlanCache, DropsWhatWasUsedLongestAgo) {
  PlanCache cache(17);
  const auto get_twice = [&](int64_t side, int64_t stride) {
    const Problem problem = *Layer{1, {side, side}, {5, 5}, 32, 32, stride, 1, 2, 32}.ToProblem();
    EXPECT_TRUE(cache.Get(problem, Pass::kInputGradient, Algorithm::kDepthwise, kBest).ok());
    return *cache.Get(problem, Pass::kInputGradient, Algorithm::kDepthwise, kBest);
  };
  const auto kept = get_twice(8, 1);
  const auto dropped = get_twice(9, 1);
  EXPECT_EQ(get_twice(9, 1), dropped);
  EXPECT_EQ(get_twice(8, 1), kept);
  get_twice(8, 4);  // 16 phases.
  EXPECT_EQ(get_twice(8, 1), kept);
  EXPECT_EQ(dropped.use_count(), 1);
  EXPECT_EQ(get_twice(8, 5).use_count(), 1);  // 25 never fit.
}

TEST(PlanCache, TellsCallsApart) {
  PlanCache cache(100);
  ASSERT_TRUE(cache.Get(Square(8), Pass::kForward, Algorithm::kAuto, {}).ok());
  const auto plan = *cache.Get(Square(8), Pass::kForward, Algorithm::kAuto, {});
  EXPECT_EQ(*cache.Get(Square(8), Pass::kForward, Algorithm::kAuto, {}), plan);
  Problem shifted = Square(8);
  shifted.axes[1].pad_before = 2;
  EXPECT_NE(*cache.Get(shifted, Pass::kForward, Algorithm::kAuto, {}), plan);
  EXPECT_NE(*cache.Get(Square(8), Pass::kInputGradient, Algorithm::kAuto, {}), plan);
  EXPECT_NE(*cache.Get(Square(8), Pass::kForward, Algorithm::kNaive, {}), plan);
  EXPECT_NE(*cache.Get(Square(8), Pass::kForward, Algorithm::kAuto, {simd::Isa::kGeneric, 2}),
            plan);
  EXPECT_FALSE(cache.Get(Square(8), Pass::kForward, Algorithm::kDepthwise, {}).ok());
}

TEST(PlanCache, ServesManyThreads) {
  PlanCache cache(4);
  std::vector<std::future<void>> callers(8);
  for (auto& caller : callers) {
    caller = std::async(std::launch::async, [&] {
      for (int64_t i = 0; i < 200; ++i) {
        const Problem problem = Square(4 + i % 7);
        EXPECT_EQ((*cache.Get(problem, Pass::kForward, Algorithm::kGemm, {}))->workspace_bytes(),
                  (*MakePlan(problem, Pass::kForward, Algorithm::kGemm, {}))->workspace_bytes());
      }
    });
  }
}

TEST(DesignedFilter, IsToldFromALearnedOne) {
  const Problem problem = Square(8);
  const auto looks_designed = [&](auto weight_at) {
    std::minstd_rand random(problem.filter_elements());
    std::normal_distribution<float> normal;
    std::vector<float> filter(problem.filter_elements());
    for (size_t i = 0; i < filter.size(); ++i) filter[i] = weight_at(i, normal(random));
    return LooksDesigned(problem, filter.data());
  };
  EXPECT_FALSE(looks_designed([](size_t, float w) { return w; }));
  EXPECT_FALSE(looks_designed([](size_t, float w) { return w * 1e12f; }));
  EXPECT_FALSE(looks_designed([](size_t i, float w) { return i % 64 < 62 ? 0 : w; }));  // Pruned.
  EXPECT_TRUE(looks_designed([](size_t i, float w) { return i / 64 == 8 ? 0 : w; }));
  EXPECT_TRUE(looks_designed([](size_t, float w) { return std::max(w, 0.0f); }));
  EXPECT_TRUE(looks_designed([](size_t, float w) { return -std::abs(w); }));
  EXPECT_TRUE(looks_designed([](size_t, float w) { return std::round(3 * w); }));
}

}  // namespace
}  // namespace tfops::conv
