// Tensor shapes. Validation also serves graph construction, so a size may still be unknown.
#ifndef TFOPS_CC_BASE_SHAPE_H_
#define TFOPS_CC_BASE_SHAPE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "cc/base/status.h"

namespace tfops {

using Shape = std::vector<int64_t>;

inline constexpr int64_t kUnknownSize = -1;

// 256 TiB of bytes is past any machine, and leaves headroom for offset arithmetic in 64 bits.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

// As in "[2,?,3]".
std::string ToString(const Shape& shape);

// Whether the two could be the same, once all is known.
constexpr bool SizesAgree(int64_t a, int64_t b) {
  return a == b || a == kUnknownSize || b == kUnknownSize;
}
bool Compatible(const Shape& a, const Shape& b);

bool IsKnown(const Shape& shape);

// The product of the sizes of axes [begin, end), in a known shape that CheckShape has passed.
int64_t ElementsIn(const Shape& shape, size_t begin, size_t end);

inline int64_t Elements(const Shape& shape) { return ElementsIn(shape, 0, shape.size()); }

// The shape of an elementwise op's result, as in NumPy.
Result<Shape> Broadcast(const Shape& a, const Shape& b);

// Refuses negative sizes, and shapes whose known, non-zero sizes multiply past kMaxElements. After
// it, no product of the sizes overflows, even in an empty tensor.
Status CheckShape(const char* name, const Shape& shape);

}  // namespace tfops

#endif  // TFOPS_CC_BASE_SHAPE_H_
