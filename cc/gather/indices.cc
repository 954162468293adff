#include "cc/gather/indices.h"

#include <algorithm>

namespace tfops::gather {
namespace {

template <typename Visitor>
auto VisitIndices(Indices indices, Visitor visit) {
  if (indices.element_bytes == 2) return visit(static_cast<const int16_t*>(indices.data));
  if (indices.element_bytes == 4) return visit(static_cast<const int32_t*>(indices.data));
  return visit(static_cast<const int64_t*>(indices.data));
}

}  // namespace

bool ResolveRows(const Problem& problem, Indices indices, Range positions, int64_t* rows) {
  const int64_t limit = problem.limit;
  const int64_t count = positions.size();
  // Indices are nearly always in range already, where every mode agrees.
  const bool in_range = VisitIndices(indices, [=](const auto* data) {
    uint64_t largest = 0;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      rows[i] = data[positions.begin + i];
      largest = std::max<uint64_t>(largest, rows[i]);
    }
    return largest < static_cast<uint64_t>(limit);
  });
  if (in_range) return true;

  const Mode mode = problem.mode;
  bool found_all = true;
  for (int64_t i = 0; i < count; ++i) {
    rows[i] = RowOf(rows[i], limit, mode);
    found_all &= rows[i] != kNoRow;
  }
  return found_all;
}

Status CheckIndices(const Problem& problem, Indices indices) {
  if (problem.mode == Mode::kZero) return {};
  return VisitIndices(indices, [&](const auto* data) {
    for (int64_t i = 0; i < problem.indices_elements(); ++i) {
      if (RowOf(data[i], problem.limit, problem.mode) == kNoRow) {
        return BadIndex(problem, i, data[i]);
      }
    }
    return Status();
  });
}

}  // namespace tfops::gather
