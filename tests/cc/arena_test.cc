#include "cc/network/arena.h"

#include <gtest/gtest.h>

#include <utility>
#include <vector>

namespace tfops::network {
namespace {

// As in a network that keeps every block's pooled features for its head.
TEST(Arena, DoesNotGrowWithSmallValuesThatLiveLong) {
  const Shape image = {1, 64, 64, 16};
  Steps steps;
  steps.inputs = 1;
  const auto add = [&](const Shape& shape, decltype(Step::work) work, std::vector<int> inputs) {
    const int output = steps.Add({shape});
    steps.steps.push_back({std::move(work), std::move(inputs), output, 0});
    return output;
  };
  int x = steps.Add({image});
  std::vector<int> blocks(32);
  for (int& block : blocks) block = x = add(image, Map{}, {add(image, Map{}, {x})});
  std::vector<int> means = blocks;
  for (int& value : means) value = add({1, 16}, step::Mean{{1, 1, 1, 16}}, {value});
  steps.outputs = {add({1, 512}, step::Concat{}, means)};

  EXPECT_LT(PlaceValues(steps).bytes, 3 * Elements(image) * kSizeOf<float>);
}

}  // namespace
}  // namespace tfops::network
