// Where a convolution's result is only ever subsampled or averaged, this shrinks the image first,
// so that the convolution has a fraction of the pixels to compute.
#ifndef TFOPS_CC_NETWORK_SHRINK_H_
#define TFOPS_CC_NETWORK_SHRINK_H_

#include "cc/network/steps.h"

namespace tfops::network {

// Takes steps that have been fused.
void ShrinkBeforeConvolving(Steps& steps);

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_SHRINK_H_
