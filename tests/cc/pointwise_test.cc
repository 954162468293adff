#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <list>
#include <random>
#include <vector>

#include "cc/pointwise/evaluate.h"
#include "cc/pointwise/moments.h"
#include "tests/cc/test_support.h"

namespace tfops::pointwise {
namespace {

using Floats = GuardedBuffer<float>;

constexpr float kSlope = -0.375f;

double Define(Op op, double a, double b) {
  switch (op) {
    case Op::kCopy:
      return a;
    case Op::kAdd:
      return a + b;
    case Op::kSubtract:
      return a - b;
    case Op::kMultiply:
      return a * b;
    case Op::kDivide:
      return a / b;
    case Op::kSquaredDifference:
      return (a - b) * (a - b);
    case Op::kMaximum:
      return std::isnan(a) || a > b ? a : b;
    case Op::kMinimum:
      return std::isnan(a) || a < b ? a : b;
    case Op::kMask:
      return b != 0 ? a : 0;
    case Op::kNegate:
      return -a;
    case Op::kSquareRoot:
      return std::sqrt(a);
    case Op::kInverseSquareRoot:
      return 1 / std::sqrt(a);
    case Op::kExponential:
      return std::exp(a);
    case Op::kComplementaryError:
      return std::erfc(a);
    case Op::kTanh:
      return std::tanh(a);
    case Op::kRelu:
      return std::max(a, 0.0);
    case Op::kRelu6:
      return std::clamp(a, 0.0, 6.0);
    case Op::kSigmoid:
      return 1 / (1 + std::exp(-a));
    case Op::kSwish:
      return a / (1 + std::exp(-a));
    case Op::kLeakyRelu:
      return a > 0 ? a : a * kSlope;
    case Op::kLeakyReluGradient:
      return b > 0 ? a : a * kSlope;
    case Op::kSigmoidGradient:
      return b * a * (1 - a);
    case Op::kTanhGradient:
      return b * (1 - static_cast<float>(a * a));
    case Op::kReluGradient:
      return b > 0 ? a : 0;
    case Op::kRelu6Gradient:
      return b > 0 && b < 6 ? a : 0;
  }
  return 0;
}

// erfc is a product of three approximations, and the one op here whose results can be subnormal.
double Tolerance(Op op, double expected) {
  if (op == Op::kComplementaryError) return 7e-7 * expected + FLT_TRUE_MIN;
  return 3e-7 * std::abs(expected);
}

// Of the element of `tensor` that belongs to a point of `shape`.
int64_t IndexIn(const Shape& tensor, const Shape& shape, int64_t point) {
  int64_t index = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= tensor.size(); ++back) {
    const int64_t size = tensor[tensor.size() - back];
    index += TakeDigit(point, shape[shape.size() - back]) % size * stride;
    stride *= size;
  }
  return index;
}

TEST(Pointwise, EveryOpAndTail) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  std::uniform_real_distribution<float> uniform(-1, 1);
  TestHost host(1);
  for (const simd::Isa isa : simd::SupportedIsas()) {
    for (int code = 0; code <= static_cast<int>(Op::kRelu6Gradient); ++code) {
      for (int64_t count = 0; count < 220; ++count) {
        const Floats a(count), b(count), result(count);
        for (float& x : a) x = uniform(random) * (count % 2 == 0 ? 8.0f : 80.0f);
        for (float& x : b) x = uniform(random) * 8;
        const auto op = static_cast<Op>(code);
        const Shape shape = {count};
        const Problem problem = {shape,
                                 {{a.data(), shape}, {b.data(), shape}},
                                 {{op, 0, 1, DType::kFloat32, kSlope}},
                                 {{2, result.data()}},
                                 {},
                                 {}};
        ASSERT_TRUE(Evaluate(problem, isa, host).ok());
        for (int64_t i = 0; i < count; ++i) {
          const double expected = Define(op, a[i], b[i]);
          if (std::isnan(expected) && std::isnan(result[i])) continue;
          ASSERT_NEAR(result[i], expected, Tolerance(op, expected))
              << Name(isa) << " op " << code << " of " << a[i] << ", " << b[i];
        }
      }
    }
  }
}

