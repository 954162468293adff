// Inference through a whole run of layers. A graph is lowered to steps for the shapes of a call,
// the steps are fused, and their values placed in one arena. The result is a program.
#ifndef TFOPS_CC_NETWORK_NETWORK_H_
#define TFOPS_CC_NETWORK_NETWORK_H_

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "cc/network/graph.h"
#include "cc/network/program.h"

namespace tfops::network {

// A graph with one set of weights. It keeps the programs that were used last: at most 16, and no
// more than keep their packed filters within Program::FilterBudget. Safe for any number of threads.
class Network {
 public:
  // The graph and the weights' data must not change while it, or any of its programs, is in use.
  Network(const Graph& graph, std::vector<Weight> weights, simd::Isa isa);

  // For a new network of the same graph: shares the packed filters of the weights that both have.
  void Inherit(Network& earlier);

  // Fails for bad shapes, and for some that are only rare. The caller then needs another way.
  Result<std::shared_ptr<const Program>> ProgramFor(const std::vector<Shape>& inputs,
                                                    Executor& executor);

  int64_t CountPackedBytes();

 private:
  struct Entry {
    std::vector<Shape> inputs;
    int threads;
    Result<std::shared_ptr<const Program>> program;
  };

  Result<std::shared_ptr<const Program>> Make(const std::vector<Shape>& inputs, Executor& executor);

  const Graph& graph_;
  const std::vector<Weight> weights_;
  const simd::Isa isa_;
  int64_t weight_bytes_ = 0;

  std::mutex mutex_;
  std::list<Entry> entries_;  // The most recently used is first.
  FilterStore filters_;
};

}  // namespace tfops::network

#endif  // TFOPS_CC_NETWORK_NETWORK_H_
