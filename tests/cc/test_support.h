// Threads, dtypes and memory for the core's tests.
#ifndef TFOPS_TESTS_CC_TEST_SUPPORT_H_
#define TFOPS_TESTS_CC_TEST_SUPPORT_H_

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <functional>
#include <new>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "cc/base/dtype.h"
#include "cc/base/host.h"
#include "cc/base/integer.h"

namespace tfops {

// One, the usual, one that divides nothing, and more than most problems have tasks.
inline const std::vector<int> kThreadCounts = {1, 2, 7, 64};

inline constexpr std::array kDTypes = {DType::kFloat32, DType::kFloat64, DType::kFloat16,
                                       DType::kBFloat16};

// An array that ends at an inaccessible page, so that even a read past it crashes. It starts out
// as all ones, a NaN in every float type, so that an element nobody wrote shows.
template <typename T>
class GuardedBuffer {
 public:
  explicit GuardedBuffer(int64_t size) : size_(size) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t usable = RoundUp(size * kSizeOf<T>, page);
    mapped_bytes_ = usable + 2 * page;
    mapping_ = mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping_ == MAP_FAILED) throw std::bad_alloc();
    char* first = static_cast<char*>(mapping_) + page;
    mprotect(first, usable, PROT_READ | PROT_WRITE);
    std::memset(first, 0xff, usable);
    data_ = reinterpret_cast<T*>(first + usable) - size;
  }
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { munmap(mapping_, mapped_bytes_); }

  int64_t size() const { return size_; }
  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  int64_t size_;
  int64_t mapped_bytes_;
  void* mapping_;
  T* data_;
};

// Starts a thread for each job, and lends guarded memory.
class TestHost final : public Host {
 public:
  explicit TestHost(int threads) : threads_(threads) {}
  ~TestHost() override {
    for (std::thread& thread : started_) thread.join();
  }

  int threads() const override { return threads_; }
  Result<std::byte*> Workspace(int64_t bytes) override {
    return workspace_.emplace(RoundUp(bytes, kCacheLineBytes)).data();
  }

 private:
  void Schedule(std::function<void()> job) override { started_.emplace_back(std::move(job)); }

  int threads_;
  std::vector<std::thread> started_;
  std::optional<GuardedBuffer<std::byte>> workspace_;
};

}  // namespace tfops

#endif  // TFOPS_TESTS_CC_TEST_SUPPORT_H_
