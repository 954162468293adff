#include "cc/base/executor.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "cc/base/integer.h"

namespace tfops {
namespace {

// A sleeping thread takes tens of microseconds to wake, and the last task is seldom far behind.
constexpr std::chrono::microseconds kSpinBeforeSleep(200);

// One loop of a ParallelFor. A job that starts late finds nothing left, and never touches `task_`.
class Loop {
 public:
  Loop(int64_t count, int workers, const Executor::Task& task)
      : task_(task), shares_(std::min<int64_t>(workers, count)), unfinished_(count) {
    workers = static_cast<int>(shares_.size());
    for (int worker = 0; worker < workers; ++worker) {
      shares_[worker].next = count * worker / workers;
      shares_[worker].end = count * (worker + 1) / workers;
    }
  }

  // Neighbouring tasks share cache lines and pages, so each worker walks its own stretch of the
  // indices before it helps with the others'.
  void Work(int worker) {
    if (static_cast<size_t>(worker) >= shares_.size()) return;
    int64_t finished = 0;
    for (size_t turn = 0; turn < shares_.size(); ++turn) {
      Share& share = shares_[(worker + turn) % shares_.size()];
      for (int64_t index = share.next++; index < share.end; index = share.next++) {
        task_(index, worker);
        ++finished;
      }
    }
    if (finished > 0 && unfinished_.fetch_sub(finished) == finished) {
      const std::scoped_lock lock(mutex_);
      done_.notify_all();
    }
  }

  void Wait() {
    if (unfinished_ == 0) return;
    const auto deadline = std::chrono::steady_clock::now() + kSpinBeforeSleep;
    while (unfinished_ > 0 && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    done_.wait(lock, [this] { return unfinished_ == 0; });
  }

 private:
  struct alignas(kCacheLineBytes) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  Executor::Task task_;
  std::vector<Share> shares_;
  std::atomic<int64_t> unfinished_;
  std::mutex mutex_;
  std::condition_variable done_;
};

}  // namespace

void Executor::ParallelFor(int64_t count, const Task& task) {
  ParallelFor(threads(), 0, task, count, task);
}

void Executor::ParallelFor(int most_workers, int64_t first_count, const Task& first,
                           int64_t second_count, const Task& second) {
  const int workers = static_cast<int>(
      std::min<int64_t>({threads(), most_workers, std::max(first_count, second_count)}));
  if (workers <= 1) {
    for (int64_t index = 0; index < first_count; ++index) first(index, 0);
    for (int64_t index = 0; index < second_count; ++index) second(index, 0);
    return;
  }
  struct Loops {
    Loop first;
    Loop second;
  };
  const std::shared_ptr<Loops> loops(
      new Loops{{first_count, workers, first}, {second_count, workers, second}});
  const auto work = [loops](int worker) {
    loops->first.Work(worker);
    loops->first.Wait();
    loops->second.Work(worker);
  };
  for (int worker = 1; worker < workers; ++worker) Schedule([work, worker] { work(worker); });
  work(0);
  loops->second.Wait();
}

}  // namespace tfops
