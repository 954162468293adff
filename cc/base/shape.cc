#include "cc/base/shape.h"

#include <algorithm>

namespace tfops {

std::string ToString(const Shape& shape) {
  std::string text = "[";
  for (const int64_t size : shape) {
    if (text.size() > 1) text += ',';
    text += size == kUnknownSize ? "?" : std::to_string(size);
  }
  return text + "]";
}

bool Compatible(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), SizesAgree);
}

bool IsKnown(const Shape& shape) {
  return std::find(shape.begin(), shape.end(), kUnknownSize) == shape.end();
}

int64_t ElementsIn(const Shape& shape, size_t begin, size_t end) {
  int64_t elements = 1;
  for (size_t axis = begin; axis < end; ++axis) elements *= shape[axis];
  return elements;
}

Result<Shape> Broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() > b.size() ? a : b;
  const Shape& shorter = a.size() > b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size)
      return Error("Incompatible shapes: ", ToString(a), " vs. ", ToString(b));
  }
  TFOPS_RETURN_IF_ERROR(CheckShape("result", result));
  return result;
}

Status CheckShape(const char* name, const Shape& shape) {
  int64_t elements = 1;
  for (const int64_t size : shape) {
    if (size == kUnknownSize || size == 0) continue;
    if (size < 0) return Error("the ", name, " has a negative size, ", size);
    if (size > kMaxElements / elements) {
      return Error("the ", name, "'s shape ", ToString(shape),
                   " passes the limit of 2^48 elements");
    }
    elements *= size;
  }
  return {};
}

}  // namespace tfops
