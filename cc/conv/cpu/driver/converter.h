// Moves matrices between a tensor, in any dtype and with any strides, and rows of T, the type of
// arithmetic. Half types and channels-first data go no further than this: algorithms see only T.
#ifndef TFOPS_CC_CONV_CPU_DRIVER_CONVERTER_H_
#define TFOPS_CC_CONV_CPU_DRIVER_CONVERTER_H_

#include <cstdint>

#include "cc/base/dtype.h"
#include "cc/conv/cpu/driver/lookahead.h"
#include "cc/layout/transpose.h"
#include "cc/simd/convert_kernel.h"

namespace tfops::conv {

// Element (row, column) is at offset + row * row_stride + column * column_stride.
struct Strided {
  int64_t offset;
  int64_t rows;
  int64_t row_stride;
  int64_t columns;
  int64_t column_stride;
};

template <typename T>
class Converter {
 public:
  Converter(DType storage, simd::Isa isa);

  void Load(const void* tensor, const Strided& matrix, T* to, int64_t pitch) const;
  void Store(const T* from, int64_t pitch, void* tensor, const Strided& matrix) const;

  // Queues the matrix's memory.
  void Anticipate(const void* tensor, const Strided& matrix, Lookahead& lookahead) const;
  // Prefetches it at once, for a caller with no product to spread that over. Rows are contiguous.
  void Prefetch(const void* tensor, const Strided& matrix) const;

 private:
  // The same without a change of type, for a matrix whose rows are not contiguous.
  void Gather(const void* tensor, const Strided& matrix, void* to, int64_t pitch) const;
  void Scatter(const void* from, int64_t pitch, void* tensor, const Strided& matrix) const;

  int64_t bytes_;  // Of a stored element.
  simd::ConvertFunction widen_;
  simd::ConvertFunction narrow_;
  layout::TransposeFunction transpose_;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_CONVERTER_H_
