#include "cc/network/fuse.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

namespace tfops::network {
namespace {

// A step takes in the one before it if nothing else reads that one's result. The merged step runs
// in the later place, where all that either of them needs has been computed.
class Fuser {
 public:
  explicit Fuser(Steps& steps)
      : steps_(steps), reads_(steps.CountReads()), producers_(steps.values.size()) {}

  void Run() {
    for (Step& step : steps_.steps) {
      while (TakeInProducer(step)) {
      }
      producers_[step.output] = &step;
    }
    const auto was_taken = [](const Step& step) { return step.output == kNoValue; };
    std::vector<Step>& all = steps_.steps;
    all.erase(std::remove_if(all.begin(), all.end(), was_taken), all.end());
  }

 private:
  bool TakeInProducer(Step& step) {
    if (auto* map = std::get_if<Map>(&step.work)) {
      return TakeInGate(step, *map) || TakeInShift(step, *map) || JoinProducer(step, *map) ||
             (Commute(step, *map) && JoinProducer(step, *map));
    }
    Step* producer = SoleProducer(step.inputs[0]);
    if (producer == nullptr) return false;
    if (step.Is<step::Reshape>()) {
      // Work on each channel can pass a reshape that keeps them, as the one round a 1-D
      // convolution.
      const bool keeps_channels =
          steps_.values[step.output].channels() == steps_.values[producer->output].channels();
      return keeps_channels && producer->Is<step::Convolve>() && Become(step, *producer);
    }
    if (auto* convolve = std::get_if<step::Convolve>(&step.work)) {
      // With few channels, staging copies whole rows, and a map would take them a pixel at a time.
      constexpr int64_t kLeastChannels = 16;
      if (!producer->Is<Map>() || !convolve->before.is_copy() ||
          convolve->problem.input_channels() < kLeastChannels)
        return false;
      convolve->before = std::get<Map>(producer->work);
      return ReadThrough(step, *producer);
    }
    return step.Is<pool::Forward>() && producer->Is<pool::Forward>() && TakeInPad(step, *producer);
  }

  Step* SoleProducer(int value) const {
    return static_cast<size_t>(value) < reads_.size() && reads_[value] == 1 ? producers_[value]
                                                                            : nullptr;
  }

  // `step` reads what `producer` read, in its place.
  static bool ReadThrough(Step& step, Step& producer) {
    step.inputs = producer.inputs;
    producer.output = kNoValue;
    return true;
  }

  static bool Become(Step& step, Step& producer) {
    step.work = producer.work;
    step.node = producer.node;
    return ReadThrough(step, producer);
  }

  // x + y is also y + x, and it may be y's producer that can take the addition on.
  static bool Commute(Step& step, Map& map) {
    Operand& other = map.term.exists() ? map.term : map.factor;
    if ((map.term.exists() && map.factor.exists()) || other.shared_by != 1) return false;
    std::swap(step.inputs[0], other.value);
    return true;
  }

  // x * sigmoid(x), and x * relu6(x + 3), become activations.
  bool TakeInGate(Step& step, Map& map) {
    if (map.factor.shared_by != 1 || map.term.exists() || map.activates()) return false;
    for (const auto& [x, gate] : {std::pair(step.inputs[0], map.factor.value),
                                  std::pair(map.factor.value, step.inputs[0])}) {
      Step* producer = SoleProducer(gate);
      if (producer == nullptr || !producer->Is<Map>()) continue;
      const auto [factor, term, curve] = std::get<Map>(producer->work);
      const bool is_swish = curve.activation == Activation::kSigmoid && !term.exists();
      const bool is_hard = curve.activation == Activation::kRelu6 && UniformOf(term) == 3.0f;
      if (factor.exists() || !(is_swish || is_hard)) continue;
      Map gated = {{}, {}, {is_swish ? Activation::kSwish : Activation::kHardSwish, 0, curve.gain}};
      const int source = producer->inputs[0];
      if (x != source) {  // Grappler may have moved the gate's gain to x.
        Step* scaler = SoleProducer(x);
        if (scaler == nullptr || !scaler->Is<Map>() || scaler->inputs[0] != source ||
            !Extend(gated, std::get<Map>(scaler->work)))
          continue;
        scaler->output = kNoValue;
      }
      map = gated;
      --reads_[source];
      return ReadThrough(step, *producer);
    }
    return false;
  }

  // Grappler reorders a sum of a residual, a convolution and its normalization's shift. This gives
  // (x + shift) + convolution its shift back.
  bool TakeInShift(Step& step, Map& map) {
    if (map.factor.exists() || map.term.shared_by != 1) return false;
    for (const auto& [a, b] : {std::pair(&step.inputs[0], &map.term.value),
                               std::pair(&map.term.value, &step.inputs[0])}) {
      Step* shifter = SoleProducer(*a);
      Step* other = SoleProducer(*b);
      if (shifter == nullptr || other == nullptr || !shifter->Is<Map>() ||
          !other->Is<step::Convolve>())
        continue;
      const Map& shift = std::get<Map>(shifter->work);
      if (shift.factor.exists() || shift.activates() || !IsConstant(shift.term) ||
          !Fold(std::get<step::Convolve>(other->work), shift))
        continue;
      *a = shifter->inputs[0];
      shifter->output = kNoValue;
      return true;
    }
    return false;
  }

