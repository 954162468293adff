// The part of Program that runs it.
#include <algorithm>

#include "cc/base/team.h"
#include "cc/layout/convert.h"
#include "cc/network/mapper.h"
#include "cc/network/program.h"
#include "cc/pointwise/evaluate.h"

namespace tfops::network {

// Runs the steps for one group of images.
class Program::Runner {
 public:
  struct Memory {
    const std::vector<const float*>& inputs;
    const std::vector<float*>& outputs;
    int64_t first_image;
    std::byte* arena;  // The plans' workspace follows it.
  };

  Runner(const Program& program, const Memory& memory, Team& team)
      : program_(program), values_(program.steps_.values), memory_(memory), team_(team) {}

  Status Run(Observer observer) {
    for (size_t i = 0; i < program_.convolutions_.size() && status_.ok(); ++i) {
      step_ = &program_.steps_.steps[i];
      convolution_ = &program_.convolutions_[i];
      observer(Describe(),
               [this] { std::visit([this](const auto& work) { Do(work); }, step_->work); });
    }
    return status_;
  }

 private:
  StepInfo Describe() const {
    using Kind = StepInfo::Kind;
    if (convolution_->plan != nullptr)
      return {step_->node, Kind::kConvolution, convolution_->plan->algorithm()};
    if (const auto* pool = std::get_if<pool::Forward>(&step_->work)) {
      return {step_->node, pool->averages ? Kind::kAveragePool : Kind::kMaxPool, {}};
    }
    return {step_->node, step_->Is<layout::Problem>() ? Kind::kTranspose : Kind::kPointwise, {}};
  }

  void Do(const step::Convolve& convolve) {
    const Mapper before = MapperOf(convolve.before, step_->inputs[0], Input(0), {});
    Mapper after = MapperOf(convolve.after, step_->output, {}, Output());
    conv::Operands operands = {Input(0).data,
                               nullptr,
                               Output().data,
                               {Read(convolve.bias).data, convolution_->activation},
                               convolution_->filter.get()};
    if (convolution_->use.input_port) operands.first = static_cast<const conv::Port*>(&before);
    if (convolution_->use.result_port) operands.result = static_cast<conv::Port*>(&after);
    convolution_->plan->Run(operands, memory_.arena + program_.arena_.bytes, team_);
  }

  void Do(const Map& map) {
    MapperOf(map, step_->output, Input(0), Output()).Run(values_[step_->output].pixels(), team_);
  }

  void Do(const pool::Forward& forward) {
    Pool(forward, {Input(0).data, Input(0).pitch, Output().data, Output().pitch}, program_.isa_,
         team_);
  }

  void Do(const step::Broadcast& broadcast) {
    pointwise::Problem problem = Pointwise(values_[step_->output].shape);
    problem.steps = {{broadcast.op, 0, 1}};
    problem.stored = {2, Output().data};
    status_ = Evaluate(problem, program_.isa_, team_);
  }

  void Do(const step::Mean& mean) {
    pointwise::Problem problem = Pointwise(values_[step_->inputs[0]].shape);
    problem.sums = {{0, Output().data}};
    problem.sum_shape = mean.kept_shape;
    problem.means = true;
    status_ = Evaluate(problem, program_.isa_, team_);
  }

  void Do(const layout::Problem& problem) {
    Convert(problem, Input(0).data, Output().data, program_.isa_, team_);
  }

  // PlaceValues has left none of these.
  void Do(step::Concat) {}
  void Do(step::Reshape) {}

  pointwise::Problem Pointwise(const Shape& shape) const {
    pointwise::Problem problem;
    problem.shape = shape;
    for (const int input : step_->inputs)
      problem.inputs.push_back({Read(input).data, values_[input].shape});
    return problem;
  }

  Mapper MapperOf(const Map& map, int value, Rows<const float> x, Rows<float> result) const {
    return {
        {map, values_[value].channels(), x, Read(map.factor.value), Read(map.term.value), result},
        program_.isa_};
  }

  Rows<const float> Input(int index) const { return Read(step_->inputs[index]); }
  Rows<float> Output() const { return Write(step_->output); }

  Rows<const float> Read(int value) const {
    if (value == kNoValue) return {};
    const auto& [home, index, offset, pitch] = program_.arena_.places[value];
    if (home == Place::Home::kConstant) return {values_[value].constant, pitch};
    if (home == Place::Home::kInput) return {memory_.inputs[index] + Skipped(value), pitch};
    return {Write(value).data, pitch};
  }

  Rows<float> Write(int value) const {
    const auto& [home, index, offset, pitch] = program_.arena_.places[value];
    if (home == Place::Home::kOutput)
      return {memory_.outputs[index] + Skipped(value) + offset, pitch};
    return {reinterpret_cast<float*>(memory_.arena) + offset, pitch};
  }

  // The floats of the caller's tensor that belong to earlier groups.
  int64_t Skipped(int value) const {
    return values_[value].pixels() / program_.group_ * program_.arena_.places[value].pitch *
           memory_.first_image;
  }

  const Program& program_;
  const std::vector<Value>& values_;
  Memory memory_;
  Team& team_;
  const Step* step_ = nullptr;
  const Convolution* convolution_ = nullptr;
  Status status_;
};

Status Program::Run(const std::vector<const float*>& inputs, const std::vector<float*>& outputs,
                    Host& host, Observer observer) const {
  const int64_t runner_bytes = arena_.bytes + workspace_bytes_;
  const Result<std::byte*> workspace = host.Workspace(runners_ * runner_bytes);
  TFOPS_RETURN_IF_ERROR(workspace.status());
  const auto run = [&](int64_t group, int runner, Team& team) {
    const int64_t first_image = std::min(group * group_, batch_ - group_);
    return Runner(*this, {inputs, outputs, first_image, *workspace + runner * runner_bytes}, team)
        .Run(observer);
  };

  const int64_t groups = CeilDiv(batch_, group_);
  if (runners_ == 1) {
    Team team(host);
    for (int64_t group = 0; group < groups; ++group) TFOPS_RETURN_IF_ERROR(run(group, 0, team));
    return {};
  }
  std::vector<Status> statuses(runners_);
  host.ParallelFor(groups, [&](int64_t group, int runner) {
    Team alone;
    if (statuses[runner].ok()) statuses[runner] = run(group, runner, alone);
  });
  for (const Status& status : statuses) TFOPS_RETURN_IF_ERROR(status);
  return {};
}

}  // namespace tfops::network
