#include "cc/cuda/element.cuh"
#include "cc/cuda/launch.cuh"
#include "cc/cuda/sum_parts.h"

namespace tfops::cuda {
namespace {

// A block takes `width` elements, and shares the parts of each among its other threads.
template <typename T>
struct SumColumns : Kernel {
  using Sum = Accumulator<T>;
  struct Shared {
    Sum sums[kThreads];
  };

  __device__ void operator()(Shared& shared) const {
    const int64_t column = int64_t{Block()} * width + Thread() % width;
    const int sharers = kThreads / width;
    Sum sum = 0;
    if (column < size) {
#pragma unroll 4
      for (int64_t part = Thread() / width; part < count; part += sharers) {
        sum += parts[part * size + column];
      }
    }
    shared.sums[Thread()] = sum;
    __syncthreads();
    if (Thread() >= width || column >= size) return;
    for (int other = Thread() + width; other < kThreads; other += width) sum += shared.sums[other];
    result[column] = static_cast<T>(sum);
  }

  const Sum* parts;
  T* result;
  int64_t count, size;
  int width;
};

}  // namespace

Status SumParts(DType dtype, const void* parts, int64_t count, int64_t size, void* result,
                Context& context) {
  // Eight parts to a thread, down to rows of eight floats: one sector of memory.
  int width = Kernel::kThreads;
  while (width > 8 && count * width > 8 * Kernel::kThreads) width /= 2;
  return VisitElement(dtype, [&](auto zero) {
    using T = decltype(zero);
    const SumColumns<T> kernel = {
        {}, static_cast<const Accumulator<T>*>(parts), static_cast<T*>(result), count, size, width};
    return Launch(context, kernel, CeilDiv(size, width));
  });
}

}  // namespace tfops::cuda
