#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <numeric>
#include <vector>

#include "cc/base/dtype.h"
#include "cc/base/job_board.h"
#include "cc/base/tensor_view.h"
#include "cc/simd/isa.h"
#include "tests/cc/test_support.h"

namespace tfops {
namespace {

TEST(TensorView, IsRowMajorAndCopiesNothing) {
  std::vector<int> data(2 * 3 * 6 * 4);
  std::iota(data.begin(), data.end(), 0);
  const TensorView<int, 4> tensor(data.data(), {2, 3, 6, 4});
  EXPECT_EQ(tensor(1, 2, 3, 1), 72 + 48 + 12 + 1);
  EXPECT_EQ(&tensor.Flattened()(143), &data.back());
  EXPECT_EQ(tensor.Flattened().sizes()[0], 144);

  const MatrixView<int> matrix = tensor.ReshapedToMatrix<2>();
  EXPECT_EQ(matrix.sizes(), (MatrixView<int>::Sizes{6, 24}));
  matrix(1, 2) = -1;
  EXPECT_EQ(data[26], -1);
  EXPECT_EQ(ScalarView<int>(&data[5], {})(), 5);
  EXPECT_EQ(VectorView<int>(data.data(), {7})(6), 6);
}

TEST(TensorView, ChecksARankKnownAtRunTime) {
  std::vector<float> data(6);
  EXPECT_EQ(&(*ViewAs<2>(data.data(), {2, 3}))(1, 2), &data[5]);
  EXPECT_EQ(ViewAs<3>(data.data(), {2, 3}).status().message(), "expected rank 3, got [2,3]");
}

template <typename T>
void ExpectRoundsToNearestEven(uint16_t infinity) {
  const auto value = [](int bits) { return static_cast<float>(BitCast<T>(uint16_t(bits))); };
  for (int bits = 0; bits + 1 < infinity; ++bits) {
    const float middle = value(bits) + (value(bits + 1) - value(bits)) / 2;
    ASSERT_EQ(T(value(bits)).bits, bits);
    ASSERT_EQ(T(-value(bits)).bits, bits | 0x8000);
    ASSERT_EQ(T(middle).bits, bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(middle, 0.0f)).bits, bits);
    ASSERT_EQ(T(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(value(infinity), INFINITY);
  EXPECT_EQ(T(3.4e38f).bits, infinity);
  EXPECT_EQ(static_cast<float>(T(1.5f)), 1.5f);
  EXPECT_TRUE(std::isnan(static_cast<float>(T(BitCast<float>(0x7f800001)))));
}

TEST(DType, Float16RoundsToNearestEven) { ExpectRoundsToNearestEven<Float16>(0x7c00); }
TEST(DType, BFloat16RoundsToNearestEven) { ExpectRoundsToNearestEven<BFloat16>(0x7f80); }

TEST(Executor, RunsEachTaskOnceOnAWorkerOfItsOwn) {
  for (const int threads : kThreadCounts) {
    for (const int count : {0, 1, 5, 1000}) {
      TestHost executor(threads);
      std::vector<int> runs(count);
      std::vector<std::atomic<int>> busy(std::min(threads, count));
      executor.ParallelFor(count, [&](int64_t index, int worker) {
        EXPECT_EQ(busy.at(worker)++, 0);
        ++runs[index];
        --busy[worker];
      });
      EXPECT_EQ(runs, std::vector<int>(count, 1));
    }
  }
}

TEST(Executor, StartsTheSecondLoopWhenTheFirstHasFinished) {
  for (const int threads : kThreadCounts) {
    for (const auto& [first_count, second_count] : {std::pair{1, 100}, {100, 3}, {0, 5}, {5, 0}}) {
      TestHost executor(threads);
      std::atomic<int> firsts = 0;
      std::vector<int> seen(second_count);
      executor.ParallelFor(
          threads, first_count,
          [&](int64_t, int) {
            std::this_thread::yield();
            ++firsts;
          },
          second_count,
          [&](int64_t index, int worker) {
            EXPECT_LT(worker, seen.size());
            seen[index] = firsts;
          });
      EXPECT_EQ(firsts, first_count);
      EXPECT_EQ(seen, std::vector<int>(second_count, first_count));
    }
  }
}

TEST(Executor, RunsEachPartOnceAndDividesOnlyEachWorkersLastTask) {
  constexpr int64_t kParts = 11;
  for (const int threads : kThreadCounts) {
    for (const int count : {0, 1, 5, 100}) {
      TestHost executor(threads);
      std::vector<int> runs(count * kParts);
      std::atomic<int> divided = 0;
      executor.ParallelFor(
          threads, 0, [](int64_t, int) {}, count, kParts,
          [&](int64_t index, Range parts, int worker) {
            EXPECT_LT(worker, count);
            EXPECT_LE(parts.end, kParts);
            for (int64_t part = parts.begin; part < parts.end; ++part)
              ++runs[index * kParts + part];
            if (parts.begin == 0 && parts.end < kParts) ++divided;
          });
      const int workers = std::min(threads, count);
      EXPECT_EQ(runs, std::vector<int>(count * kParts, 1));
      EXPECT_EQ(divided, workers > 1 ? workers : 0);
    }
  }
}

TEST(Executor, FinishesWhenThePoolNeverGetsRound) {
  struct Stalled final : Executor {
    int threads() const override { return 4; }
    void Schedule(std::function<void()> job) override { jobs.push_back(std::move(job)); }
    std::vector<std::function<void()>> jobs;
  } executor;
  int runs = 0;
  executor.ParallelFor(10, [&](int64_t, int) { ++runs; });
  EXPECT_EQ(runs, 10);
  for (const auto& job : executor.jobs) job();
  EXPECT_EQ(runs, 10);
}

TEST(JobBoard, KeepsTheNewestJobsAndReplacesAHelperThatLeft) {
  JobBoard board(std::chrono::microseconds(1));
  std::vector<int> ran;
  EXPECT_TRUE(board.Post([&] { ran.push_back(1); }, 1));
  EXPECT_FALSE(board.Post([&] { ran.push_back(2); }, 1));
  board.Help();
  EXPECT_EQ(ran, std::vector{2});
  EXPECT_TRUE(board.Post([] {}, 1));
}

TEST(Isa, ACapSelectsASupportedSetOrNamesTheChoices) {
  for (const simd::Isa isa : simd::SupportedIsas()) EXPECT_EQ(*simd::BestIsa(Name(isa)), isa);
  EXPECT_EQ(*simd::BestIsa(""), simd::SupportedIsas().back());
  EXPECT_EQ(*simd::BestIsa("avx512"), simd::SupportedIsas().back());
  EXPECT_EQ(simd::BestIsa("sse").status().message(),
            "TFOPS_MAX_ISA must be generic, avx2, avx512 or neon, got 'sse'");
}

}  // namespace
}  // namespace tfops
