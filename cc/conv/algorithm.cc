#include "cc/conv/algorithm.h"

#include <array>

namespace tfops::conv {
namespace {

constexpr std::array kNames = {"auto", "direct", "naive", "gemm", "winograd", "depthwise"};

}  // namespace

const char* Name(Algorithm algorithm) { return kNames[static_cast<size_t>(algorithm)]; }

Result<Algorithm> ParseAlgorithm(const std::string& name) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (name == kNames[i]) return static_cast<Algorithm>(i);
  }
  return Error("algorithm must be auto, direct, naive, gemm, winograd or depthwise, got '", name,
               "'");
}

}  // namespace tfops::conv
