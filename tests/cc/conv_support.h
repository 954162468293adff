// Runs one pass of a convolution on guarded, junk-filled memory, and holds it to the definition.
#ifndef TFOPS_TESTS_CC_CONV_SUPPORT_H_
#define TFOPS_TESTS_CC_CONV_SUPPORT_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "cc/conv/cpu/cost.h"
#include "cc/conv/cpu/driver/block.h"
#include "cc/conv/cpu/methods.h"
#include "cc/conv/phase.h"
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

// Small integers sum exactly in any order, so a single misplaced term shows. kRectified is
// normal, with the first operand as a relu leaves it.
enum class Data : uint8_t { kIntegers, kNormal, kRectified };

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
        const float drawn =
            data == Data::kIntegers ? static_cast<float>(random() % 7) - 3 : normal(random);
        const bool rectified = data == Data::kRectified && buffer == &first_;
        value = static_cast<T>(rectified ? std::max(drawn, 0.0f) : drawn);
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

  std::vector<double> Run(const Plan& plan, int threads, bool packs_first = false) const {
    const GuardedBuffer<T> result(problem_.result_elements(pass_));
    const GuardedBuffer<std::byte> workspace(plan.workspace_bytes());
    const GuardedBuffer<std::byte> packed(packs_first ? plan.packed_bytes() : 0);
    TestHost executor(threads);
    if (packs_first) plan.Pack(second_.data(), packed.data(), executor);
    plan.Run({first_.data(), second_.data(), result.data(), epilogue_,
              packs_first ? packed.data() : nullptr},
             workspace.data(), executor);
    std::vector<double> values(result.size());
    std::transform(result.begin(), result.end(), values.begin(),
                   [](T value) { return static_cast<Accumulator<T>>(value); });
    return values;
  }

  // Checks the values and the workspace bound, and that the bits are the same at each thread count,
  // with other caches and threads that are awake, and with a filter that is packed beforehand.
  // False if `make` declines.
  template <typename MakePlanFor>
  bool CheckPlans(const char* name, simd::Isa isa, const std::vector<int>& thread_counts,
                  MakePlanFor make) const {
    SCOPED_TRACE(Concat(name, " on ", Name(isa), ": ", Describe(problem_, pass_)));
    std::vector<double> first;
    for (const int threads : thread_counts) {
      const bool is_first = threads == thread_counts[0];
      Machine machine = {isa, threads};
      machine.caches = is_first ? simd::Caches() : simd::Caches{2 * kMiB};
      machine.use.threads_are_awake = !is_first;
      const auto plan = make(machine);
      if (!plan.ok()) {
        EXPECT_TRUE(is_first) << plan.status().message();
        return false;
      }
      EXPECT_LE((*plan)->workspace_bytes(), WorkspaceLimit(problem_, threads));
      const std::vector<double> actual = Run(**plan, threads, threads == 7);
      if (is_first) {
        first = actual;
        const bool exact = data_ == Data::kIntegers && (*plan)->algorithm() != Algorithm::kWinograd;
        EXPECT_LE(RelativeError(actual), exact ? 0 : kBounds[static_cast<int>(problem_.dtype)]);
      }
      const auto same = [](double a, double b) {
        return a == b && std::signbit(a) == std::signbit(b);
      };
      EXPECT_TRUE(std::equal(actual.begin(), actual.end(), first.begin(), same))
          << threads << " threads give other bits";
    }
    return true;
  }

  // Through the planner, which may simplify the problem and use fewer threads.
  bool Check(Algorithm algorithm, simd::Isa isa, const std::vector<int>& thread_counts) const {
    return CheckPlans(Name(algorithm), isa, thread_counts, [&](const Machine& machine) {
      return MakePlan(problem_, pass_, algorithm, machine);
    });
  }

  bool Check(const Method& method, simd::Isa isa, const std::vector<int>& thread_counts) const {
    if (!method.cost(problem_, pass_, isa, FilterUse::kOnce).ok()) return false;
    return CheckPlans(method.name, isa, thread_counts, [&](const Machine& machine) {
      auto plan = method.plan(problem_, pass_, machine);
      if (plan.ok()) (*plan)->set_algorithm(method.algorithm);
      return plan;
    });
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

// What each method has to take, among problems of the tests' size. Without this, a method that
// declined everything would pass.
inline bool MustServe(std::string_view method, const Problem& p, Pass pass, simd::Isa isa) {
  const Point filter = p.Each(&Axis::filter);
  const bool narrow = p.group_inputs <= 32 && p.group_inputs * p.group_outputs <= 1024;
  const bool ungrouped = p.groups == 1 && p.group_inputs > 1;
  if (method == "zoned") {
    // Each tap that enters or leaves the image can start a zone.
    const Point zones = {p.axes[0].output + p.axes[0].input > 2 ? 2 * filter[0] + 1 : 1,
                         p.axes[1].output + p.axes[1].input > 2 ? 2 * filter[1] + 1 : 1,
                         2 * filter[2] + 1};
    return pass != Pass::kFilterGradient && CountPhases(p, pass) * Volume(zones) <= 27;
  }
  if (method == "scatter") return pass == Pass::kInputGradient;
  if (method == "dot") {
    const Channels channels(p, pass);
    const int64_t lanes = VectorLanes(p, isa);
    return pass != Pass::kFilterGradient && p.groups == 1 && channels.sources >= lanes &&
           channels.targets < lanes && p.taps() * channels.sources <= 16 * kKiB;
  }
  if (method == "narrow") return narrow && ungrouped && p.axes[2].stride == 1;
  if (method == "lanewise") return narrow && !ungrouped;
  if (method == "winograd") {
    const int64_t taps = Volume(filter);
    const Axis& along = p.axes[filter[1] > 1 ? 1 : 2];
    const bool straight = along.pad_before == along.span() / 2 && along.output == along.input &&
                          (taps == 3 || taps == 5 || taps == 7) && filter[0] == 1 &&
                          p.axes[1].input > 1 && p.axes[2].input > 1;
    return p.Each(&Axis::stride) == Point{1, 1, 1} &&
           (filter == Point{1, 3, 3} || filter == Point{1, 5, 5} || straight);
  }
  if (method == "depthwise") {
    const bool turns =
        isa != simd::Isa::kGeneric && p.groups > 1 && 4 % p.group_inputs == 0 && filter[2] <= 3;
    return p.dtype != DType::kFloat64 && p.axes[2].stride <= 2 &&
           p.group_inputs == p.group_outputs && (p.group_inputs == 1 || turns);
  }
  return true;
}

// Every pass by every method that takes the problem, on every instruction set, and by the planner.
inline void CheckAllMethods(const Problem& problem, Data data = Data::kIntegers,
                            const std::vector<int>& threads = {1, 7}) {
  VisitDType(problem.dtype, [&](auto zero) {
    for (const Pass pass : kPasses) {
      const PassTester<decltype(zero)> tester(problem, pass, data);
      EXPECT_TRUE(tester.Check(Algorithm::kAuto, simd::SupportedIsas().back(), threads));
      if (problem.input_elements() == 0 || problem.output_elements() == 0) continue;
      for (const simd::Isa isa : simd::SupportedIsas()) {
        for (const Method& method : kMethods) {
          EXPECT_TRUE(tester.Check(method, isa, threads) ||
                      !MustServe(method.name, problem, pass, isa))
              << method.name << " on " << Name(isa) << " declines " << Describe(problem, pass);
        }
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
