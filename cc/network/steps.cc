#include "cc/network/steps.h"

#include <utility>

namespace tfops::network {

std::optional<conv::Activation> Map::AsEpilogue() const {
  if (factor.exists() || term.exists() || curve.gain != 1) return std::nullopt;
  if (curve.activation == Activation::kRelu) return conv::Activation::kRelu;
  if (curve.activation == Activation::kRelu6) return conv::Activation::kRelu6;
  return activates() ? std::nullopt : std::optional(conv::Activation::kNone);
}

std::vector<int> Step::Reads() const {
  std::vector<int> reads = inputs;
  const auto add = [&](const Map& map) {
    for (const Operand& operand : {map.factor, map.term}) {
      if (operand.exists()) reads.push_back(operand.value);
    }
  };
  if (const auto* map = std::get_if<Map>(&work)) add(*map);
  if (const auto* convolve = std::get_if<step::Convolve>(&work)) {
    add(convolve->before);
    add(convolve->after);
  }
  return reads;
}

int Steps::Add(Value value) {
  values.push_back(std::move(value));
  return static_cast<int>(values.size()) - 1;
}

int Steps::AddConstant(std::vector<float> elements) {
  const auto kept = std::make_shared<const std::vector<float>>(std::move(elements));
  return Add({{static_cast<int64_t>(kept->size())}, kept->data(), kept});
}

std::vector<int> Steps::CountReads() const {
  std::vector<int> reads(values.size());
  for (const Step& step : steps) {
    for (const int value : step.Reads()) ++reads[value];
  }
  for (const int value : outputs) ++reads[value];
  return reads;
}

bool Steps::KeepsImagesApart() const {
  if (inputs == 0) return false;
  for (const Value& value : values) {
    if (value.constant == nullptr &&
        (value.shape.size() < 2 || value.shape[0] != values[0].shape[0]))
      return false;
  }
  for (const Step& step : steps) {
    const size_t rank = values[step.output].shape.size();
    const auto* mean = std::get_if<step::Mean>(&step.work);
    if (mean != nullptr && mean->kept_shape[0] != values[0].shape[0]) return false;
    const bool broadcasts = step.Is<step::Broadcast>();
    for (const int read : step.Reads()) {
      const Value& value = values[read];
      if (value.constant == nullptr) {
        if ((broadcasts || step.Is<Map>()) && value.shape.size() != rank) return false;
      } else if (broadcasts ? value.shape.size() == rank && value.shape[0] > 1
                            : read == step.inputs[0] || step.Is<step::Concat>()) {
        return false;
      }
    }
  }
  return true;
}

void Steps::SetBatch(int64_t batch) {
  for (Value& value : values) {
    if (value.constant == nullptr) value.shape[0] = batch;
  }
  for (Step& step : steps) {
    if (auto* convolve = std::get_if<step::Convolve>(&step.work)) convolve->problem.batch = batch;
    if (auto* pool = std::get_if<pool::Forward>(&step.work)) pool->problem.batch = batch;
    if (auto* mean = std::get_if<step::Mean>(&step.work)) mean->kept_shape[0] = batch;
    if (auto* transpose = std::get_if<layout::Problem>(&step.work)) transpose->batch = batch;
  }
}

}  // namespace tfops::network
