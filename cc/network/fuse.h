// Merges steps, so that a convolution with all the elementwise work round it is one trip through
// memory.
#ifndef TFOPS_CC_NETWORK_FUSE_H_
#define TFOPS_CC_NETWORK_FUSE_H_

#include "cc/network/steps.h"

namespace tfops::network {

void Fuse(Steps& steps);

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_FUSE_H_
