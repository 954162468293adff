// Where Winograd's tiles lie: in an image, and in scratch memory once they are transformed.
#ifndef TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_TILES_H_
#define TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_TILES_H_

#include <cstdint>

#include "cc/base/workspace.h"
#include "cc/conv/cpu/driver/staging.h"
#include "cc/conv/cpu/winograd/winograd_kernel.h"

namespace tfops::conv {

// Calls visit(first pixel) for each tile in a box.
template <typename Visit>
void ForEachTile(const Point& size, const Point& tile, Visit visit) {
  ForEachPoint({size[0], CeilDiv(size[1], tile[1]), CeilDiv(size[2], tile[2])},
               [&](const Point& i) { visit(Point{i[0], i[1] * tile[1], i[2] * tile[2]}); });
}

// The rectangle of `size` that starts at `at`, counted from `margin` before the patch. Rectangles
// are visited `step` apart, row by row.
template <typename T>
ClippedRectangle<T> RectangleAt(const Patch<T>& patch, const Point& at, const Point& step,
                                const Point& size, const Point& margin = {}) {
  const Point first = {at[0] - margin[0], at[1] - margin[1], at[2] - margin[2]};
  const Range rows = Overlap(first[1], size[1], patch.size[1]);
  const Range columns = Overlap(first[2], size[2], patch.size[2]);
  if (Overlap(first[0], 1, patch.size[0]).size() * rows.size() * columns.size() == 0) {
    return {{patch.data, 0, 0}, {}, {}};
  }
  T* data = patch.At({first[0], first[1] + rows.begin, first[2] + columns.begin});
  const bool last = first[2] + size[2] >= patch.size[2];
  const int64_t ahead = last
                            ? step[1] * patch.pitch[1] - (first[2] + columns.begin) * patch.pitch[2]
                            : step[2] * patch.pitch[2];
  return {{data, patch.pitch[1], patch.pitch[2]}, rows, columns, ahead};
}

// A stack of transformed tiles or filters: a matrix for each position.
template <typename T>
struct Matrices {
  Matrices() = default;
  Matrices(WorkspaceLayout& layout, int64_t positions, int64_t rows, int64_t columns) {
    SetPitches(rows, columns);
    slot = layout.Reserve<T>(positions * position_pitch + kStagingSlack);
  }

  // Once the slot is reserved, only for matrices that are no larger.
  void SetPitches(int64_t rows, int64_t columns) {
    row_pitch = RoundUp(columns, kStagingSlack);
    position_pitch = PaddedPitch<T>(rows * row_pitch);
  }

  int64_t row_pitch = 0;
  int64_t position_pitch = 0;
  Slot<T> slot;
};

// Narrow groups share a block of this many channels, so that the transforms have whole vectors.
inline constexpr int64_t kWinogradBlockChannels = 64;

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_WINOGRAD_WINOGRAD_TILES_H_
