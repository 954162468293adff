// Plan, pack, run. A plan fixes the method, its blocking and its workspace for one pass of one
// problem. The method and the order of every sum follow from the problem, the instruction set and
// the filter's use, never from timing, threads or caches, so results repeat bit for bit.
#ifndef TFOPS_CC_CONV_CPU_PLAN_H_
#define TFOPS_CC_CONV_CPU_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "cc/base/executor.h"
#include "cc/base/status.h"
#include "cc/conv/algorithm.h"
#include "cc/conv/problem.h"
#include "cc/simd/caches.h"
#include "cc/simd/isa.h"

namespace tfops::conv {

enum class FilterUse : uint8_t {
  kOnce,
  kKept,       // Packed once for many runs, and then fetched from memory in each.
  kKeptSmall,  // The same, and packing may not make it more than four times as large.
};

// How the caller will run a plan. The defaults describe a lone call.
struct Use {
  FilterUse filter = FilterUse::kOnce;
  // Operands::first, or Operands::result, points to a Port. For the forward pass in float32,
  // channels last. No naive plan takes one.
  bool input_port = false;
  bool result_port = false;
  bool threads_are_awake = false;
  // The sums are added to what the result holds, before the epilogue. For the forward pass and the
  // input gradient in float32, channels last, without a port for the result. Only the method "gemm"
  // does it.
  bool accumulates = false;
};

struct Machine {
  simd::Isa isa = simd::Isa::kGeneric;
  int threads = 1;
  simd::Caches caches = simd::MachineCaches();
  Use use = {};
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

  // Two plans for one kept filter, pass and instruction set can share it packed if these are equal.
  virtual std::vector<int64_t> packing() const { return {}; }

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
