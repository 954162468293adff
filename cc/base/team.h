// Keeps borrowed threads awake through a run of short loops. Waking one takes tens of microseconds,
// which is all that many layers of a small network need.
#ifndef TFOPS_CC_BASE_TEAM_H_
#define TFOPS_CC_BASE_TEAM_H_

#include <functional>
#include <memory>

#include "cc/base/host.h"
#include "cc/base/job_board.h"
#include "cc/base/memory_block.h"

namespace tfops {

// For one calling thread. A helper goes back to the lender when the team ends or has long been
// idle.
class Team final : public Host {
 public:
  Team() = default;  // The calling thread alone.
  explicit Team(Executor& lender);
  ~Team() override;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int threads() const override { return lender_ != nullptr ? lender_->threads() : 1; }

  // For small needs. It lasts until the next such call.
  Result<std::byte*> Workspace(int64_t bytes) override;

 private:
  void Schedule(std::function<void()> job) override;

  Executor* lender_ = nullptr;
  std::shared_ptr<JobBoard> board_;  // A helper may start after the team has ended.
  MemoryBlock workspace_;
};

}  // namespace tfops

#endif  // TFOPS_CC_BASE_TEAM_H_
