#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "cc/pool/forward.h"
#include "cc/pool/max_gradient.h"
#include "tests/cc/test_support.h"

namespace tfops::pool {
namespace {

template <typename T>
double ValueOf(T element) {
  return static_cast<Accumulator<T>>(element);
}

// One window at a time, which gives to its winner.
template <typename T>
std::vector<double> Define(const Problem& problem, const T* input, const T* gradient) {
  const auto& [dtype, batch, channels, height, width] = problem;
  std::vector<double> result(batch * height.input * width.input * channels);
  for (int64_t output = 0; output < batch * height.output * width.output * channels; ++output) {
    int64_t image = output;
    const int64_t channel = TakeDigit(image, channels);
    const int64_t column = TakeDigit(image, width.output);
    const int64_t row = TakeDigit(image, height.output);
    int64_t winner = -1;
    for (int64_t tap = 0; tap < height.filter * width.filter; ++tap) {
      const int64_t y = height.Source(row, tap / width.filter);
      const int64_t x = width.Source(column, tap % width.filter);
      if (y < 0 || y >= height.input || x < 0 || x >= width.input) continue;
      const int64_t index = ((image * height.input + y) * width.input + x) * channels + channel;
      if (winner < 0 || ValueOf(input[winner]) < ValueOf(input[index])) winner = index;
    }
    result[winner] += ValueOf(gradient[output]);
  }
  return result;
}

// The values are small integers, so that most windows have a tie and every sum is exact.
template <typename T>
void Check(const Problem& problem, std::mt19937& random) {
  const GuardedBuffer<T> input(problem.batch * problem.height.input * problem.width.input *
                               problem.channels);
  const GuardedBuffer<T> gradient(ElementsIn(OutputShape(problem), 0, 4));
  const float values[] = {-1, 0, 0, 1, 2, 2, -std::numeric_limits<float>::infinity(), NAN};
  for (T& x : input) x = T(values[random() % 8]);
  for (T& x : gradient) x = T(values[random() % 6]);
  const std::vector<double> expected = Define(problem, input.data(), gradient.data());
  for (const simd::Isa isa : simd::SupportedIsas()) {
    const GuardedBuffer<T> result(input.size());
    TestHost host(kThreadCounts[random() % kThreadCounts.size()]);
    const Part whole = WholeInput(problem);
    ASSERT_TRUE(MaxGradient(problem, {input.data(), gradient.data(), result.data(), whole, whole},
                            isa, host)
                    .ok());
    for (int64_t i = 0; i < result.size(); ++i) ASSERT_EQ(ValueOf(result[i]), expected[i]) << i;
  }
}

// The gradient is the transpose of the average, so the two sides' dot products must agree.
void CheckAverageGradient(const Problem& problem, std::mt19937& random) {
  const GuardedBuffer<float> x(problem.batch * problem.height.input * problem.width.input *
                               problem.channels);
  const GuardedBuffer<float> dy(Elements(OutputShape(problem)));
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (float& value : x) value = uniform(random);
  for (float& value : dy) value = uniform(random);
  for (const simd::Isa isa : simd::SupportedIsas()) {
    const GuardedBuffer<float> y(dy.size()), dx(x.size());
    TestHost host(kThreadCounts[random() % kThreadCounts.size()]);
    Pool({problem, true}, {x.data(), problem.channels, y.data(), problem.channels}, isa, host);
    AverageGradient(problem, dy.data(), WholeInput(problem), dx.data(), isa, host);
    ASSERT_NEAR(std::inner_product(x.begin(), x.end(), dx.begin(), 0.0),
                std::inner_product(y.begin(), y.end(), dy.begin(), 0.0), 1e-4);
  }
}

TEST(Pool, RandomGradients) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  const auto upto = [&](int64_t most) { return static_cast<int64_t>(1 + random() % most); };
  for (int round = 0; round < 120; ++round) {
    const Shape window = {upto(5), upto(4)};
    const bool same = round % 3 != 0;
    const Attributes attributes = {window, {upto(4), upto(4)}, same};
    const int64_t side = round % 5 == 0 ? 90 : 9;  // The larger takes several boxes.
    const Shape input = {upto(2), upto(side) + (same ? 0 : window[0] - 1),
                         upto(side) + (same ? 0 : window[1] - 1), upto(36)};
    SCOPED_TRACE(Concat(ToString(input), ToString(window), ToString(attributes.strides), same));
    const Result<Problem> problem = MakeProblem(input, attributes, kDTypes[round % 4]);
    ASSERT_TRUE(problem.ok());
    VisitDType(problem->dtype, [&](auto zero) { Check<decltype(zero)>(*problem, random); });
    if (problem->dtype == DType::kFloat32) CheckAverageGradient(*problem, random);
  }
}

// The places of a part's elements in the whole input.
std::vector<int64_t> PlacesOf(const Part& part, const Problem& problem) {
  const auto& [dtype, batch, channels, height, width] = problem;
  std::vector<int64_t> places;
  for (int64_t place = 0; place < batch * height.input * width.input * channels; ++place) {
    int64_t rest = place;
    const auto within = [&rest](Range range, int64_t size) {
      const int64_t position = TakeDigit(rest, size);
      return position >= range.begin && position < range.end;
    };
    if (within(part.channels, channels) && within(part.columns, width.input) &&
        within(part.rows, height.input) && within(part.images, batch)) {
      places.push_back(place);
    }
  }
  return places;
}

// Holds each pass on parts against the same pass on whole tensors.
void CheckParts(const Problem& problem, const Part& stored, const Part& wanted, simd::Isa isa,
                std::mt19937& random) {
  const Part whole = WholeInput(problem);
  const std::vector<int64_t> inputs = PlacesOf(stored, problem),
                             results = PlacesOf(wanted, problem);
  const GuardedBuffer<float> x(static_cast<int64_t>(inputs.size()));
  const GuardedBuffer<float> dx(static_cast<int64_t>(results.size()));
  std::vector<float> padded(PlacesOf(whole, problem).size()), whole_dx(padded);
  std::vector<float> dy(Elements(OutputShape(problem))), y(dy), whole_y(dy);
  for (int64_t i = 0; i < x.size(); ++i)
    padded[inputs[i]] = x[i] = static_cast<float>(random() % 4) - 2;
  for (float& value : dy) value = static_cast<float>(random() % 4);
  TestHost host(kThreadCounts[random() % kThreadCounts.size()]);
  for (const bool averages : {false, true}) {
    const int64_t pitch = problem.channels;
    Pool({problem, averages}, {padded.data(), pitch, whole_y.data(), pitch}, isa, host);
    Pool(WithZerosAround(stored, {problem, averages}), {x.data(), pitch, y.data(), pitch}, isa,
         host);
    ASSERT_EQ(y, whole_y);
    if (averages) {
      AverageGradient(problem, dy.data(), whole, whole_dx.data(), isa, host);
      AverageGradient(problem, dy.data(), wanted, dx.data(), isa, host);
    } else {
      ASSERT_TRUE(
          MaxGradient(problem, {padded.data(), dy.data(), whole_dx.data(), whole, whole}, isa, host)
              .ok());
      ASSERT_TRUE(
          MaxGradient(problem, {x.data(), dy.data(), dx.data(), stored, wanted}, isa, host).ok());
    }
    for (int64_t i = 0; i < dx.size(); ++i) ASSERT_EQ(dx[i], whole_dx[results[i]]) << i;
  }
}

TEST(Pool, PartsOfTheInput) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  const auto upto = [&](int64_t most) { return static_cast<int64_t>(1 + random() % most); };
  const auto some_of = [&](int64_t size) {
    const int64_t begin = upto(CeilDiv(size, 2)) - 1;
    return Range{begin, begin + upto(size - begin)};
  };
  for (int round = 0; round < 60; ++round) {
    const int64_t side = round % 5 == 0 ? 90 : 9;
    const Shape input = {upto(3), 3 + upto(side), 3 + upto(side), upto(36)};
    const Problem problem =
        *MakeProblem(input, {{upto(4), upto(4)}, {upto(3), upto(3)}}, DType::kFloat32);
    const Part stored = {{0, input[0]}, some_of(input[1]), some_of(input[2]), {0, input[3]}};
    const Part wanted = {some_of(input[0]), some_of(input[1]), some_of(input[2]),
                         some_of(input[3])};
    SCOPED_TRACE(round);
    for (const simd::Isa isa : simd::SupportedIsas())
      CheckParts(problem, stored, wanted, isa, random);
  }
}

bool Serves(const Shape& input, const Attributes& attributes) {
  const Result<Problem> problem = MakeProblem(input, attributes, DType::kFloat32);
  return problem.ok() && CheckGradientLimits(*problem).ok();
}

TEST(Pool, ScratchIsBounded) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  // So many windows that the channels are taken in three parts.
  Check<float>(*MakeProblem({1, 56, 56, 37}, {{7, 7}, {1, 1}, true}, DType::kFloat32), random);
  EXPECT_TRUE(Serves({1, 4000, 4000, 1}, {{32, 32}, {1, 1}}));  // The graph pass relies on it.
  EXPECT_FALSE(Serves({1, 400, 400, 1}, {{50, 50}, {1, 1}, true}));
}

TEST(Pool, DeclinesWhatItCannotNumber) {
  for (const Shape& input : std::vector<Shape>{
           {1, 1 << 16, 1 << 15, 1}, {0, 4, 4, 1}, {1, 4, 4, 0}, {1, 1, 4, 1}, {4, 4, 1}}) {
    EXPECT_FALSE(Serves(input, {{3, 3}, {1, 1}})) << ToString(input);
  }
}

}  // namespace
}  // namespace tfops::pool
