// Runs one pass of a convolution on guarded, junk-filled memory, and holds it to the definition.
#ifndef TFOPS_TESTS_CC_CONV_SUPPORT_H_
#define TFOPS_TESTS_CC_CONV_SUPPORT_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "cc/conv/cpu/plan.h"
#include "tests/cc/test_support.h"

namespace tfops::conv {

inline constexpr std::array kPasses = {Pass::kForward, Pass::kInputGradient, Pass::kFilterGradient};

inline std::string Describe(const Problem& p, Pass pass) {
  std::string text = Concat("pass ", static_cast<int>(pass), ", dtype ", static_cast<int>(p.dtype),
                            ", layout ", static_cast<int>(p.layout), ", batch ", p.batch, ", ",
                            p.groups, " groups of ", p.group_inputs, " -> ", p.group_outputs);
  for (const Axis& a : p.axes) {
    text += Concat("; ", a.input, " -> ", a.output, " filter ", a.filter, " stride ", a.stride,
                   " dilation ", a.dilation, " pad ", a.pad_before);
  }
  return text;
}

// Small integers sum exactly in any order, so a single misplaced term shows.
enum class Data : uint8_t { kIntegers, kNormal };

template <typename T>
class PassTester {
 public:
  PassTester(const Problem& problem, Pass pass, Data data)
      : problem_(problem),
        pass_(pass),
        data_(data),
        first_(pass == Pass::kInputGradient ? problem.output_elements() : problem.input_elements()),
        second_(pass == Pass::kFilterGradient ? problem.output_elements()
                                              : problem.filter_elements()),
        bias_(problem.output_channels()) {
    std::mt19937 random(static_cast<uint32_t>(first_.size() + second_.size()));
    std::normal_distribution<float> normal;
    for (const GuardedBuffer<T>* buffer : {&first_, &second_, &bias_}) {
      for (T& value : *buffer) {
        value = static_cast<T>(data == Data::kNormal ? normal(random)
                                                     : static_cast<float>(random() % 7) - 3);
      }
    }
    // Integers are dealt an activation by their sizes. It would hide half of the normal data's
    // error.
    if (pass == Pass::kForward) {
      epilogue_.bias = problem.batch % 2 == 1 ? bias_.data() : nullptr;
      if (data == Data::kIntegers) epilogue_.activation = static_cast<Activation>(random() % 3);
    }
    expected_ = Run(**MakePlan(problem, pass, Algorithm::kNaive, {}), 2);
  }

  std::vector<double> Run(const Plan& plan, int threads) const {
    const GuardedBuffer<T> result(problem_.result_elements(pass_));
    const GuardedBuffer<std::byte> workspace(plan.workspace_bytes());
    TestHost executor(threads);
    plan.Run({first_.data(), second_.data(), result.data(), epilogue_}, workspace.data(), executor);
    std::vector<double> values(result.size());
    std::transform(result.begin(), result.end(), values.begin(),
                   [](T value) { return static_cast<Accumulator<T>>(value); });
    return values;
  }

  // Checks the values, the workspace bound, and that the thread counts give the same bits. False if
  // the algorithm declines.
  bool Check(Algorithm algorithm, simd::Isa isa, const std::vector<int>& thread_counts) const {
    SCOPED_TRACE(Concat(Name(algorithm), " on ", Name(isa), ": ", Describe(problem_, pass_)));
    std::vector<double> first;
    for (const int threads : thread_counts) {
      const auto plan = MakePlan(problem_, pass_, algorithm, {isa, threads});
      if (!plan.ok()) {
        EXPECT_EQ(threads, thread_counts[0]) << plan.status().message();
        return false;
      }
      EXPECT_LE((*plan)->workspace_bytes(), WorkspaceLimit(problem_, threads));
      const std::vector<double> actual = Run(**plan, threads);
      if (threads == thread_counts[0]) {
        first = actual;
        const bool exact = data_ == Data::kIntegers && (*plan)->algorithm() != Algorithm::kWinograd;
        EXPECT_LE(RelativeError(actual), exact ? 0 : kBounds[static_cast<int>(problem_.dtype)]);
      }
      EXPECT_TRUE(actual == first) << threads << " threads give other bits";
    }
    return true;
  }

  double RelativeError(const std::vector<double>& actual) const {
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
      error += (actual[i] - expected_[i]) * (actual[i] - expected_[i]);
      norm += expected_[i] * expected_[i];
    }
    // The floor is for a handful of values that all happen to cancel.
    return std::sqrt(error / std::max(norm, 100.0));
  }

 private:
  static constexpr std::array kBounds = {1e-3, 4e-3, 2e-5, 1e-12};

  Problem problem_;
  Pass pass_;
  Data data_;
  GuardedBuffer<T> first_;
  GuardedBuffer<T> second_;
  GuardedBuffer<T> bias_;
  Epilogue<void> epilogue_;
  std::vector<double> expected_;
};

// Every pass by every fast algorithm that takes the problem, on every instruction set.
inline void CheckAllAlgorithms(const Problem& problem, Data data = Data::kIntegers,
                               const std::vector<int>& threads = {1, 7}) {
  VisitDType(problem.dtype, [&](auto zero) {
    for (const Pass pass : kPasses) {
      const PassTester<decltype(zero)> tester(problem, pass, data);
      for (const simd::Isa isa : simd::SupportedIsas()) {
        EXPECT_TRUE(tester.Check(Algorithm::kGemm, isa, threads)) << Describe(problem, pass);
        tester.Check(Algorithm::kDepthwise, isa, threads);
        tester.Check(Algorithm::kWinograd, isa, threads);
      }
    }
  });
}

struct Layer {
  int64_t batch;
  Shape size;
  Shape filter;
  int64_t inputs;
  int64_t outputs;
  int64_t stride = 1;
  int64_t pad = 0;
  int64_t dilation = 1;
  int64_t groups = 1;

  Result<Problem> ToProblem(DType dtype = DType::kFloat32,
                            Layout layout = Layout::kChannelsLast) const {
    const size_t rank = size.size();
    Shape input = size;
    input.insert(layout == Layout::kChannelsLast ? input.end() : input.begin(), inputs);
    input.insert(input.begin(), batch);
    Shape weights = filter;
    weights.insert(weights.end(), {inputs / groups, outputs});
    return MakeProblem(input, weights,
                       {Shape(rank, stride), Shape(rank, dilation), Padding::kExplicit,
                        Shape(2 * rank, pad), layout},
                       dtype);
  }
};

}  // namespace tfops::conv

#endif  // TFOPS_TESTS_CC_CONV_SUPPORT_H_
