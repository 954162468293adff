#include "cc/pointwise/program.h"

#include <algorithm>
#include <utility>

namespace tfops::pointwise {
namespace {

// Whether the result is an operand's value, give or take its sign, or a small integer or a NaN.
bool OnlySelects(Op op) {
  return op == Op::kCopy || op == Op::kMask || op == Op::kNegate || op == Op::kRelu ||
         op == Op::kRelu6 || op == Op::kReluGradient || op == Op::kRelu6Gradient;
}

// Whether a NaN that it gives is an operand's, or else the processor's default one.
bool IsArithmetic(Op op) {
  return IsQuick(op) || op == Op::kDivide || op == Op::kSigmoidGradient || op == Op::kTanhGradient;
}

// It computes a value when that is first needed, so that most go straight from one step to the
// next in the registers.
class Compiler {
 public:
  explicit Compiler(const Problem& problem)
      : problem_(problem),
        arithmetic_(problem.arithmetic()),
        inputs_(static_cast<int>(problem.inputs.size())),
        values_(SumPlace(problem, 0)) {
    const int64_t points = Elements(problem.shape);
    for (int value = 0; value < inputs_; ++value) {
      const Input& input = problem.inputs[value];
      values_[value].whole = Elements(input.shape) == points;
      values_[value].dtype = input.dtype;
      values_[value].computed = !values_[value].whole || input.dtype == arithmetic_;
    }
    for (int value = inputs_; value < count(); ++value) {
      const Step& step = StepOf(value);
      values_[value].whole = values_[step.first].whole || values_[step.second].whole;
      values_[value].dtype = step.dtype;
      ++values_[step.first].readers;
      ++values_[step.second].readers;
    }
    for (const Output& sum : problem.sums) ++values_[sum.value].readers;
    if (problem.stored) ++values_[problem.stored->value].readers;
  }

  Program Compile() && {
    for (int value = inputs_; value < count(); ++value) {
      if (!values_[value].whole) Compute(value);
    }
    Program program = {std::exchange(code_, {}), {}};
    held_ = -1;
    for (const DType dtype : {DType::kFloat16, DType::kBFloat16, arithmetic_}) EmitFetches(dtype);
    for (int value = 0; value < count(); ++value) EmitOutputs(value);
    program.body = std::move(code_);
    Finish(program.setup);
    Finish(program.body);
    return program;
  }

 private:
  struct Value {
    bool whole = false;  // It follows from an input that is not broadcast.
    DType dtype = {};
    int readers = 0;
    bool computed = false;
    bool is_read = false;  // From its place.
  };

  int count() const { return static_cast<int>(values_.size()); }
  const Step& StepOf(int value) const { return problem_.steps[value - inputs_]; }

  int Read(int value) {
    values_[value].is_read = true;
    return value;
  }

  void Hold(int value) {
    if (!values_[value].computed) return Compute(value);
    if (std::exchange(held_, value) != value)
      code_.push_back({Opcode(Kind::kLoad, arithmetic_), Read(value)});
  }

  void Compute(int value) {
    if (values_[value].computed) return;
    const DType dtype = values_[value].dtype;
    if (value < inputs_) {
      code_.push_back({Opcode(Kind::kLoad, dtype), TensorPlace(problem_, value)});
    } else {
      const Step& step = StepOf(value);
      EmitStep(step);
      if (dtype != arithmetic_) EmitRounding(step);
    }
    code_.push_back({Opcode(Kind::kStore, arithmetic_), value});
    values_[value].computed = true;
    held_ = value;
  }

  // Whether the sum that alone needs this product can multiply for itself.
  bool IsSpareProduct(int value) const {
    const auto [whole, dtype, readers, computed, is_read] = values_[value];
    if (value < inputs_ || computed || readers != 1 || dtype != arithmetic_) return false;
    const Step& step = StepOf(value);
    return step.op == Op::kMultiply && values_[step.first].computed &&
           values_[step.second].computed;
  }

