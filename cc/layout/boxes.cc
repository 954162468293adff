#include "cc/layout/boxes.h"

#include <algorithm>

#include "cc/base/integer.h"

namespace tfops::layout {
namespace {

// Calls visit(rows) on threads.
template <typename Visit>
void ShareRows(int64_t rows, int64_t row_bytes, Executor& executor, Visit visit) {
  constexpr int64_t kTaskBytes = 128 * kKiB;  // Less does not pay for waking a thread.
  const int64_t task_rows = EvenPart(rows, CeilDiv(kTaskBytes, row_bytes));
  executor.ParallelFor(CeilDiv(rows, task_rows),
                       [&](int64_t task, int) { visit(PartOf(rows, task_rows, task)); });
}

}  // namespace

size_t Crop::RowAxis() const {
  size_t axis = input.size() - 1;
  while (axis > 0 && input[axis] == output[axis] && origin[axis] == 0) --axis;
  return axis;
}

void Copy(const Crop& crop, const void* input, void* output, Executor& executor) {
  const size_t axis = crop.RowAxis();
  const int64_t unit = ElementsIn(crop.input, axis + 1, crop.input.size()) * crop.element_bytes;
  const int64_t row_bytes = crop.output[axis] * unit;
  const Range kept = Overlap(crop.origin[axis], crop.output[axis], crop.input[axis]);
  // The input's row for one of the output's, or -1.
  const auto source_of = [&](int64_t row) {
    int64_t source = 0;
    int64_t stride = 1;
    for (size_t i = axis; i-- > 0; stride *= crop.input[i]) {
      const int64_t position = TakeDigit(row, crop.output[i]) + crop.origin[i];
      if (position < 0 || position >= crop.input[i]) return int64_t{-1};
      source += position * stride;
    }
    return source;
  };
  // If only the channels are cut, each row comes from the input row of the same number. Such rows
  // are short, and would take longer to look up than to copy.
  const bool keeps_rows =
      std::equal(crop.input.data(), crop.input.data() + axis, crop.output.data()) &&
      std::all_of(crop.origin.data(), crop.origin.data() + axis,
                  [](int64_t origin) { return origin == 0; });
  ShareRows(ElementsIn(crop.output, 0, axis), row_bytes, executor, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      std::byte* to = static_cast<std::byte*>(output) + row * row_bytes;
      const int64_t source = keeps_rows ? row : source_of(row);
      const Range copied = source >= 0 ? kept : Range{};
      std::fill(to, to + copied.begin * unit, std::byte{0});
      if (copied.size() > 0) {
        const int64_t first = source * crop.input[axis] + crop.origin[axis] + copied.begin;
        std::copy_n(static_cast<const std::byte*>(input) + first * unit, copied.size() * unit,
                    to + copied.begin * unit);
      }
      std::fill(to + copied.end * unit, to + row_bytes, std::byte{0});
    }
  });
}

void Join(const std::vector<Columns>& parts, int64_t rows, void* output, Executor& executor) {
  int64_t row_bytes = 0;
  for (const Columns& part : parts) row_bytes += part.row_bytes;
  ShareRows(rows, row_bytes, executor, [&](Range some) {
    std::byte* to = static_cast<std::byte*>(output) + some.begin * row_bytes;
    for (int64_t row = some.begin; row < some.end; ++row) {
      for (const auto& [data, bytes] : parts)
        to = std::copy_n(static_cast<const std::byte*>(data) + row * bytes, bytes, to);
    }
  });
}

}  // namespace tfops::layout
