// Runs a Map: from one tensor to another, or between a tensor and a convolution.
#ifndef TFOPS_CC_NETWORK_MAPPER_H_
#define TFOPS_CC_NETWORK_MAPPER_H_

#include <cstdint>

#include "cc/base/executor.h"
#include "cc/conv/cpu/port.h"
#include "cc/network/map_kernel.h"
#include "cc/network/steps.h"

namespace tfops::network {

// A Map with the memory of a call. A row is a pixel. In a port, the staged patch stands for
// whichever of `x` and `result` is null.
struct MapCall {
  const Map& map;
  int64_t channels;
  Rows<const float> x;
  Rows<const float> factor;
  Rows<const float> term;
  Rows<float> result;
};

class Mapper final : public conv::Port {
 public:
  Mapper(const MapCall& call, simd::Isa isa)
      : call_(call), kernels_(simd::KernelsFor<MapKernels>(isa)) {}

  void Run(int64_t pixels, Executor& executor) const;

  void Move(const conv::Strided& part, float* staged, int64_t pitch) const override;
  void Anticipate(const conv::Strided& part, conv::Lookahead& lookahead) const override;

 private:
  // Some channels of evenly spaced pixels.
  struct Pixels {
    int64_t first;
    int64_t step;
    int64_t count;
    Range channels;
  };

  // The few channels of a picture would leave most of a vector idle, so its pixels are merged into
  // longer rows, along which the constants repeat.
  static constexpr int64_t kNarrowChannels = 16;
  static constexpr int64_t kMergedPixels = 64;
  bool HasNarrowRows() const;
  void RunMerged(int64_t pixels, Executor& executor) const;

  void RunRows(Range pixels, Executor& executor) const;
  template <typename Visit>
  void ForEachPixels(const conv::Strided& part, int64_t pitch, Visit visit) const;
  void Apply(Pixels pixels, Rows<float> staged) const;

  MapCall call_;
  const MapKernels& kernels_;
};

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_MAPPER_H_
