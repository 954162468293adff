#include "cc/pool/forward.h"

#include "cc/pool/kernels.h"

namespace tfops::pool {
namespace {

constexpr int64_t kTaskElements = 4 * kKiB;

}  // namespace

Forward WithZerosAround(const Part& stored, Forward forward) {
  const auto shorten = [&](conv::Axis& axis, Range kept) {
    forward.pads_with_zeros |= kept.size() < axis.input;
    axis.pad_before += kept.begin;
    axis.input = kept.size();
  };
  shorten(forward.problem.height, stored.rows);
  shorten(forward.problem.width, stored.columns);
  return forward;
}

void Pool(const Forward& forward, const ForwardOperands& operands, simd::Isa isa,
          Executor& executor) {
  const Problem& problem = forward.problem;
  const int64_t rows = problem.batch * problem.height.output;
  const int64_t task_rows = CeilDiv(kTaskElements, problem.width.output * problem.channels);
  const Kernels& kernels = simd::KernelsFor<Kernels>(isa);
  executor.ParallelFor(CeilDiv(rows, task_rows), [&](int64_t task, int) {
    kernels.forward(forward, operands, PartOf(rows, task_rows, task));
  });
}

void AverageGradient(const Problem& problem, const void* output_gradient, const Part& wanted,
                     void* input_gradient, simd::Isa isa, Executor& executor) {
  const int64_t rows = wanted.images.size() * wanted.rows.size();
  const int64_t task_rows = CeilDiv(kTaskElements, wanted.columns.size() * wanted.channels.size());
  const Kernels& kernels = simd::KernelsFor<Kernels>(isa);
  executor.ParallelFor(CeilDiv(rows, task_rows), [&](int64_t task, int) {
    kernels.average_gradient(problem, output_gradient, wanted, input_gradient,
                             PartOf(rows, task_rows, task));
  });
}

}  // namespace tfops::pool
