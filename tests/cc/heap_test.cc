#include "cc/base/heap.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

#include "cc/base/integer.h"

namespace tfops {
namespace {

TEST(Heap, ReusesTheLowestGapThatFits) {
  Heap heap(kMiB);
  std::byte* small = heap.Allocate(100);
  heap.Allocate(1);
  std::byte* large = heap.Allocate(5000);
  heap.Allocate(1);
  heap.Free(large, 5000);
  heap.Free(small, 100);
  EXPECT_EQ(heap.Allocate(4000), large);
  EXPECT_EQ(heap.Allocate(100), small);
}

TEST(Heap, RefusesWhatPassesItsBound) {
  Heap heap(kMiB);
  EXPECT_EQ(heap.Allocate(int64_t{1} << 62), nullptr);
  EXPECT_NE(heap.Allocate(600 * kKiB), nullptr);
  EXPECT_EQ(heap.Allocate(600 * kKiB), nullptr);
  EXPECT_NE(heap.Allocate(400 * kKiB), nullptr);
}

TEST(Heap, ThreadsShareNoByteAndLeaveOneGap) {
  constexpr int64_t kCapacity = 16 * kMiB;
  Heap heap(kCapacity);
  const auto churn = [&](int seed) {
    struct Buffer {
      std::byte* data = nullptr;
      int64_t bytes = 0;
      std::byte mark = {};
    };
    const auto release = [&](const Buffer& buffer) {
      if (buffer.data == nullptr) return;
      EXPECT_EQ(std::count(buffer.data, buffer.data + buffer.bytes, buffer.mark), buffer.bytes);
      heap.Free(buffer.data, buffer.bytes);
    };
    std::mt19937 random(seed);
    std::vector<Buffer> held(20);
    for (int turn = 0; turn < 1000; ++turn) {
      Buffer& buffer = held[random() % held.size()];
      release(buffer);
      const auto bytes = static_cast<int64_t>(random() % 4000);
      buffer = {heap.Allocate(bytes), bytes, static_cast<std::byte>(random())};
      ASSERT_NE(buffer.data, nullptr);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data) % kCacheLineBytes, 0u);
      std::fill_n(buffer.data, bytes, buffer.mark);
    }
    std::for_each(held.begin(), held.end(), release);
  };
  std::thread other(churn, 1);
  churn(2);
  other.join();
  EXPECT_NE(heap.Allocate(kCapacity - kCacheLineBytes), nullptr);
}

}  // namespace
}  // namespace tfops
