#include "cc/conv/cpu/driver/converter.h"

#include <algorithm>
#include <cstddef>

#include "cc/base/integer.h"
#include "cc/simd/memory.h"

namespace tfops::conv {
namespace {

// Half types that also need transposing pass through a buffer of this shape: 8 KiB, in L1.
constexpr int64_t kBufferSide = 64;

template <typename Visit>
void ForEachBlock(const Strided& matrix, int64_t pitch, Visit visit) {
  for (int64_t column = 0; column < matrix.columns; column += kBufferSide) {
    for (int64_t row = 0; row < matrix.rows; row += kBufferSide) {
      Strided block = matrix;
      block.offset += row * matrix.row_stride + column * matrix.column_stride;
      block.rows = std::min(kBufferSide, matrix.rows - row);
      block.columns = std::min(kBufferSide, matrix.columns - column);
      visit(block, row * pitch + column);
    }
  }
}

// Walks down a matrix whose columns are contiguous, in runs too short to wake the hardware's
// prefetcher. It fetches each next stretch of rows, and at the end the columns that follow.
template <typename Visit>
void ForEachStretch(const std::byte* first, const Strided& matrix, int64_t bytes, Visit visit) {
  constexpr int64_t kRows = 64;
  // Fetching a lone line of each column would take longer than the visit does.
  if (matrix.rows * bytes <= kCacheLineBytes) return visit(Range{0, matrix.rows});
  const int64_t pitch = matrix.column_stride * bytes;
  for (Range rows; rows.end < matrix.rows;) {
    const bool last = matrix.rows - rows.end < 2 * kRows;
    rows = {rows.end, last ? matrix.rows : rows.end + kRows};
    const std::byte* next = first + (last ? matrix.columns * pitch : rows.end * bytes);
    for (int64_t line = 0; line < rows.size() * bytes; line += kCacheLineBytes) {
      simd::PrefetchColumn(next + line, pitch, matrix.columns);
    }
    visit(rows);
  }
}

template <typename Element>
void CopyElements(const void* from, Strided source, void* to, Strided target) {
  for (int64_t column = 0; column < source.columns; ++column) {
    const auto* in =
        static_cast<const Element*>(from) + source.offset + column * source.column_stride;
    auto* out = static_cast<Element*>(to) + target.offset + column * target.column_stride;
#pragma GCC unroll 4
    for (int64_t row = 0; row < source.rows; ++row) {
      out[row * target.row_stride] = in[row * source.row_stride];
    }
  }
}

bool HasContiguousRows(const Strided& matrix) { return matrix.column_stride == 1; }

}  // namespace

template <typename T>
Converter<T>::Converter(DType storage, simd::Isa isa)
    : bytes_(SizeOf(storage)),
      widen_(simd::KernelsFor<simd::ConvertKernels>(isa).widen[static_cast<int>(storage)]),
      narrow_(simd::KernelsFor<simd::ConvertKernels>(isa).narrow[static_cast<int>(storage)]),
      transpose_(layout::TransposeFor(isa, bytes_)) {}

template <typename T>
void Converter<T>::Load(const void* tensor, const Strided& matrix, T* to, int64_t pitch) const {
  if (HasContiguousRows(matrix)) {
    const std::byte* from = static_cast<const std::byte*>(tensor) + matrix.offset * bytes_;
    return widen_(from, matrix.row_stride, to, pitch, matrix.rows, matrix.columns);
  }
  if (bytes_ == kSizeOf<T>) return Gather(tensor, matrix, to, pitch);
  ForEachBlock(matrix, pitch, [&](const Strided& block, int64_t offset) {
    alignas(kCacheLineBytes) uint16_t buffer[kBufferSide * kBufferSide];
    Gather(tensor, block, buffer, block.columns);
    widen_(buffer, block.columns, to + offset, pitch, block.rows, block.columns);
  });
}

template <typename T>
void Converter<T>::Store(const T* from, int64_t pitch, void* tensor, const Strided& matrix) const {
  if (HasContiguousRows(matrix)) {
    std::byte* to = static_cast<std::byte*>(tensor) + matrix.offset * bytes_;
    return narrow_(from, pitch, to, matrix.row_stride, matrix.rows, matrix.columns);
  }
  if (bytes_ == kSizeOf<T>) return Scatter(from, pitch, tensor, matrix);
  ForEachBlock(matrix, pitch, [&](const Strided& block, int64_t offset) {
    alignas(kCacheLineBytes) uint16_t buffer[kBufferSide * kBufferSide];
    narrow_(from + offset, pitch, buffer, block.columns, block.rows, block.columns);
    Scatter(buffer, block.columns, tensor, block);
  });
}

template <typename T>
void Converter<T>::Anticipate(const void* tensor, const Strided& matrix,
                              Lookahead& lookahead) const {
  const std::byte* first = static_cast<const std::byte*>(tensor) + matrix.offset * bytes_;
  if (HasContiguousRows(matrix)) {
    return lookahead.Add(first, matrix.rows, matrix.row_stride * bytes_, matrix.columns * bytes_);
  }
  // Runs with gaps of whole lines in them would fetch more than they save.
  if (matrix.row_stride * bytes_ > kCacheLineBytes) return;
  lookahead.Add(first, matrix.columns, matrix.column_stride * bytes_,
                ((matrix.rows - 1) * matrix.row_stride + 1) * bytes_);
}

template <typename T>
void Converter<T>::Prefetch(const void* tensor, const Strided& matrix) const {
  const std::byte* first = static_cast<const std::byte*>(tensor) + matrix.offset * bytes_;
  const int64_t lines = CeilDiv(matrix.columns * bytes_, kCacheLineBytes);
  for (int64_t row = 0; row < matrix.rows; ++row) {
    simd::PrefetchColumn(first + row * matrix.row_stride * bytes_, kCacheLineBytes, lines);
  }
}

template <typename T>
void Converter<T>::Gather(const void* tensor, const Strided& matrix, void* to,
                          int64_t pitch) const {
  if (matrix.row_stride == 1) {
    const std::byte* from = static_cast<const std::byte*>(tensor) + matrix.offset * bytes_;
    return ForEachStretch(from, matrix, bytes_, [&](Range rows) {
      transpose_(from + rows.begin * bytes_, matrix.column_stride,
                 static_cast<std::byte*>(to) + rows.begin * pitch * bytes_, pitch, matrix.columns,
                 rows.size());
    });
  }
  const auto copy = bytes_ == 2 ? CopyElements<uint16_t> : CopyElements<T>;
  copy(tensor, matrix, to, {0, matrix.rows, pitch, matrix.columns, 1});
}

template <typename T>
void Converter<T>::Scatter(const void* from, int64_t pitch, void* tensor,
                           const Strided& matrix) const {
  if (matrix.row_stride == 1) {
    std::byte* to = static_cast<std::byte*>(tensor) + matrix.offset * bytes_;
    return ForEachStretch(to, matrix, bytes_, [&](Range rows) {
      transpose_(static_cast<const std::byte*>(from) + rows.begin * pitch * bytes_, pitch,
                 to + rows.begin * bytes_, matrix.column_stride, rows.size(), matrix.columns);
    });
  }
  const auto copy = bytes_ == 2 ? CopyElements<uint16_t> : CopyElements<T>;
  copy(from, {0, matrix.rows, pitch, matrix.columns, 1}, tensor, matrix);
}

template class Converter<float>;
template class Converter<double>;

}  // namespace tfops::conv
