// A view of an array whose length is known at run time, as std::span is in C++20.
#ifndef TFOPS_CC_BASE_SPAN_H_
#define TFOPS_CC_BASE_SPAN_H_

#include <cstdint>

namespace tfops {

template <typename T>
class Span {
 public:
  Span(T* data, int64_t size) : data_(data), size_(size) {}

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  T* data_;
  int64_t size_;
};

}  // namespace tfops

#endif  // TFOPS_CC_BASE_SPAN_H_
