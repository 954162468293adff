// Waking a thread takes tens of microseconds, and on a virtual machine at times ten times that. So
// where short loops follow each other, borrowed threads stay on as *helpers*, and poll for jobs.
#ifndef TFOPS_CC_BASE_JOB_BOARD_H_
#define TFOPS_CC_BASE_JOB_BOARD_H_

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <mutex>

namespace tfops {

// Any thread may call it. Its jobs are those of Executor::Schedule, which need never run.
class JobBoard {
 public:
  // A helper leaves when it has had no job for so long.
  explicit JobBoard(std::chrono::microseconds patience) : patience_(patience) {}

  // Keeps the newest `most_helpers` jobs. Returns true if it has fewer helpers than that, and the
  // caller must then have a thread call Help.
  bool Post(std::function<void()> job, int most_helpers);

  // Runs jobs until its patience or the board ends.
  void Help();

  // Sends the helpers away for good.
  void End() { ended_ = true; }

 private:
  std::chrono::microseconds patience_;
  std::mutex mutex_;
  std::deque<std::function<void()>> jobs_;
  int helpers_ = 0;
  std::atomic<bool> has_jobs_ = false;
  std::atomic<bool> ended_ = false;
};

}  // namespace tfops

#endif  // TFOPS_CC_BASE_JOB_BOARD_H_
