// A run of layers whose weights do not change in the graph, as one op: see cc/network.
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_replace.h"
#include "cc/tensorflow/swapped/chain_links.h"
#include "cc/tensorflow/swapped/chain_members.h"
#include "cc/tensorflow/swapped/chain_weights.h"
#include "cc/tensorflow/trace.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops {
namespace {

// `members` are serialized NodeDefs, in topological order. `operands` holds the inputs of one after
// the other, and `results` the op's outputs, as chain_members.h numbers them. `weights` names the
// sources that are constants, or variables, or follow from those.
//
// It is not stateful: a session would then share one kernel among all chains of one name.
REGISTER_OP("_TfopsChain")
    .Input("inputs: Tinputs")
    .Output("outputs: N * float")
    .Attr("Tinputs: list(type)")
    .Attr("N: int")
    .Attr("arguments: list(int)")
    .Attr("members: list(string)")
    .Attr("operands: list(int)")
    .Attr("results: list(int)")
    .Attr("weights: list(int)")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// A profile shows each step as the op that would do that work outside a chain.
const char* OpOf(network::StepInfo::Kind kind) {
  using Kind = network::StepInfo::Kind;
  switch (kind) {
    case Kind::kConvolution:
      return "_TfopsConv";
    case Kind::kMaxPool:
      return "_TfopsMaxPool";
    case Kind::kAveragePool:
      return "_TfopsAvgPool";
    case Kind::kTranspose:
      return "_TfopsTranspose";
    case Kind::kPointwise:
      break;
  }
  return "_TfopsPointwise";
}

class Chain final : public tf::OpKernel {
 public:
  explicit Chain(tf::OpKernelConstruction* context) : OpKernel(context), members_(context) {
    OP_REQUIRES_OK(context, context->GetAttr("weights", &weight_sources_));
    if (context->status().ok()) BuildGraph();
  }

  void Compute(tf::OpKernelContext* context) override {
    OpHost host(context);
    Sources sources;
    OP_REQUIRES_OK(context, members_.GetSources(context, &sources));
    std::vector<Shape> shapes;
    std::vector<const float*> inputs;
    for (const int input : data_inputs_) {
      shapes.push_back(ShapeOf(context->input(input).shape()));
      inputs.push_back(static_cast<const float*>(context->input(input).data()));
    }
    const auto loaded = weights_.Load(context, sources, weight_sources_, graph_);
    if (!loaded.ok()) return Decline(context, sources, loaded.status());
    const auto program = (*loaded)->network.ProgramFor(shapes, host);
    if (!program.ok()) return Decline(context, sources, program.status());

    std::vector<float*> outputs;
    for (int i = 0; i < num_outputs(); ++i) {
      tf::Tensor* output = nullptr;
      OP_REQUIRES_OK(context, AllocateOutput(context, i, (*program)->output_shapes()[i], &output));
      outputs.push_back(static_cast<float*>(output->data()));
    }
    const auto observe = [this](const network::StepInfo& step, FunctionRef<void()> run) {
      const tsl::profiler::TraceMe trace(
          [&] { return tsl::profiler::TraceMeOp(*names_[step.node], OpOf(step.kind)); });
      run();
      if (step.kind == network::StepInfo::Kind::kConvolution)
        TraceRun(OpOf(step.kind), Name(step.algorithm));
    };
    OP_REQUIRES_OK(context, host.Explain((*program)->Run(inputs, outputs, host, observe)));
    TraceKept([&] { return (*loaded)->network.CountPackedBytes(); });
  }

 private:
  void BuildGraph() {
    // For each value, its number in the graph. Integers have none: the pass has read them.
    std::vector<int> tensors(members_.sources(), -1);
    int next = 0;
    for (int i = 0; i < num_inputs(); ++i) {
      if (input_type(i) != tf::DT_FLOAT || absl::c_binary_search(weight_sources_, i)) continue;
      data_inputs_.push_back(i);
      tensors[i] = next++;
    }
    for (const int source : weight_sources_) tensors[source] = next++;
    graph_.inputs = static_cast<int>(data_inputs_.size());

    for (const auto& [node, operands] : members_.all()) {
      int result = node.op() == "ReadVariableOp" ? tensors[operands[0]] : -1;
      for (Link& link : LinksOf(node)) {
        for (int& input : link.inputs) input = tensors[operands[input]];
        if (result >= 0) link.inputs.insert(link.inputs.begin(), result);
        graph_.nodes.push_back({std::move(link.operation), std::move(link.inputs)});
        names_.push_back(&node.name());
        result = next++;
      }
      tensors.push_back(result);
    }
    for (const int result : members_.results()) graph_.outputs.push_back(tensors[result]);
  }

  void Decline(tf::OpKernelContext* context, const Sources& sources, const Status& reason) {
    TraceStock(name(), type_string(), absl::StrReplaceAll(reason.message(), {{",", " "}}));
    OP_REQUIRES_OK(context, members_.Run(context, sources));
  }

  ChainMembers members_;
  std::vector<int> data_inputs_;
  std::vector<int> weight_sources_;
  network::Graph graph_;
  std::vector<const std::string*> names_;  // Of the member that each of the graph's nodes is for.
  ChainWeights weights_;
};

REGISTER_KERNEL_BUILDER(Name("_TfopsChain").Device(tf::DEVICE_CPU), Chain);

}  // namespace
}  // namespace tfops