  bool JoinProducer(Step& step, const Map& map) {
    Step* producer = SoleProducer(step.inputs[0]);
    if (producer == nullptr) return false;
    bool joins = map.is_copy() && !producer->Is<step::Reshape>();
    if (auto* first = std::get_if<Map>(&producer->work)) joins = Extend(*first, map);
    if (auto* convolve = std::get_if<step::Convolve>(&producer->work))
      joins = Fold(*convolve, map) || Extend(convolve->after, map);
    return joins && Become(step, *producer);
  }

  // Takes a constant factor into the filter, and a constant term into the bias. That rounds no more
  // than the sums already have.
  bool Fold(step::Convolve& convolve, const Map& map) {
    Map& after = convolve.after;
    if (after.factor.exists() || after.activates() ||
        (map.factor.exists() && !IsConstant(map.factor)))
      return false;
    // A residual that has been added lets only a shift pass.
    if (after.term.exists() && (map.factor.exists() || !IsConstant(map.term))) return false;
    if (const int factor = map.factor.value; factor != kNoValue) {
      convolve.scale = Combine(convolve.scale, factor, std::multiplies<>());
      if (convolve.bias != kNoValue)
        convolve.bias = Combine(convolve.bias, factor, std::multiplies<>());
    }
    if (IsConstant(map.term)) {
      convolve.bias = Combine(convolve.bias, map.term.value, std::plus<>());
    } else {
      after.term = map.term;
    }
    after.curve = map.curve;
    return true;
  }

  // Makes `first` do `second` too. It does not multiply a term out: x may be exact, and (x - mean)
  // * scale would then lose the digits that x and the mean share.
  bool Extend(Map& first, const Map& second) {
    if (second.is_copy()) return true;
    if (first.activates()) {
      const std::optional<float> gain = UniformOf(second.factor);
      if (!gain || second.term.exists() || second.activates()) return false;
      first.curve.gain *= *gain;
      return true;
    }
    const auto can_combine = [&](Operand a, Operand b) {
      return !a.exists() || !b.exists() || (IsConstant(a) && IsConstant(b));
    };
    if ((first.term.exists() && (second.factor.exists() || second.term.exists())) ||
        !can_combine(first.factor, second.factor))
      return false;
    if (first.factor.exists() && second.factor.exists()) {
      first.factor.value = Combine(first.factor.value, second.factor.value, std::multiplies<>());
    } else if (second.factor.exists()) {
      first.factor = second.factor;
    }
    if (second.term.exists()) first.term = second.term;
    first.curve = second.curve;
    return true;
  }

  static bool TakeInPad(Step& step, Step& producer) {
    auto& pool = std::get<pool::Forward>(step.work);
    const auto& pad = std::get<pool::Forward>(producer.work);
    const auto only_pads = [](const conv::Axis& axis) {
      return axis.filter == 1 && axis.stride == 1;
    };
    if (pool.pads_with_zeros || pool.problem.height.is_padded() || pool.problem.width.is_padded() ||
        !pad.averages || !only_pads(pad.problem.height) || !only_pads(pad.problem.width)) {
      return false;
    }
    for (const auto axis : {&pool::Problem::height, &pool::Problem::width}) {
      (pool.problem.*axis).input = (pad.problem.*axis).input;
      (pool.problem.*axis).pad_before = (pad.problem.*axis).pad_before;
    }
    pool.pads_with_zeros = true;
    return ReadThrough(step, producer);
  }

  bool IsConstant(Operand operand) const {
    return operand.exists() && steps_.values[operand.value].constant != nullptr;
  }

  // The number that a constant has in every channel.
  std::optional<float> UniformOf(Operand operand) const {
    if (!IsConstant(operand)) return std::nullopt;
    const Value& row = steps_.values[operand.value];
    const bool uniform = std::equal(row.constant + 1, row.constant + row.channels(), row.constant);
    return uniform ? std::optional(row.constant[0]) : std::nullopt;
  }

  // Of two constant vectors. Without a first, it is the second.
  template <typename Function>
  int Combine(int first, int second, Function function) {
    if (first == kNoValue) return second;
    const Value& a = steps_.values[first];
    std::vector<float> result(a.channels());
    std::transform(a.constant, a.constant + a.channels(), steps_.values[second].constant,
                   result.begin(), function);
    return steps_.AddConstant(std::move(result));
  }

  Steps& steps_;
  std::vector<int> reads_;
  std::vector<Step*> producers_;
};

}  // namespace

void Fuse(Steps& steps) { Fuser(steps).Run(); }

}  // namespace tfops::network
