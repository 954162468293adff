#include "cc/network/arena.h"

#include <algorithm>
#include <map>
#include <utility>

namespace tfops::network {
namespace {

using Home = Place::Home;

// A value lies in the memory of its root, which lies in no other's.
struct Nest {
  int root;
  int64_t offset;
  int64_t pitch;
};

// A step that shrinks its input, as a pooled side branch does, runs as soon as it can. The graph's
// order may leave all such steps to the end, and all their inputs alive until then.
void ShrinkEarly(Steps& steps) {
  constexpr int64_t kLeastShrinkage = 8;
  const auto size = [&](int value) { return Elements(steps.values[value].shape); };
  std::vector<int> turns(steps.values.size());  // When each value is computed.
  int next = 0;
  for (const Step& step : steps.steps) {
    int& turn = turns[step.output];
    for (const int value : step.Reads()) turn = std::max(turn, turns[value]);
    if (size(step.inputs[0]) / kLeastShrinkage < size(step.output)) turn = ++next;
  }
  std::stable_sort(steps.steps.begin(), steps.steps.end(),
                   [&](const Step& a, const Step& b) { return turns[a.output] < turns[b.output]; });
}

// The values that must have a dense place of their own.
std::vector<bool> FindStandalone(const Steps& steps) {
  std::vector<bool> standalone(steps.values.size());
  for (size_t i = 0; i < standalone.size(); ++i) {
    standalone[i] = static_cast<int>(i) < steps.inputs || steps.values[i].constant != nullptr;
  }
  for (const int output : steps.outputs) standalone[output] = true;
  for (const Step& step : steps.steps) {
    if (step.Is<step::Convolve>() || step.Is<Map>() || step.Is<pool::Forward>() ||
        step.Is<step::Concat>())
      continue;
    for (const int input : step.inputs) standalone[input] = true;
    standalone[step.output] = true;
  }
  return standalone;
}

std::vector<Nest> NestValues(Steps& steps) {
  std::vector<Nest> nests;
  const auto add = [&](const Value& value) {
    nests.push_back({static_cast<int>(nests.size()), 0, value.channels()});
  };
  std::for_each(steps.values.begin(), steps.values.end(), add);
  std::vector<bool> taken = FindStandalone(steps);

  // Backwards, since a concatenation may itself be a part of a later one.
  std::vector<Step> kept;
  for (auto step = steps.steps.rbegin(); step != steps.steps.rend(); ++step) {
    if (!step->Is<step::Concat>()) {
      kept.push_back(std::move(*step));
      continue;
    }
    Nest next = nests[step->output];
    for (int part : step->inputs) {
      if (taken[part]) {
        const int copy = steps.Add({steps.values[part].shape});
        kept.push_back({Map{}, {std::exchange(part, copy)}, copy, step->node});
        nests.emplace_back();
      } else {
        taken[part] = true;
      }
      nests[part] = next;
      next.offset += steps.values[part].channels();
    }
  }

  steps.steps.clear();
  for (auto step = kept.rbegin(); step != kept.rend(); ++step) {
    if (step->Is<step::Reshape>()) {
      nests[step->output].root = nests[step->inputs[0]].root;
    } else {
      steps.steps.push_back(std::move(*step));
    }
  }
  return nests;
}

// The residual that a step could overwrite with its result, or else kNoValue.
int ResidualOf(const Step& step) {
  const auto* convolve = std::get_if<step::Convolve>(&step.work);
  if (convolve == nullptr || convolve->after.term.shared_by != 1) return kNoValue;
  // That takes the plain GEMM, which with fewer outputs may not be the fastest.
  constexpr int64_t kLeastOutputs = 16;
  const Map rest = {convolve->after.factor, {}, convolve->after.curve};
  const bool can_add = convolve->has_free_choice() && convolve->problem.IsPointwise() &&
                       convolve->problem.group_outputs >= kLeastOutputs && rest.AsEpilogue();
  return can_add ? convolve->after.term.value : kNoValue;
}

// The arena is a row of shelves, each holding one value at a time. The first half of the threads
// take the first half of a value's pixels, so with every value centred, each half of a shelf stays
// with the same cores. That pays where two cores, or two groups of them, share no cache.
class Shelves {
 public:
  // The smallest free shelf that fits, or else the largest, which grows.
  int Take(int64_t floats) {
    // Small values that live long would otherwise block one large shelf after the other.
    constexpr int64_t kMostSpare = 4;
    auto free = free_.lower_bound(floats);
    if (free == free_.end() && !free_.empty()) --free;
    int shelf = static_cast<int>(sizes_.size());
    if (free == free_.end() || free->first / kMostSpare > floats) {
      sizes_.push_back(0);
    } else {
      shelf = free->second;
      free_.erase(free);
    }
    sizes_[shelf] = std::max(sizes_[shelf], floats);
    return shelf;
  }
  void Give(int shelf) { free_.emplace(sizes_[shelf], shelf); }

