#include "cc/pool/forward.h"

#include "cc/pool/kernels.h"

namespace tfops::pool {

void Pool(const Forward& forward, const ForwardOperands& operands, simd::Isa isa,
          Executor& executor) {
  constexpr int64_t kTaskElements = 4 * kKiB;
  const Problem& problem = forward.problem;
  const int64_t rows = problem.batch * problem.height.output;
  const int64_t task_rows = CeilDiv(kTaskElements, problem.width.output * problem.channels);
  const Kernels& kernels = simd::KernelsFor<Kernels>(isa);
  executor.ParallelFor(CeilDiv(rows, task_rows), [&](int64_t task, int) {
    kernels.forward(forward, operands, PartOf(rows, task_rows, task));
  });
}

}  // namespace tfops::pool
