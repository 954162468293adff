// Keeps a chain's network, with its packed filters, for as long as the weights stay the same.
//
// TensorFlow does not change a tensor that someone else holds: a variable that is assigned or
// trained gets a new buffer. So this holds each weight, and compares buffers. Of the few that can
// change in place it holds a copy, and compares bytes.
#ifndef TFOPS_CC_TENSORFLOW_SWAPPED_CHAIN_WEIGHTS_H_
#define TFOPS_CC_TENSORFLOW_SWAPPED_CHAIN_WEIGHTS_H_

#include <memory>
#include <mutex>
#include <vector>

#include "cc/network/network.h"
#include "cc/tensorflow/swapped/chain_members.h"

namespace tfops {

class ChainWeights {
 public:
  struct Loaded {
    Loaded(const network::Graph& graph, std::vector<tf::Tensor> weights, Loaded* earlier);

    const std::vector<tf::Tensor> tensors;
    network::Network network;
  };

  // Each source that `weights` names is a float32 tensor or a variable's handle. Fails if a
  // variable cannot be read.
  Result<std::shared_ptr<Loaded>> Load(tf::OpKernelContext* context, const Sources& sources,
                                       const std::vector<int>& weights,
                                       const network::Graph& graph);

 private:
  std::mutex mutex_;
  std::shared_ptr<Loaded> loaded_;
};

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_SWAPPED_CHAIN_WEIGHTS_H_
