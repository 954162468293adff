// A network for given shapes, ready to run: its steps fused, planned and placed, its filters
// packed.
#ifndef TFOPS_CC_NETWORK_PROGRAM_H_
#define TFOPS_CC_NETWORK_PROGRAM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "cc/base/function_ref.h"
#include "cc/base/host.h"
#include "cc/network/arena.h"
#include "cc/network/filter_store.h"

namespace tfops::network {

// What a profiler is told of a step.
struct StepInfo {
  enum class Kind : uint8_t { kConvolution, kPointwise, kMaxPool, kAveragePool, kTranspose };

  int node;
  Kind kind;
  conv::Algorithm algorithm;  // Of a convolution.
};

// Must call `run` once. Several threads may call it at once.
using Observer = FunctionRef<void(const StepInfo& step, FunctionRef<void()> run)>;

// It never changes, so any number of threads may run it at once. Bits do not depend on threads.
class Program {
 public:
  // `weight_bytes` is the size of the graph's weights.
  static Result<std::shared_ptr<const Program>> Make(Steps steps, int64_t weight_bytes,
                                                     FilterStore& filters, simd::Isa isa,
                                                     Executor& executor);

  // What packed filters may take: those of one program, and those of all of a network's together.
  static int64_t FilterBudget(int64_t weight_bytes);

  const std::vector<Shape>& output_shapes() const { return output_shapes_; }

  // Takes dense tensors, and a host with as many threads as Make had. Fails only if that has no
  // memory.
  Status Run(const std::vector<const float*>& inputs, const std::vector<float*>& outputs,
             Host& host, Observer observer) const;

 private:
  class Runner;

  struct Convolution {
    std::unique_ptr<conv::Plan> plan;
    conv::Use use;
    conv::Activation activation;  // Where the plan's own epilogue does all that comes after.
    FilterStore::Filter filter;
  };

  Program() = default;

  void CutBatch(int64_t weight_bytes);
  Status PlanConvolutions(conv::FilterUse filter_use, int threads);
  Status PackFilters(FilterStore& store, Executor& executor);
  void DropUnreadConstants();

  simd::Isa isa_ = simd::Isa::kGeneric;
  std::vector<Shape> output_shapes_;
  int64_t batch_ = 1;  // 1 if the steps do not keep images apart.
  int64_t group_ = 1;  // The steps are for this many images, and run once for each such group.
  int runners_ = 1;    // The groups that run at once. If several do, each has one thread.
  Steps steps_;
  Arena arena_;
  std::vector<Convolution> convolutions_;  // For each step.
  int64_t workspace_bytes_ = 0;            // The most that a plan needs.
};

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_PROGRAM_H_
