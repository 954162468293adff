#include "cc/base/executor.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace tfops {
namespace {

// A sleeping thread takes tens of microseconds to wake, and the last task is seldom far behind.
constexpr std::chrono::microseconds kSpinBeforeSleep(200);

// One loop of a ParallelFor. A job that starts late finds nothing left, and never touches `task_`.
class Loop {
 public:
  Loop(int64_t count, int64_t parts, int workers, const Executor::DivisibleTask& task)
      : task_(task),
        parts_(parts),
        shares_(std::min<int64_t>(workers, count)),
        unfinished_(count * parts) {
    workers = static_cast<int>(shares_.size());
    for (int worker = 0; worker < workers; ++worker) {
      shares_[worker].next = count * worker / workers * parts;
      shares_[worker].end = count * (worker + 1) / workers * parts;
    }
  }

  // Neighbouring tasks share cache lines and pages, so each worker walks its own share of the
  // indices before it helps with the others'.
  void Work(int worker) {
    if (static_cast<size_t>(worker) >= shares_.size()) return;
    int64_t finished = 0;
    for (size_t turn = 0; turn < shares_.size(); ++turn) {
      Share& share = shares_[(worker + turn) % shares_.size()];
      for (Range taken = Take(share); taken.size() > 0; taken = Take(share)) {
        const int64_t first = taken.begin % parts_;
        task_(taken.begin / parts_, {first, first + taken.size()}, worker);
        finished += taken.size();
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
  // Counted in parts.
  struct alignas(kCacheLineBytes) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  // The rest of a task, but no more than half of what the share has left.
  Range Take(Share& share) const {
    Range taken = {share.next, 0};
    do {
      taken.end = taken.begin +
                  std::min(parts_ - taken.begin % parts_, CeilDiv(share.end - taken.begin, 2));
    } while (taken.size() > 0 && !share.next.compare_exchange_weak(taken.begin, taken.end));
    return taken;
  }

  Executor::DivisibleTask task_;
  int64_t parts_;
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
  ParallelFor(most_workers, first_count, first, second_count, 1,
              [&](int64_t index, Range, int worker) { second(index, worker); });
}

void Executor::ParallelFor(int most_workers, int64_t first_count, const Task& first,
                           int64_t second_count, int64_t parts, const DivisibleTask& second) {
  const int workers = static_cast<int>(
      std::min<int64_t>({threads(), most_workers, std::max(first_count, second_count)}));
  if (workers <= 1) {
    for (int64_t index = 0; index < first_count; ++index) first(index, 0);
    for (int64_t index = 0; index < second_count; ++index) second(index, {0, parts}, 0);
    return;
  }
  struct Loops {
    Loop first;
    Loop second;
  };
  const auto whole = [&](int64_t index, Range, int worker) { first(index, worker); };
  const std::shared_ptr<Loops> loops(
      new Loops{{first_count, 1, workers, whole}, {second_count, parts, workers, second}});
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