// With a broadcast operand of each kind, and a sum.
TEST(Pointwise, EveryOpAndTailInFloat64) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  std::uniform_real_distribution<double> uniform(-8, 8);
  constexpr DType kDouble = DType::kFloat64;
  TestHost host(1);
  for (const simd::Isa isa : simd::SupportedIsas()) {
    for (int code = 0; code < kOps; ++code) {
      const auto op = static_cast<Op>(code);
      for (int64_t count = 1; count < 90 && !IsExponential(op); ++count) {
        const Shape shape = {3, count},
                    other = std::array{shape, Shape{count}, Shape{3, 1}}[count % 3];
        const GuardedBuffer<double> a(3 * count), b(Elements(other)), result(a.size()), sums(count);
        for (double& x : a)
          x = OperandsOf(op) == Operands::kOne && count % 2 == 0 ? 8 + uniform(random)
                                                                 : uniform(random);
        for (double& x : b) x = uniform(random);
        const Problem problem = {shape,
                                 {{a.data(), shape, kDouble}, {b.data(), other, kDouble}},
                                 {{op, 0, 1, kDouble, kSlope}},
                                 {{2, result.data()}},
                                 {{0, sums.data(), kDouble}},
                                 {1, count}};
        ASSERT_TRUE(Evaluate(problem, isa, host).ok());
        for (int64_t i = 0; i < a.size(); ++i) {
          const double second = b[IndexIn(other, shape, i)];
          const double expected =
              op == Op::kTanhGradient ? second * (1 - a[i] * a[i]) : Define(op, a[i], second);
          if (std::isnan(expected) && std::isnan(result[i])) continue;
          ASSERT_NEAR(result[i], expected, 1e-14 * (1 + std::abs(expected)))
              << Name(isa) << " op " << code;
        }
        for (int64_t i = 0; i < count; ++i)
          ASSERT_NEAR(sums[i], a[i] + a[count + i] + a[2 * count + i], 1e-14);
      }
    }
  }
}

// Evenly through all bit patterns, so with every exponent, and with NaNs.
TEST(Pointwise, ExponentialsOverAllFloats) {
  const Floats x(1 << 17), result(x.size());
  for (int64_t i = 0; i < x.size(); ++i) {
    const auto bits = static_cast<uint32_t>(i * 32771);
    std::memcpy(&x[i], &bits, sizeof(bits));
  }
  const std::array<float, 6> edges = {INFINITY, -INFINITY, 0, -0.0f, 88.72f, 88.73f};
  std::copy(edges.begin(), edges.end(), x.begin());
  const Shape shape = {x.size()};
  TestHost host(1);
  for (const simd::Isa isa : simd::SupportedIsas()) {
    for (const Op op : {Op::kExponential, Op::kComplementaryError, Op::kTanh}) {
      const Problem problem = {shape, {{x.data(), shape}}, {{op, 0, 0}}, {{1, result.data()}}, {},
                               {}};
      ASSERT_TRUE(Evaluate(problem, isa, host).ok());
      for (int64_t i = 0; i < x.size(); ++i) {
        const double expected = Define(op, x[i], 0);
        const bool matches = std::isnan(expected) ? std::isnan(result[i])
                             : expected > FLT_MAX ? result[i] == INFINITY
                                                  : std::abs(result[i] - expected) <=
                                                        Tolerance(op, expected) + FLT_TRUE_MIN;
        ASSERT_TRUE(matches) << Name(isa) << " op " << static_cast<int>(op) << " of " << x[i]
                             << " gives " << result[i] << ", off by " << result[i] / expected - 1;
      }
    }
  }
}

