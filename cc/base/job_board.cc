#include "cc/base/job_board.h"

#include <cstddef>
#include <thread>
#include <utility>

namespace tfops {

bool JobBoard::Post(std::function<void()> job, int most_helpers) {
  const std::scoped_lock lock(mutex_);
  jobs_.push_back(std::move(job));
  // No loop has more jobs than that, so the oldest most likely belongs to one that has finished.
  if (jobs_.size() > static_cast<size_t>(most_helpers)) jobs_.pop_front();
  has_jobs_ = !jobs_.empty();
  if (helpers_ >= most_helpers) return false;
  ++helpers_;
  return true;
}

void JobBoard::Help() {
  auto deadline = std::chrono::steady_clock::now() + patience_;
  while (!ended_) {
    if (!has_jobs_ && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
      continue;
    }
    // A helper that slept on the lock would have to be woken after all.
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) continue;
    if (jobs_.empty()) {
      if (std::chrono::steady_clock::now() < deadline) continue;
      --helpers_;
      return;
    }
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    has_jobs_ = !jobs_.empty();
    lock.unlock();
    job();
    deadline = std::chrono::steady_clock::now() + patience_;
  }
}

}  // namespace tfops
