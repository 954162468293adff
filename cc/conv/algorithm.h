// The algorithms that a caller can ask for, on any device.
#ifndef TFOPS_CC_CONV_ALGORITHM_H_
#define TFOPS_CC_CONV_ALGORITHM_H_

#include <cstdint>
#include <string>

#include "cc/base/status.h"

namespace tfops::conv {

// kAuto takes the cheapest algorithm by a cost model, and kDirect the cheapest but Winograd.
enum class Algorithm : uint8_t { kAuto, kDirect, kNaive, kGemm, kWinograd, kDepthwise };

const char* Name(Algorithm algorithm);
Result<Algorithm> ParseAlgorithm(const std::string& name);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_ALGORITHM_H_
