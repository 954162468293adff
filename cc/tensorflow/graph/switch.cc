#include "cc/tensorflow/graph/switch.h"

#include <atomic>
#include <cstdlib>
#include <string_view>

namespace tfops::graph {
namespace {

using State = std::optional<conv::Algorithm>;

State FromEnvironment() {
  const char* value = std::getenv("TFOPS_ENABLE");
  return value != nullptr && std::string_view(value) == "1" ? State(conv::Algorithm::kAuto)
                                                            : State();
}

std::atomic<State> state = FromEnvironment();

}  // namespace

State Enabled() { return state; }

// For Python, through ctypes. Not a stable interface. Null stands for off.
#pragma GCC visibility push(default)
extern "C" {

const char* tfops_switch() {
  const State algorithm = state;
  return algorithm ? Name(*algorithm) : nullptr;
}

void tfops_set_switch(const char* algorithm) {
  const Result<conv::Algorithm> parsed =
      conv::ParseAlgorithm(algorithm != nullptr ? algorithm : "");
  state = parsed.ok() ? State(*parsed) : State();
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace tfops::graph
