// Finds a place for each value. Values that are not alive at once share memory, a part of a
// concatenation is computed where the whole needs it, and a sum may overwrite its residual.
#ifndef TFOPS_CC_NETWORK_ARENA_H_
#define TFOPS_CC_NETWORK_ARENA_H_

#include <cstdint>
#include <vector>

#include "cc/network/steps.h"

namespace tfops::network {

struct Place {
  enum class Home : uint8_t { kNowhere, kConstant, kInput, kOutput, kArena };

  Home home = Home::kNowhere;
  int index = 0;       // Of the input or output.
  int64_t offset = 0;  // These two count floats.
  int64_t pitch = 0;   // From one pixel to the next.
};

struct Arena {
  std::vector<Place> places;  // For each value.
  int64_t bytes = 0;
};

// It may reorder the steps, and leaves only those that have work to do: no reshape, and copies in
// place of a concatenation.
Arena PlaceValues(Steps& steps);

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_ARENA_H_
