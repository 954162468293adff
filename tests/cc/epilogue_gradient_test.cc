#include "cc/conv/cpu/epilogue_gradient.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "tests/cc/test_support.h"

namespace tfops::conv {
namespace {

bool Passes(Activation activation, float output) {
  if (activation == Activation::kNone) return true;
  return output > 0 && (activation == Activation::kRelu || output < 6);
}

template <typename T>
bool AreEqual(const GuardedBuffer<T>& actual, const std::vector<float>& expected) {
  return std::equal(actual.begin(), actual.end(), expected.begin(), [](T a, float b) {
    return static_cast<Accumulator<T>>(a) == static_cast<Accumulator<T>>(static_cast<T>(b));
  });
}

// On small integers, which sum exactly, and which fall on both of the activation's bounds.
template <typename T>
void CheckEpilogue(Activation activation, int64_t outer, int64_t channels, int64_t inner) {
  const EpilogueGradientProblem problem = {kDTypeOf<T>, activation, outer, channels, inner};
  const GuardedBuffer<T> gradient(outer * channels * inner);
  const GuardedBuffer<T> output(gradient.size());
  std::vector<float> masked(gradient.size());
  std::vector<float> sums(channels);
  std::minstd_rand random(gradient.size());
  for (int64_t i = 0; i < gradient.size(); ++i) {
    const float dy = static_cast<float>(random() % 7) - 3;
    const auto y = static_cast<float>(random() % 8);
    gradient[i] = static_cast<T>(dy);
    output[i] = static_cast<T>(y);
    masked[i] = Passes(activation, y) ? dy : 0;
    sums[i / inner % channels] += masked[i];
  }

  for (const simd::Isa isa : simd::SupportedIsas()) {
    for (const int threads : kThreadCounts) {
      SCOPED_TRACE(Concat(outer, " x ", channels, " x ", inner, " on ", threads, " ", Name(isa)));
      const GuardedBuffer<T> actual_masked(activation == Activation::kNone ? 0 : gradient.size());
      const GuardedBuffer<T> actual_sums(channels);
      TestHost executor(threads);
      EXPECT_TRUE(RunEpilogueGradient(
                      problem,
                      {gradient.data(), output.data(), actual_masked.data(), actual_sums.data()},
                      isa, executor)
                      .ok());
      EXPECT_TRUE(AreEqual(actual_masked, masked));
      EXPECT_TRUE(AreEqual(actual_sums, sums));
    }
  }
}

TEST(Epilogue, MasksAndSumsEveryTail) {
  for (int64_t size = 0; size <= 35; ++size) {
    const auto activation = static_cast<Activation>(size % 3);
    for (const DType dtype : kDTypes) {
      VisitDType(dtype, [&](auto zero) {
        CheckEpilogue<decltype(zero)>(activation, 3, size, 1);
        CheckEpilogue<decltype(zero)>(activation, 2, 3, size);
      });
    }
  }
}

// Each passes a block size: in rows, in channels, or within a plane.
TEST(Epilogue, SumsAcrossSplitsAndBlocks) {
  CheckEpilogue<float>(Activation::kRelu6, 9001, 19, 1);
  CheckEpilogue<BFloat16>(Activation::kRelu, 70, 2100, 1);
  CheckEpilogue<float>(Activation::kRelu, 3, 5, 17001);
}

}  // namespace
}  // namespace tfops::conv
