#include "cc/gather/gather.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "cc/gather/gradient.h"
#include "cc/simd/memory.h"
#include "tests/cc/test_support.h"

namespace tfops::gather {
namespace {

Problem Sized(int64_t batch, int64_t outer, int64_t limit, int64_t count, int64_t inner,
              Mode mode) {
  return *MakeProblem({batch, outer, limit, inner}, {batch, count}, {2, 1, mode});
}

// As many out of range as the mode allows.
std::vector<int32_t> RandomIndices(const Problem& problem) {
  const auto n = static_cast<int32_t>(problem.limit);
  const bool strict = problem.mode == Mode::kRaise || problem.mode == Mode::kNegative;
  std::uniform_int_distribution<int32_t> index(problem.mode == Mode::kRaise ? 0 : -n,
                                               strict ? n - 1 : 2 * n);
  std::minstd_rand random(n);
  std::vector<int32_t> indices(problem.indices_elements());
  std::generate(indices.begin(), indices.end(), [&] { return index(random); });
  return indices;
}

// The definition: visit(offset in params, offset in the output) for every row that is read.
template <typename Visitor>
void ForEachRow(const Problem& p, const std::vector<int32_t>& indices, Visitor visit) {
  for (int64_t plane = 0; plane < p.batch * p.outer; ++plane) {
    for (int64_t i = 0; i < p.count; ++i) {
      const int64_t row = RowOf(indices[plane / p.outer * p.count + i], p.limit, p.mode);
      if (row != kNoRow) visit((plane * p.limit + row) * p.inner, (plane * p.count + i) * p.inner);
    }
  }
}

bool Gathers(const Problem& problem, int threads) {
  const std::vector<int32_t> indices = RandomIndices(problem);
  const GuardedBuffer<uint8_t> params(problem.params_elements());
  const GuardedBuffer<uint8_t> output(problem.output_elements());
  std::generate(params.begin(), params.end(), std::minstd_rand(params.size()));
  std::vector<uint8_t> expected(output.size());
  ForEachRow(problem, indices, [&](int64_t from, int64_t to) {
    std::copy_n(&params[from], problem.inner, expected.begin() + to);
  });
  TestHost executor(threads);
  return Gather(problem, 1, params.data(), {indices.data(), 4}, output.data(), executor).ok() &&
         std::equal(output.begin(), output.end(), expected.begin());
}

// Demands the very bits of a serial sum in the order of the indices.
template <typename T>
bool Scatters(const Problem& problem, simd::Isa isa, int threads) {
  const std::vector<int32_t> indices = RandomIndices(problem);
  const GuardedBuffer<T> gradient(problem.output_elements());
  const GuardedBuffer<T> result(problem.params_elements());
  std::minstd_rand random(gradient.size());
  for (T& value : gradient) value = T(static_cast<float>(random() % 2001) / 999 - 1);
  std::vector<Accumulator<T>> sums(result.size());
  ForEachRow(problem, indices, [&](int64_t to, int64_t from) {
    for (int64_t i = 0; i < problem.inner; ++i) {
      sums[to + i] += static_cast<Accumulator<T>>(gradient[from + i]);
    }
  });
  const std::vector<T> expected(sums.begin(), sums.end());

  const GradientPlan plan(problem, kDTypeOf<T>, isa, threads);
  const GuardedBuffer<std::byte> workspace(plan.workspace_bytes());
  TestHost executor(threads);
  const Status status =
      plan.Run({indices.data(), 4}, gradient.data(), result.data(), workspace.data(), executor);
  return status.ok() && (expected.empty() || std::memcmp(result.data(), expected.data(),
                                                         result.size() * sizeof(T)) == 0);
}

// Each reaches another way of cutting up the work.
std::vector<Problem> Problems(Mode mode) {
  return {Sized(1, 1, 5, 9, 37, mode),        Sized(3, 2, 7, 4, 3, mode),
          Sized(1, 70, 300, 2500, 1, mode),   Sized(5000, 1, 3, 1, 1, mode),
          Sized(1, 1, 40000, 70001, 2, mode), Sized(3, 1, 900, 23456, 1, mode),
          Sized(1, 2, 2, 2, 270001, mode),    Sized(1, 1, 1, 3000, 50, mode),
          Sized(2, 3, 4, 0, 5, mode),         Sized(2, 3, 4, 5, 0, mode),
          Sized(0, 3, 4, 5, 6, mode),         Sized(7001, 1, 9, 7, 3, mode),
          Sized(3, 20001, 4, 3, 1, mode)};
}

constexpr Mode kModes[] = {Mode::kRaise, Mode::kNegative, Mode::kClip, Mode::kZero};

TEST(Gather, MovesRowsOfEverySize) {
  for (int64_t bytes = 1; bytes <= 200; ++bytes) {
    EXPECT_TRUE(Gathers(Sized(1, 3, 11, 43, bytes, Mode::kZero), 1)) << bytes;
    EXPECT_TRUE(Gathers(Sized(1, 1, 3000, 43, bytes, Mode::kRaise), 1)) << bytes;
  }
}

TEST(Gather, MatchesTheDefinitionInEveryMode) {
  for (const Mode mode : kModes) {
    for (const Problem& problem : Problems(mode)) {
      for (const int threads : kThreadCounts) {
        EXPECT_TRUE(Gathers(problem, threads))
            << problem.count << " of " << problem.limit << " on " << threads;
      }
    }
  }
}

TEST(Gather, StreamsLargeOutputs) {
  for (const int64_t bytes : {16, 208}) {
    EXPECT_TRUE(
        Gathers(Sized(1, 1, 999, simd::kStreamFromBytes / bytes + 1, bytes, Mode::kZero), 2));
  }
  const Problem sparse = Sized(1, 1, simd::kStreamFromBytes / 48 + 1, 999, 12, Mode::kRaise);
  EXPECT_TRUE(Scatters<float>(sparse, simd::SupportedIsas().back(), 2));
}

TEST(GatherGradient, SumsInOrderAtAnyThreadCount) {
  for (const Mode mode : kModes) {
    for (const Problem& problem : Problems(mode)) {
      for (const int threads : kThreadCounts) {
        EXPECT_TRUE(Scatters<float>(problem, simd::SupportedIsas().back(), threads))
            << problem.count << " into " << problem.limit << " on " << threads;
      }
    }
  }
}

TEST(GatherGradient, SumsEveryDTypeOnEveryInstructionSet) {
  for (const simd::Isa isa : simd::SupportedIsas()) {
    for (const int64_t inner : {1, 2, 3, 4, 7, 8, 12, 16, 37, 1100}) {
      const Problem problem = Sized(2, 2, 9, 50, inner, Mode::kZero);
      EXPECT_TRUE(Scatters<Float16>(problem, isa, 1)) << Name(isa) << inner;
      EXPECT_TRUE(Scatters<BFloat16>(problem, isa, 1)) << Name(isa) << inner;
      EXPECT_TRUE(Scatters<float>(problem, isa, 1)) << Name(isa) << inner;
      EXPECT_TRUE(Scatters<double>(problem, isa, 1)) << Name(isa) << inner;
    }
  }
}

TEST(Gather, NamesTheFirstBadIndexAtAnyThreadCount) {
  const Problem problem = *MakeProblem({10}, {300, 1000}, {});
  std::vector<int64_t> indices(problem.count, 3);
  std::fill(indices.begin() + 149999, indices.end(), 10);
  indices[149998] = std::numeric_limits<int64_t>::min();
  const std::string message =
      "indices[149,998] = -9223372036854775808 is not in [0, 10), the range of axis 0 of params";
  std::vector<float> params(10);
  std::vector<float> output(problem.count);
  for (const int threads : kThreadCounts) {
    TestHost executor(threads);
    EXPECT_EQ(
        Gather(problem, 4, params.data(), {indices.data(), 8}, output.data(), executor).message(),
        message);
    const GradientPlan plan(problem, DType::kFloat32, simd::Isa::kGeneric, threads);
    const GuardedBuffer<std::byte> workspace(plan.workspace_bytes());
    EXPECT_EQ(
        plan.Run({indices.data(), 8}, output.data(), params.data(), workspace.data(), executor)
            .message(),
        message);
  }
}

TEST(GatherProblem, AppliesTheMode) {
  const auto rows = [](Mode mode, int64_t limit) {
    std::vector<int64_t> rows;
    for (const int64_t index : {-4, -3, -1, 0, 2, 3}) rows.push_back(RowOf(index, limit, mode));
    return rows;
  };
  EXPECT_EQ(rows(Mode::kRaise, 3), (Shape{kNoRow, kNoRow, kNoRow, 0, 2, kNoRow}));
  EXPECT_EQ(rows(Mode::kZero, 3), rows(Mode::kRaise, 3));
  EXPECT_EQ(rows(Mode::kNegative, 3), (Shape{kNoRow, 0, 2, 0, 2, kNoRow}));
  EXPECT_EQ(rows(Mode::kClip, 3), (Shape{0, 0, 0, 0, 2, 2}));
  EXPECT_EQ(rows(Mode::kClip, 0), Shape(6, kNoRow));
}

}  // namespace
}  // namespace tfops::gather
