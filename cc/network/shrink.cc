#include "cc/network/shrink.h"

#include <algorithm>
#include <list>
#include <utility>
#include <vector>

namespace tfops::network {
namespace {

using conv::Axis;

bool IsPerChannel(const Operand& operand) { return operand.shared_by == kMaxElements; }
bool IsPerChannel(const Map& map) { return IsPerChannel(map.factor) && IsPerChannel(map.term); }

class Shrinker {
 public:
  explicit Shrinker(Steps& steps)
      : steps_(steps), reads_(steps.CountReads()), readers_(steps.values.size()) {}

  // Backwards, since a convolution that has taken over a stride may hand it on.
  void Run() {
    for (auto step = steps_.steps.rbegin(); step != steps_.steps.rend(); ++step) {
      Step& current = done_.emplace_front(std::move(*step));
      if (current.Is<step::Convolve>() && !TakeOverStride(current)) PoolFirst(current);
      if (static_cast<size_t>(current.inputs[0]) < readers_.size())
        readers_[current.inputs[0]].push_back(&current);
    }
    steps_.steps.assign(done_.begin(), done_.end());
  }

 private:
  // The steps that have `value` as their first input, or none if anything else reads it.
  std::vector<Step*> OnlyReaders(int value) const {
    const std::vector<Step*>& readers = readers_[value];
    return static_cast<int>(readers.size()) == reads_[value] ? readers : std::vector<Step*>();
  }

  // A reshape may lie between the two, so that `reader` sees other images.
  static bool Follows(const pool::Problem& reader, const conv::Problem& writer) {
    return reader.batch == writer.batch &&
           writer.Each(&Axis::output) == conv::Point{1, reader.height.input, reader.width.input};
  }

  // As in ResNet, where only 1 x 1 convolutions of stride 2 read the last block of a stage.
  bool TakeOverStride(Step& step) {
    auto& convolve = std::get<step::Convolve>(step.work);
    const std::vector<Step*> readers = OnlyReaders(step.output);
    if (readers.empty() || !readers[0]->Is<step::Convolve>()) return false;
    const conv::Problem first = std::get<step::Convolve>(readers[0]->work).problem;
    const pool::Problem sampling = {first.dtype, first.batch, first.input_channels(), first.axes[1],
                                    first.axes[2]};
    const auto samples = [&](const Step* reader) {
      const auto* other = std::get_if<step::Convolve>(&reader->work);
      return other != nullptr && IsPerChannel(other->before) && other->problem.IsPointwise() &&
             other->problem.Each(&Axis::input) == convolve.problem.Each(&Axis::output) &&
             other->problem.Each(&Axis::output) == first.Each(&Axis::output) &&
             other->problem.Each(&Axis::stride) == first.Each(&Axis::stride);
    };
    Operand& term = convolve.after.term;
    if (first.output_pixels() == first.input_pixels() || !convolve.has_free_choice() ||
        !Follows(sampling, convolve.problem) ||
        !std::all_of(readers.begin(), readers.end(), samples) ||
        !IsPerChannel(convolve.after.factor) || (term.shared_by != 1 && !IsPerChannel(term))) {
      return false;
    }

    for (int i = 1; i < conv::kAxes; ++i) {
      Axis& axis = convolve.problem.axes[i];
      axis.output = first.axes[i].output;
      if (axis.output > 1) axis.stride *= first.axes[i].stride;
      for (Step* reader : readers)
        std::get<step::Convolve>(reader->work).problem.axes[i] = {axis.output, 1, axis.output};
    }
    const Shape shape = OutputShape(sampling);
    steps_.values[step.output].shape = shape;
    if (term.shared_by == 1) term.value = Prepend(pool::Forward{sampling, true}, term.value, shape);
    return true;
  }

  // As in DenseNet, where an average follows a 1 x 1 convolution. Both are linear.
  void PoolFirst(Step& step) {
    const std::vector<Step*> readers = OnlyReaders(step.output);
    if (readers.size() != 1 || !readers[0]->Is<pool::Forward>()) return;
    Step& last = *readers[0];
    auto convolve = std::get<step::Convolve>(step.work);
    auto pool = std::get<pool::Forward>(last.work);
    conv::Problem& problem = convolve.problem;
    auto& [dtype, batch, channels, height, width] = pool.problem;
    if (!pool.averages || height.is_padded() || width.is_padded() ||
        2 * height.output * width.output > height.input * width.input ||
        !Follows(pool.problem, problem) || !problem.IsPointwise() ||
        problem.input_pixels() != problem.output_pixels() ||
        problem.group_outputs < kLeastOutputs || !convolve.after.is_copy()) {
      return;
    }

    if (!convolve.before.is_copy()) {
      step.inputs[0] = Prepend(std::exchange(convolve.before, {}), step.inputs[0],
                               steps_.values[step.inputs[0]].shape);
    }
    channels = problem.input_channels();
    problem.axes = {Axis{}, {height.output, 1, height.output}, {width.output, 1, width.output}};
    steps_.values[step.output].shape = OutputShape(pool.problem);
    step.work = pool;
    last.work = convolve;
    std::swap(step.node, last.node);
  }

  // Adds a step before the current one, and returns its result.
  int Prepend(decltype(Step::work) work, int input, Shape result) {
    const int output = steps_.Add({std::move(result)});
    done_.push_front({std::move(work), {input}, output, done_.front().node});
    return output;
  }

  // With fewer, averaging the inputs costs about as much as it saves.
  static constexpr int64_t kLeastOutputs = 16;

  Steps& steps_;
  std::vector<int> reads_;
  std::vector<std::vector<Step*>> readers_;
  std::list<Step> done_;
};

}  // namespace

void ShrinkBeforeConvolving(Steps& steps) { Shrinker(steps).Run(); }

}  // namespace tfops::network
