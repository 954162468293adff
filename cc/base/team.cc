#include "cc/base/team.h"

#include <chrono>
#include <utility>

namespace tfops {

// Longer than the last task of a loop usually runs.
constexpr std::chrono::microseconds kPatience(1000);

Team::Team(Executor& lender) : lender_(&lender), board_(std::make_shared<JobBoard>(kPatience)) {}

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
