#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <vector>

#include "cc/layout/boxes.h"
#include "cc/layout/convert.h"
#include "cc/layout/problem.h"
#include "cc/layout/transpose.h"
#include "tests/cc/test_support.h"

namespace tfops::layout {
namespace {

void FillAtRandom(const GuardedBuffer<uint8_t>& buffer) {
  std::minstd_rand random(buffer.size());
  for (uint8_t& byte : buffer) byte = random();
}

// Also fails if the gaps between rows are written, and crashes on any access past the last row.
bool Transposes(simd::Isa isa, int64_t bytes, int64_t rows, int64_t columns, int64_t gap) {
  const int64_t from_pitch = columns + gap;
  const int64_t to_pitch = rows + gap;
  const GuardedBuffer<uint8_t> from((rows * from_pitch - gap) * bytes);
  const GuardedBuffer<uint8_t> to((columns * to_pitch - gap) * bytes);
  FillAtRandom(from);
  std::vector<uint8_t> expected(to.begin(), to.end());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(&expected[(column * to_pitch + row) * bytes],
                  &from[(row * from_pitch + column) * bytes], bytes);
    }
  }
  TransposeFor(isa, bytes)(from.data(), from_pitch, to.data(), to_pitch, rows, columns);
  return std::equal(to.begin(), to.end(), expected.begin());
}

TEST(Transpose, HandlesEveryTileAndEdge) {
  const std::vector<int64_t> sizes = {1, 2, 3, 4, 5, 7, 8, 14, 16, 19, 32, 56, 64, 131};
  for (const simd::Isa isa : simd::SupportedIsas()) {
    for (const int64_t bytes : {1, 2, 4, 8, 16}) {
      for (const int64_t rows : sizes) {
        for (const int64_t columns : sizes) {
          for (const int64_t gap : {0, 3}) {
            ASSERT_TRUE(Transposes(isa, bytes, rows, columns, gap))
                << Name(isa) << ": " << rows << " x " << columns << " of " << bytes
                << " bytes, gap " << gap;
          }
        }
      }
    }
  }
}

TEST(Transpose, HandlesRowsThatShareCacheSets) {
  for (const simd::Isa isa : simd::SupportedIsas()) {
    for (const int64_t bytes : {1, 2, 4, 8}) {
      for (const int64_t rows : {1, 5, 16, 67}) {
        for (const int64_t columns : {8, 16, 19, 64, 101}) {
          ASSERT_TRUE(Transposes(isa, bytes, rows, columns, kKiB / bytes - columns))
              << Name(isa) << ": " << rows << " x " << columns << " of " << bytes << " bytes";
        }
      }
    }
  }
}

TEST(Boxes, RandomCrops) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  const auto upto = [&](int64_t most) { return static_cast<int64_t>(1 + random() % most); };
  for (int round = 0; round < 300; ++round) {
    Crop crop = {{}, {}, {}, upto(3)};
    for (int axis = 0; axis <= round % 4; ++axis) {
      const bool stays = upto(3) == 1;
      crop.input.push_back(upto(round % 20 == 3 ? 30 : 6));
      crop.output.push_back(stays ? crop.input.back() : upto(round % 20 == 3 ? 30 : 9));
      crop.origin.push_back(stays ? 0 : upto(7) - 4);
    }
    const GuardedBuffer<uint8_t> from(Elements(crop.input) * crop.element_bytes);
    const GuardedBuffer<uint8_t> to(Elements(crop.output) * crop.element_bytes);
    FillAtRandom(from);
    TestHost host(kThreadCounts[round % kThreadCounts.size()]);
    Copy(crop, from.data(), to.data(), host);
    for (int64_t byte = 0; byte < to.size(); ++byte) {
      int64_t index = byte;
      int64_t source = TakeDigit(index, crop.element_bytes);
      bool inside = true;
      for (size_t axis = crop.input.size(); axis-- > 0;) {
        const int64_t position = TakeDigit(index, crop.output[axis]) + crop.origin[axis];
        inside &= position >= 0 && position < crop.input[axis];
        source +=
            position * ElementsIn(crop.input, axis + 1, crop.input.size()) * crop.element_bytes;
      }
      ASSERT_EQ(to[byte], inside ? from[source] : 0) << round << ", " << byte;
    }
  }
}