TEST(Pointwise, ArithmeticRoundsEveryBFloat16) {
  const GuardedBuffer<BFloat16> all(1 << 16), results(all.size());
  for (int64_t i = 0; i < all.size(); ++i) {
    const auto bits = static_cast<uint16_t>(i);
    std::memcpy(static_cast<void*>(&all[i]), &bits, sizeof(bits));
  }
  TestHost host(1);
  for (const Op op : {Op::kAdd, Op::kSubtract, Op::kMultiply, Op::kDivide}) {
    for (const int64_t bits : {0x0000, 0x3fc0, 0xbf81, 0x7f7f, 0x7f80, 0x7fff, 0xffff}) {
      const Problem problem = {
          {all.size()},
          {{all.data(), {all.size()}, DType::kBFloat16}, {&all[bits], {}, DType::kBFloat16}},
          {{op, 0, 1, DType::kBFloat16}, {Op::kCopy, 2, 2, DType::kBFloat16}},
          Output{3, results.data()},
          {},
          {}};
      for (const simd::Isa isa : simd::SupportedIsas()) {
        ASSERT_TRUE(Evaluate(problem, isa, host).ok());
        for (int64_t i = 0; i < all.size(); ++i) {
          const double exact =
              Define(op, static_cast<float>(all[i]), static_cast<float>(all[bits]));
          const auto expected = static_cast<float>(BFloat16(static_cast<float>(exact)));
          const auto actual = static_cast<float>(results[i]);
          ASSERT_TRUE(std::isnan(expected) ? std::isnan(actual) : actual == expected)
              << bits << ", " << i;
        }
      }
    }
  }
}

// The compiler reorders steps, joins them and drops roundings, and none of that may change a bit.
TEST(Pointwise, RandomProgramsOfMixedTypesMatchTheirStepsOneByOne) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
  const auto any_type = [&] { return kDTypes[std::array{0, 0, 0, 2, 3}[below(5)]]; };
  constexpr std::array kSome = {Op::kAdd,      Op::kAdd,  Op::kMultiply, Op::kMultiply,
                                Op::kSubtract, Op::kCopy, Op::kRelu6,    Op::kReluGradient};
  const Shape shape = {23, 91};
  TestHost host(1);
  for (int round = 0; round < 600; ++round) {
    Problem problem = {shape, {}, {}, {}, {}, {1, 91}};
    std::list<Floats> buffers;
    std::vector<std::vector<float>> values;
    const auto append = [&](DType dtype, auto value_at) {
      std::vector<float> rounded(Elements(shape));
      VisitDType(dtype, [&](auto zero) {
        for (size_t i = 0; i < rounded.size(); ++i)
          rounded[i] = static_cast<float>(decltype(zero)(static_cast<float>(value_at(i))));
      });
      values.push_back(rounded);
    };
    for (int i = 0; i < 4; ++i) {
      const Shape tensor = i == 0 || below(2) == 0 ? shape : Shape{91};
      const DType dtype = any_type();
      void* data = buffers.emplace_back(Elements(tensor)).data();
      VisitDType(dtype, [&](auto zero) {
        auto* typed = static_cast<decltype(zero)*>(data);
        for (int64_t j = 0; j < Elements(tensor); ++j)
          typed[j] = decltype(zero)(static_cast<float>(below(2001) - 1000) / 999);
        append(dtype, [&](size_t point) { return typed[point % Elements(tensor)]; });
      });
      problem.inputs.push_back({data, tensor, dtype});
    }
    int last_reader_of_first = 0;
    for (int value = 4; value < 11; ++value) {
      Step step = {kSome[below(kSome.size())], below(value), below(value), any_type()};
      if (OperandsOf(step.op) == Operands::kOne) step.second = step.first;
      if (step.first == 0 || step.second == 0) last_reader_of_first = value;
      problem.steps.push_back(step);
      append(step.dtype, [&](size_t point) {
        return Define(step.op, values[step.first][point], values[step.second][point]);
      });
    }
    const int stored = 8 + below(3);
    const DType dtype = problem.steps[stored - 4].dtype;
    const bool overwrites = last_reader_of_first <= stored && dtype == problem.inputs[0].dtype;
    const Floats apart(Elements(shape)), sums(91);
    problem.stored = {stored, overwrites ? buffers.front().data() : apart.data()};
    problem.sums = {{10, sums.data()}};
    const std::vector<simd::Isa>& isas = simd::SupportedIsas();
    ASSERT_TRUE(Evaluate(problem, isas[round % isas.size()], host).ok());
    VisitDType(dtype, [&](auto zero) {
      const auto* actual = static_cast<const decltype(zero)*>(problem.stored->data);
      for (int64_t i = 0; i < apart.size(); ++i)
        ASSERT_EQ(static_cast<float>(actual[i]), values[stored][i]) << round << ", " << i;
    });
    for (int64_t column = 0; column < 91; ++column) {
      double sum = 0;
      for (int64_t row = 0; row < 23; ++row) sum += values[10][row * 91 + column];
      ASSERT_NEAR(sums[column], sum, 1e-7 * std::abs(sum) + 1e-12) << round;
    }
  }
}

