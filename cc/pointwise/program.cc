#include "cc/pointwise/program.h"

#include <algorithm>
#include <utility>

namespace tfops::pointwise {
namespace {

using Kind = Instruction::Kind;

enum class Operands : uint8_t { kOne, kOrdered, kCommuting };

Operands OperandsOf(Op op) {
  switch (op) {
    case Op::kCopy:
    case Op::kNegate:
    case Op::kSquareRoot:
    case Op::kInverseSquareRoot:
    case Op::kExponential:
    case Op::kComplementaryError:
    case Op::kTanh:
    case Op::kRelu:
    case Op::kRelu6:
    case Op::kSigmoid:
    case Op::kSwish:
    case Op::kLeakyRelu:
      return Operands::kOne;
    case Op::kAdd:
    case Op::kMultiply:
    case Op::kSquaredDifference:
      return Operands::kCommuting;
    case Op::kSubtract:
    case Op::kDivide:
    case Op::kMaximum:  // Of 0 and -0, it gives the first.
    case Op::kMinimum:
    case Op::kLeakyReluGradient:
    case Op::kSigmoidGradient:
    case Op::kTanhGradient:
    case Op::kReluGradient:
    case Op::kRelu6Gradient:
      break;
  }
  return Operands::kOrdered;
}

class Compiler {
 public:
  explicit Compiler(const Problem& problem)
      : problem_(problem),
        inputs_(static_cast<int>(problem.inputs.size())),
        values_(inputs_ + static_cast<int>(problem.steps.size())),
        whole_(values_),
        is_read_(values_) {
    for (int value = 0; value < values_; ++value) {
      whole_[value] = value < inputs_
                          ? Elements(problem.inputs[value].shape) == Elements(problem.shape)
                          : whole_[StepOf(value).first] || whole_[StepOf(value).second];
    }
  }

  Program Compile() && {
    for (int value = inputs_; value < values_; ++value) {
      if (!whole_[value]) EmitStep(value);
    }
    Program program = {std::exchange(code_, {}), {}};
    held_ = -1;
    for (int value = 0; value < values_; ++value) {
      if (whole_[value] && value >= inputs_) EmitStep(value);
      EmitOutputs(value);
    }
    program.body = std::move(code_);
    DropIdleStores(program.setup);
    DropIdleStores(program.body);
    return program;
  }

 private:
  const Step& StepOf(int value) const { return problem_.steps[value - inputs_]; }

  void Hold(int value) {
    if (std::exchange(held_, value) == value) return;
    code_.push_back({Kind::kLoad, value});
    is_read_[value] = true;
  }

  void EmitStep(int value) {
    auto [op, first, second, dtype, slope] = StepOf(value);
    if (second == held_ && OperandsOf(op) == Operands::kCommuting) std::swap(first, second);
    Hold(first);
    if (OperandsOf(op) != Operands::kOne) is_read_[second] = true;
    if (op != Op::kCopy) code_.push_back({Kind::kApply, second, op, dtype, slope});
    if (dtype != DType::kFloat32) code_.push_back({Kind::kRound, value, Op::kCopy, dtype});
    code_.push_back({Kind::kStore, value});
    held_ = value;
  }

  void EmitOutputs(int value) {
    int place = values_;
    for (const Output& sum : problem_.sums) {
      if (sum.value == value) {
        Hold(value);
        code_.push_back({Kind::kAccumulate, place});
      }
      ++place;
    }
    if (!problem_.stored || problem_.stored->value != value) return;
    Hold(value);
    code_.push_back({Kind::kStore, place, Op::kCopy, StepOf(value).dtype});
  }

  // Most values are read only by the next step, which finds them in the registers.
  void DropIdleStores(std::vector<Instruction>& code) const {
    const auto is_idle = [this](const Instruction& instruction) {
      return instruction.kind == Kind::kStore && instruction.place < values_ &&
             !is_read_[instruction.place];
    };
    code.erase(std::remove_if(code.begin(), code.end(), is_idle), code.end());
  }

  const Problem& problem_;
  int inputs_;
  int values_;
  std::vector<bool> whole_;    // Whether a value follows from an input that is not broadcast.
  std::vector<bool> is_read_;  // From its place.
  std::vector<Instruction> code_;
  int held_ = -1;  // The value that is in the registers.
};

}  // namespace

Program Compile(const Problem& problem) { return Compiler(problem).Compile(); }

}  // namespace tfops::pointwise
