#include "cc/base/team.h"

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace tfops {

// Where jobs wait for helpers.
class Team::Board {
 public:
  // Returns whether it takes one more helper.
  bool Post(std::function<void()> job, int most_helpers) {
    const std::scoped_lock lock(mutex_);
    // No loop has more jobs than that, so the oldest belongs to one that has finished.
    if (jobs_.size() == static_cast<size_t>(most_helpers)) jobs_.pop_front();
    jobs_.push_back(std::move(job));
    has_jobs_ = true;
    if (helpers_ == most_helpers) return false;
    ++helpers_;
    return true;
  }

  void Help() {
    // Longer than the last task of a loop usually runs.
    constexpr std::chrono::microseconds kPatience(1000);
    auto deadline = std::chrono::steady_clock::now() + kPatience;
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
      deadline = std::chrono::steady_clock::now() + kPatience;
    }
  }

  void End() { ended_ = true; }

 private:
  std::mutex mutex_;
  std::deque<std::function<void()>> jobs_;
  int helpers_ = 0;
  std::atomic<bool> has_jobs_ = false;
  std::atomic<bool> ended_ = false;
};

Team::Team(Executor& lender) : lender_(&lender), board_(std::make_shared<Board>()) {}

Team::~Team() {
  if (board_ != nullptr) board_->End();
}

Result<std::byte*> Team::Workspace(int64_t bytes) {
  TFOPS_RETURN_IF_ERROR(workspace_.Reserve(bytes));
  return workspace_.data();
}

void Team::Schedule(std::function<void()> job) {
  if (board_->Post(std::move(job), threads() - 1)) {
    lender_->Schedule([board = board_] { board->Help(); });
  }
}

}  // namespace tfops