// Small integers keep every value exact, whatever the order of a sum.
TEST(Pointwise, RandomProblems) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
  const std::vector<Shape> shapes = {{},         {1, 1},      {70001},      {40, 41, 50},
                                     {3, 5000},  {9, 600, 3}, {2, 7, 1, 9}, {5, 33, 2, 211},
                                     {70, 1030}, {2, 0, 3},   {300, 2, 130}};
  for (int round = 0; round < 88; ++round) {
    Problem problem;
    const Shape& shape = problem.shape = shapes[round % shapes.size()];
    const auto some_axes = [&] {
      Shape tensor = shape;
      for (int64_t& size : tensor) size = below(2) == 0 ? 1 : size;
      return tensor;
    };
    std::list<Floats> buffers;
    for (int i = 0; i < 3; ++i) {
      Shape tensor = below(3) == 0 ? shape : some_axes();
      if (!tensor.empty() && tensor[0] == 1) tensor.erase(tensor.begin());
      for (float& x : buffers.emplace_back(Elements(tensor))) x = static_cast<float>(below(7) - 3);
      problem.inputs.push_back({buffers.back().data(), tensor});
    }
    constexpr Op kExact[] = {Op::kAdd, Op::kSubtract, Op::kMultiply, Op::kReluGradient};
    for (int values = 3; values < 6; ++values) {
      problem.steps.push_back({kExact[below(4)], below(values), below(values)});
    }
    problem.sum_shape = some_axes();
    const int64_t results = Elements(problem.sum_shape);
    const Floats stored(Elements(shape)), first(results), second(results);
    if (round % 3 != 0) problem.stored = {3 + below(3), stored.data()};
    if (round % 3 != 1) problem.sums = {{5, first.data()}, {below(6), second.data()}};

    std::vector<float> expected;
    std::vector<std::vector<double>> sums(problem.sums.size(), std::vector<double>(results));
    for (int64_t point = 0; point < Elements(shape); ++point) {
      double values[6];
      int next = 0;
      for (const Input& x : problem.inputs)
        values[next++] = static_cast<const float*>(x.data)[IndexIn(x.shape, shape, point)];
      for (const auto& [op, a, b, dtype, slope] : problem.steps)
        values[next++] = Define(op, values[a], values[b]);
      if (problem.stored) expected.push_back(static_cast<float>(values[problem.stored->value]));
      for (size_t i = 0; i < sums.size(); ++i) {
        sums[i][IndexIn(problem.sum_shape, shape, point)] += values[problem.sums[i].value];
      }
    }

    for (const simd::Isa isa : simd::SupportedIsas()) {
      for (const Floats* output : {&stored, &first, &second})
        std::fill(output->begin(), output->end(), NAN);
      TestHost host(kThreadCounts[below(kThreadCounts.size())]);
      ASSERT_TRUE(Evaluate(problem, isa, host).ok());
      ASSERT_TRUE(std::equal(expected.begin(), expected.end(), stored.begin())) << round;
      for (size_t i = 0; i < sums.size(); ++i) {
        const std::vector<float> rounded(sums[i].begin(), sums[i].end());
        ASSERT_TRUE(std::equal(rounded.begin(), rounded.end(), (i == 0 ? first : second).begin()))
            << round;
      }
    }
  }
}

