// The nodes that a _TfopsChain stands for. For a call that the chain declines it runs their own
// kernels, one after the other, so a bad call gets the error that it would have had.
#ifndef TFOPS_CC_TENSORFLOW_SWAPPED_CHAIN_MEMBERS_H_
#define TFOPS_CC_TENSORFLOW_SWAPPED_CHAIN_MEMBERS_H_

#include <memory>
#include <mutex>
#include <vector>

#include "cc/tensorflow/adapter.h"
#include "tensorflow/core/framework/node_def.pb.h"

namespace tfops {

// Values are numbered: first the op's sources, and then the first output of each member. The
// sources are its inputs, and then the arguments of its function that it takes from the call frame.
struct Member {
  tf::NodeDef node;
  std::vector<int> operands;
};

using Sources = std::vector<const tf::Tensor*>;

class ChainMembers {
 public:
  // Reads the attributes "arguments", "members", "operands" and "results".
  explicit ChainMembers(tf::OpKernelConstruction* context);

  const std::vector<Member>& all() const { return members_; }
  const std::vector<int>& results() const { return results_; }
  int sources() const { return inputs_ + static_cast<int>(arguments_.size()); }

  absl::Status GetSources(tf::OpKernelContext* context, Sources* sources) const;
  absl::Status Run(tf::OpKernelContext* context, const Sources& sources);

 private:
  absl::Status MakeKernels(tf::OpKernelContext* context);

  int inputs_;
  std::vector<int> arguments_;
  std::vector<Member> members_;
  std::vector<int> results_;
  int version_;

  std::once_flag once_;
  absl::Status status_;
  std::vector<std::unique_ptr<tf::OpKernel>> kernels_;
};

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_SWAPPED_CHAIN_MEMBERS_H_