  void EmitStep(const Step& step) {
    auto [op, first, second, dtype, slope] = step;
    if (OperandsOf(op) == Operands::kOne) {
      Hold(first);
      if (op != Op::kCopy) code_.push_back({Opcode(Kind::kApply, op), 0, 0, slope});
      return;
    }
    if (op == Op::kAdd && !values_[first].computed && !values_[second].computed) {
      if (IsSpareProduct(first)) std::swap(first, second);
      if (IsSpareProduct(second)) {
        Hold(first);
        code_.push_back(
            {Opcode(Kind::kAddProduct), Read(StepOf(second).first), Read(StepOf(second).second)});
        values_[second].computed = true;
        return;
      }
    }
    if (!values_[first].computed) Compute(second);
    const bool swaps = !values_[second].computed ||
                       (values_[first].computed && second == held_ && first != second);
    if (swaps) std::swap(first, second);
    if (IsQuick(op) && values_[first].computed && first != held_) {
      code_.push_back({Opcode(Kind::kLoadAndApply, op), Read(second), Read(first)});
      return;
    }
    Hold(first);
    const bool reverses = swaps && OperandsOf(op) == Operands::kOrdered;
    code_.push_back(
        {Opcode(reverses ? Kind::kApplyReversed : Kind::kApply, op), Read(second), 0, slope});
  }

  void EmitRounding(const Step& step) {
    const bool keeps_type =
        values_[step.first].dtype == step.dtype && values_[step.second].dtype == step.dtype;
    if (keeps_type && OnlySelects(step.op)) return;
    if (!keeps_type || step.dtype != DType::kBFloat16 || !IsArithmetic(step.op)) {
      code_.push_back({Opcode(Kind::kRound, step.dtype)});
    } else if (IsQuick(step.op) && code_.back().opcode == Opcode(Kind::kApply, step.op)) {
      code_.back().opcode = Opcode(Kind::kApplyAndRound, step.op);
    } else {
      code_.push_back({Opcode(Kind::kRoundResult)});
    }
  }

  // Two tensors share an instruction.
  void EmitFetches(DType dtype) {
    bool has_room = false;
    const auto fetch = [&](int place) {
      if (has_room) code_.back().other = place;
      if (!has_room) code_.push_back({Opcode(Kind::kFetch, dtype), place, place});
      has_room = !has_room;
    };
    for (int input = 0; input < inputs_; ++input) {
      if (values_[input].whole && values_[input].dtype == dtype)
        fetch(TensorPlace(problem_, input));
    }
    if (problem_.stored && values_[problem_.stored->value].dtype == dtype)
      fetch(StoredPlace(problem_));
  }

  void EmitOutputs(int value) {
    for (size_t sum = 0; sum < problem_.sums.size(); ++sum) {
      if (problem_.sums[sum].value != value) continue;
      Hold(value);
      code_.push_back({Opcode(Kind::kAccumulate), SumPlace(problem_, sum)});
    }
    if (!problem_.stored || problem_.stored->value != value) return;
    Hold(value);
    // The store may overwrite an input that any earlier step reads.
    for (int earlier = value - 1; earlier >= inputs_; --earlier) Compute(earlier);
    Hold(value);
    code_.push_back({Opcode(Kind::kStore, values_[value].dtype), StoredPlace(problem_)});
  }

  // Drops the stores that nothing reads.
  void Finish(std::vector<Instruction>& code) const {
    const auto is_idle = [this](const Instruction& instruction) {
      return instruction.opcode == Opcode(Kind::kStore, arithmetic_) &&
             instruction.place < count() && !values_[instruction.place].is_read;
    };
    code.erase(std::remove_if(code.begin(), code.end(), is_idle), code.end());
    if (!code.empty()) code.push_back({Opcode(Kind::kEnd)});
  }

  const Problem& problem_;
  DType arithmetic_;
  int inputs_;
  std::vector<Value> values_;
  std::vector<Instruction> code_;
  int held_ = -1;  // The value that is in the registers.
};

}  // namespace

Program Compile(const Problem& problem) { return Compiler(problem).Compile(); }

}  // namespace tfops::pointwise