  // These two are for when all values have been placed.
  int64_t Offset(int shelf, int64_t floats) const {
    return Begin(shelf) + (sizes_[shelf] - floats) / 2 / kLineFloats * kLineFloats;
  }
  int64_t end() const { return Begin(static_cast<int>(sizes_.size())); }

 private:
  // With a line between them, tensors that a kernel walks side by side use different cache sets.
  int64_t Begin(int shelf) const {
    int64_t begin = 0;
    for (int i = 0; i < shelf; ++i) begin += RoundUp(sizes_[i], kLineFloats) + kLineFloats;
    return begin;
  }

  std::vector<int64_t> sizes_;
  std::multimap<int64_t, int> free_;  // By size.
};

}  // namespace

Arena PlaceValues(Steps& steps) {
  ShrinkEarly(steps);
  const std::vector<Nest> nests = NestValues(steps);
  std::vector<Place> places(nests.size());
  for (size_t i = 0; i < places.size(); ++i) {
    if (steps.values[i].constant != nullptr) places[i].home = Home::kConstant;
  }
  for (int i = 0; i < steps.inputs; ++i) places[i] = {Home::kInput, i};
  for (size_t i = 0; i < steps.outputs.size(); ++i)
    places[steps.outputs[i]] = {Home::kOutput, static_cast<int>(i)};

  const auto roots_of = [&](const Step& step) {
    std::vector<int> roots = step.Reads();
    roots.push_back(step.output);
    for (int& value : roots) value = nests[value].root;
    return roots;
  };
  std::vector<const Step*> last_use(places.size());
  for (const Step& step : steps.steps) {
    for (const int root : roots_of(step)) last_use[root] = &step;
  }
  Shelves shelves;
  std::vector<int> shelf_of(places.size());
  // A result takes the place of a residual that nothing else will read.
  const auto takes_over = [&](const Step& step, int residual) {
    if (residual == kNoValue || nests[residual].root != residual) return false;
    const std::vector<int> roots = roots_of(step);
    return nests[step.output].root == step.output && places[residual].home == Home::kArena &&
           last_use[residual] == &step && std::count(roots.begin(), roots.end(), residual) == 1;
  };
  for (Step& step : steps.steps) {
    if (const int root = nests[step.output].root; places[root].home == Home::kNowhere) {
      places[root].home = Home::kArena;
      if (const int residual = ResidualOf(step); takes_over(step, residual)) {
        shelf_of[root] = shelf_of[residual];
        auto& convolve = std::get<step::Convolve>(step.work);
        convolve.after.term = {};
        convolve.accumulates = true;
      } else {
        shelf_of[root] = shelves.Take(Elements(steps.values[root].shape));
      }
    }
    for (const int root : roots_of(step)) {
      if (last_use[root] != &step || places[root].home != Home::kArena) continue;
      shelves.Give(shelf_of[root]);
      last_use[root] = nullptr;  // The step may read it twice.
    }
  }
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i].home == Home::kArena)
      places[i].offset = shelves.Offset(shelf_of[i], Elements(steps.values[i].shape));
  }

  Arena arena = {{}, shelves.end() * kSizeOf<float>};
  for (const auto& [root, offset, pitch] : nests) {
    arena.places.push_back(
        {places[root].home, places[root].index, places[root].offset + offset, pitch});
  }
  return arena;
}

}  // namespace tfops::network