TEST(Boxes, JoinsOnAnyThreads) {
  constexpr int64_t kRows = 7001;
  const GuardedBuffer<uint8_t> left(kRows * 70), right(kRows * 3);
  FillAtRandom(left);
  FillAtRandom(right);
  for (const int threads : kThreadCounts) {
    const GuardedBuffer<uint8_t> to(kRows * 73);
    TestHost host(threads);
    Join({{left.data(), 70}, {right.data(), 3}}, kRows, to.data(), host);
    for (int64_t i = 0; i < to.size(); ++i)
      ASSERT_EQ(to[i], i % 73 < 70 ? left[i / 73 * 70 + i % 73] : right[i / 73 * 3 + i % 73 - 70]);
  }
}

TEST(Convert, CoversEveryBlock) {
  const std::vector<Problem> problems = {
      {3, 3, 20011, 1},   {3, 20011, 3, 4},  {2, 515, 197, 4},   {2, 197, 515, 2},
      {1, 1000, 999, 1},  {5000, 3, 2, 8},   {2, 70, 90, 16},    {4, 1, 9, 4},
      {0, 5, 5, 4},       {2, 5, 0, 4},      {3, 64, 23001, 4},  {3, 23008, 64, 4},
      {5, 3, 300000, 4},  {2, 300, 1024, 2}, {1, 1030, 2048, 4}, {1, 9, 1 << 20, 1},
      {1, 257, 33001, 1}, {1, 4101, 128, 16}};
  for (size_t i = 0; i < problems.size(); ++i) {
    const Problem& p = problems[i];
    const GuardedBuffer<uint8_t> input(p.batch * p.rows * p.columns * p.element_bytes);
    const GuardedBuffer<uint8_t> output(input.size());
    FillAtRandom(input);
    TestHost executor(kThreadCounts[i % kThreadCounts.size()]);
    Convert(p, input.data(), output.data(), simd::SupportedIsas().back(), executor);
    int64_t wrong = 0;
    const uint8_t* from = input.data();
    for (int64_t image = 0; image < p.batch; ++image) {
      for (int64_t row = 0; row < p.rows; ++row) {
        for (int64_t column = 0; column < p.columns; ++column, from += p.element_bytes) {
          const int64_t to = ((image * p.columns + column) * p.rows + row) * p.element_bytes;
          wrong += std::memcmp(from, &output[to], p.element_bytes) != 0;
        }
      }
    }
    EXPECT_EQ(wrong, 0) << p.rows << " x " << p.columns << " of " << p.element_bytes << " bytes";
  }
}

TEST(LayoutProblem, MovesTheChannelAxis) {
  EXPECT_EQ(*OutputShape({2, 3, kUnknownSize, 5}, Direction::kNchwToNhwc),
            (Shape{2, kUnknownSize, 5, 3}));
  EXPECT_EQ(*OutputShape({2, 3, 4, 5, 6}, Direction::kNhwcToNchw), (Shape{2, 6, 3, 4, 5}));
  EXPECT_EQ(OutputShape({2, 3}, Direction::kNchwToNhwc).status().message(),
            "the input must have rank 3, 4 or 5 (NCW, NCHW or NCDHW), got shape [2,3]");
  EXPECT_TRUE(MakeProblem({2, 3, 1, 5}, Direction::kNchwToNhwc, 4)->moves_bytes());
  EXPECT_FALSE(MakeProblem({2, 3, 1, 1}, Direction::kNchwToNhwc, 4)->moves_bytes());
  EXPECT_FALSE(MakeProblem({2, 3, 4, 1}, Direction::kNhwcToNchw, 4)->moves_bytes());
}

}  // namespace
}  // namespace tfops::layout