TEST(Pointwise, MeansHaveTheSameBitsOnAnyThreads) {
  const Shape shape = {20000, 24};
  const Floats x(Elements(shape));
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (float& value : x) value = std::exp(std::uniform_real_distribution<float>(-30, 30)(random));
  std::vector<std::vector<float>> means;
  for (const int threads : kThreadCounts) {
    TestHost host(threads);
    float* result = means.emplace_back(24).data();
    const Problem problem = {shape, {{x.data(), shape}}, {}, {}, {{0, result}}, {1, 24}, true};
    ASSERT_TRUE(Evaluate(problem, *simd::ActiveIsa(), host).ok());
    EXPECT_EQ(means.back(), means.front());
  }
  double total = 0;
  for (int64_t row = 0; row < shape[0]; ++row) total += x[row * 24];
  EXPECT_FLOAT_EQ(means[0][0], static_cast<float>(total / 20000));
}

template <typename T>
void CheckMoments(DType dtype, int64_t rows, int64_t channels) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  std::normal_distribution<float> normal;
  // Some channels lie far from zero, some start with an outlier, and some never change.
  const GuardedBuffer<T> x(rows * channels);
  for (int64_t i = 0; i < rows * channels; ++i) {
    const int64_t kind = i % channels % 4;
    const float noise = normal(random) * (kind == 2 && i < channels ? 1e3f : 1.0f);
    x[i] = T(kind == 1 ? 3e4f + noise : kind == 3 ? 0.1f : noise);
  }
  for (const simd::Isa isa : simd::SupportedIsas()) {
    std::vector<float> first;
    for (const int threads : kThreadCounts) {
      const Floats mean(channels), squares(channels), rest(channels);
      TestHost host(threads);
      ASSERT_TRUE(FindMoments({x.data(), {rows, channels}, dtype}, {1, channels},
                              {mean.data(), squares.data(), rest.data()}, isa, host)
                      .ok());
      if (first.empty()) first.assign(squares.begin(), squares.end());
      ASSERT_TRUE(std::equal(first.begin(), first.end(), squares.begin()));
      for (int64_t c = 0; c < channels; ++c) {
        double sum = 0, square = 0;
        for (int64_t i = c; i < rows * channels; i += channels) {
          const double deviation = double{static_cast<float>(x[i])} - mean[c];
          sum += deviation / static_cast<double>(rows);
          square += deviation * deviation / static_cast<double>(rows);
        }
        ASSERT_FLOAT_EQ(mean[c], static_cast<float>(mean[c] + sum)) << rows << " x " << channels;
        ASSERT_NEAR(squares[c], square, 2e-7 * square) << rows << " x " << channels;
        ASSERT_NEAR(rest[c], sum, 2e-7 * std::sqrt(square)) << rows << " x " << channels;
      }
    }
  }
}

// Equal terms round alike, so their errors add up.
TEST(Pointwise, MomentsOfZerosBehindAnOutlier) {
  constexpr int64_t kRows = 1 << 20;
  const Floats x(kRows * 16), mean(16), squares(16), rest(16);
  std::fill(x.begin(), x.end(), 0.0f);
  for (int c = 0; c < 16; ++c) x[c] = 1 + 0.0617f * static_cast<float>(c);
  TestHost host(2);
  ASSERT_TRUE(FindMoments({x.data(), {kRows, 16}}, {1, 16},
                          {mean.data(), squares.data(), rest.data()}, *simd::ActiveIsa(), host)
                  .ok());
  for (int c = 0; c < 16; ++c) {
    const double variance = double{x[c]} * x[c] / kRows * (1 - 1.0 / kRows);
    EXPECT_NEAR(squares[c], variance, 2e-7 * variance);
  }
}

TEST(Pointwise, MomentsMatchTwoPassesInFloat64) {
  for (const int64_t rows : {1, 13, 2500}) {
    for (const int64_t channels : {3, 16, 29, 61}) {
      CheckMoments<float>(DType::kFloat32, rows, channels);
      CheckMoments<Float16>(DType::kFloat16, rows, channels);
      CheckMoments<BFloat16>(DType::kBFloat16, rows, channels);
    }
  }
}

}  // namespace
}  // namespace tfops::pointwise
