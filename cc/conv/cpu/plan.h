// Plan, pack, run. A plan fixes the method, its blocking and its workspace for one pass of one
// problem. The method and the order of every sum follow from the problem and the instruction set
// alone, never from timing, threads or caches, so results repeat bit for bit.
#ifndef TFOPS_CC_CONV_CPU_PLAN_H_
#define TFOPS_CC_CONV_CPU_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "cc/base/executor.h"
#include "cc/base/status.h"
#include "cc/conv/algorithm.h"
#include "cc/conv/problem.h"
#include "cc/simd/caches.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

struct Machine {
  simd::Isa isa = simd::Isa::kGeneric;
  int threads = 1;
  simd::Caches caches = simd::MachineCaches();
};

// A plan holds no tensors and never changes, so any number of threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;

  Algorithm algorithm() const { return algorithm_; }
  void set_algorithm(Algorithm algorithm) { algorithm_ = algorithm; }

  // How many phases or zones it holds, which is what its own size follows.
  virtual int64_t phases() const { return 1; }

  // Rearranges a filter for this plan's kernels, into packed_bytes() that are aligned to a cache
  // line. A caller that keeps the result, and passes it as Operands::packed_filter, saves each run
  // that step and gets the same bits. The filter gradient has nothing to pack.
  virtual int64_t packed_bytes() const { return 0; }
  virtual void Pack(const void* /*filter*/, std::byte* /*packed*/, Executor& /*executor*/) const {}

  // Writes every element of the result, and allocates nothing but what waking threads takes.
  // `workspace` is aligned to a cache line and may hold anything.
  virtual int64_t workspace_bytes() const = 0;
  virtual void Run(const Operands& operands, std::byte* workspace, Executor& executor) const = 0;

 private:
  Algorithm algorithm_ = Algorithm::kNaive;
};

// What no plan exceeds: 8 MiB a thread, plus five times the filter's size in float32.
int64_t WorkspaceLimit(const Problem& problem, int threads);

// Fails only if `requested` names an algorithm that cannot serve the problem, and says why.
Result<std::unique_ptr<Plan>> MakePlan(const Problem& problem, Pass pass, Algorithm requested,
                                       const Machine& machine);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_PLAN_H_
