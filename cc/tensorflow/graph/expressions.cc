#include "cc/tensorflow/graph/expressions.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "absl/algorithm/container.h"
#include "cc/tensorflow/swapped/pointwise.h"
#include "tensorflow/core/graph/algorithm.h"

namespace tfops::graph {
namespace {

// These bound the values that the kernel keeps in its cache.
constexpr size_t kMostMembers = 16;
constexpr size_t kMostRoots = 4;
constexpr int kMostTerms = 8;

using Source = std::pair<int, int>;  // A node's id, and one of its outputs.

bool IsSupported(const Node* node) {
  const std::string& op = node->type_string();
  // In an expression, either all values are float64 or none is.
  const bool is_double = node->output_type(0) == tf::DT_DOUBLE;
  if (op == "Cast")
    return !is_double && IsSingleOrHalf(node->input_type(0)) && !AttrOr(node, "Truncate", false);
  if (op == "BiasAddGrad") return true;
  // A sum along one axis has many results, which are better shared out as stock does it.
  if (Reduces(node)) return AxesOf(node).size() >= (IsOurNormalization(node) ? 1 : 2);
  if (Broadcasts(node)) return node->input_type(1) == tf::DT_INT32;
  if (op == "AddN") return node->num_inputs() >= 2 && node->num_inputs() <= kMostTerms;
  const ElementwiseOp* known = FindElementwiseOp(op);
  return known != nullptr && !(is_double && IsExponential(known->op));
}

bool ReadsVariable(const Node* node) {
  if (node->type_string() == "Reshape") node = InputOf(node, 0).node;
  return node->type_string() == "ReadVariableOp";
}

// Whether it is computed from a normalization's statistics, with nothing but constants and
// variables besides. Such a value has one element for each channel. The search stops after `depth`
// ops, which is more than Keras takes from the statistics to a scale or a shift.
bool IsStatistic(const Node* node, int depth = 12) {
  const std::string& op = node->type_string();
  if (op == "_TfopsMoments" || op == "_TfopsBatchStatistics") return true;
  bool found = false;
  for (const Value& input : depth > 0 ? InputsOf(node) : std::vector<Value>()) {
    if (!IsFloat(input.dt) || input.node->IsConstant() || ReadsVariable(input.node)) continue;
    if (!IsStatistic(input.node, depth - 1)) return false;
    found = true;
  }
  return found;
}

// Whether computing it in each expression that needs it reads no more than its result would take.
bool IsCheapToRepeat(const Node* node) {
  const std::string& op = node->type_string();
  if (op == "Cast" && node->output_type(0) == tf::DT_FLOAT) return true;
  if (op == "Sub" && Reduces(InputOf(node, 1).node)) return true;
  return Broadcasts(node) || IsNormalized(node);
}

// A gate may be far smaller than what it multiplies, and would then be computed many times over.
// That cannot be so where it multiplies its own input, as in swish.
bool MayBeBroadcast(const Node* gate, const std::vector<Node*>& readers) {
  const auto reads_input = [input = InputOf(gate, 0).node](const Node* reader) {
    return absl::c_any_of(InputsOf(reader), [&](const Value& x) { return x.node == input; });
  };
  return absl::c_none_of(readers, reads_input);
}

Expressions FindSingleRoots(const Editor& editor, const std::vector<Node*>& readers_first) {
  Expressions found;
  std::map<const Node*, std::set<size_t>> homes;
  for (Node* node : readers_first) {
    if (!CanFuse(editor, node)) continue;
    std::set<size_t> needed_by;
    bool inner = !Reduces(node);
    for (const tf::Edge* edge : node->out_edges()) {
      if (edge->IsControlEdge()) continue;
      const Node* reader = edge->dst();
      inner &= OnOneDevice(reader, node);
      if (const auto home = homes.find(reader); home != homes.end()) {
        needed_by.insert(home->second.begin(), home->second.end());
        inner &= !Tiles(reader);
      } else {
        inner &= TakesShape(reader) && !Tiles(node);
      }
    }
    const auto fits = [&](size_t home) {
      const std::vector<Node*>& members = found.all[home].members;
      return members.size() < kMostMembers &&
             !(node->type_string() == "Sigmoid" && MayBeBroadcast(node, members));
    };
    if (inner && !needed_by.empty() && (needed_by.size() == 1 || IsCheapToRepeat(node)) &&
        absl::c_all_of(needed_by, fits)) {
      found.inner.push_back(node);
    } else if (Broadcasts(node)) {
      continue;  // It computes nothing, so it is no root.
    } else {
      needed_by = {found.all.size()};
      found.all.push_back({{}, {node}});
    }
    for (const size_t home : needed_by) found.all[home].members.push_back(node);
    homes[node] = std::move(needed_by);
  }
  for (Expression& expression : found.all) absl::c_reverse(expression.members);
  return found;
}

// What it reads from outside. Nothing for a sum that also waits for a control edge.
std::optional<std::set<Source>> SourcesOf(const Expression& expression) {
  std::set<Source> sources;
  for (const Node* member : expression.members) {
    if (HasControlInput(member) && Reduces(expression.roots[0])) return std::nullopt;
    for (const Value& input : OperandsOf(member)) {
      if (!absl::c_linear_search(expression.members, input.node)) {
        sources.emplace(input.node->id(), input.index);
      }
    }
  }
  return sources;
}

// Puts each sum with an expression that computes or reads the same tensors, to save a trip.
class Joiner {
 public:
  Joiner(const tf::Graph& graph, const std::vector<Node*>& readers_first)
      : graph_(graph), positions_(graph.num_node_ids()) {
    for (size_t i = 0; i < readers_first.size(); ++i) positions_[readers_first[i]->id()] = i;
  }

  // Takes the expressions without a sum first, and then those with the fewest sources. One that
  // joins another is left empty.
  void Place(Expression& expression, const std::set<Source>& sources) {
    Node* root = expression.roots[0];
    if (!Reduces(root)) return Offer({root->id(), 0}, {&expression, sources});
    for (const Source& source : sources) {
      for (const Host& host : hosts_[source]) {
        if (!CanJoin(host, root, sources)) continue;
        std::vector<Node*>& members = host.expression->members;
        for (Node* member : expression.members) {
          if (!absl::c_linear_search(members, member)) members.push_back(member);
        }
        host.expression->roots.push_back(root);
        expression = {};
        return;
      }
    }
    for (const Source& source : sources) Offer(source, {&expression, sources});
  }

 private:
  struct Host {
    Expression* expression;
    std::set<Source> sources;  // Of its first root.
  };

  void Offer(const Source& source, Host host) { hosts_[source].push_back(std::move(host)); }

  // The sum must need all that the host needs, and nothing that the host does not wait for anyway.
  bool CanJoin(const Host& host, const Node* sum, const std::set<Source>& sources) const {
    const std::vector<Node*>& roots = host.expression->roots;
    const Node* last = roots.back();
    const auto kind = [](const Node* node) {
      return std::tuple(node->type_string(), AxesOf(node), AttrOr(node, "keep_dims", false));
    };
    const bool alike = !Reduces(last) || kind(last) == kind(sum);
    const bool stores = !Reduces(roots[0]);
    const auto is_ready = [&](const Source& source) {
      return (stores && source.first == roots[0]->id()) || Precedes(source, host.sources);
    };
    return alike && roots.size() < kMostRoots && OnOneDevice(last, sum) &&
           (stores || absl::c_includes(sources, host.sources)) && absl::c_all_of(sources, is_ready);
  }

  // Whether one of `others` cannot exist without `source`. A Merge can do without any one input.
  bool Precedes(const Source& source, const std::set<Source>& others) const {
    std::vector<Source> pending(others.begin(), others.end());
    std::set<int> seen;
    while (!pending.empty()) {
      const Source next = pending.back();
      pending.pop_back();
      if (next == source) return true;
      const Node* node = graph_.FindNodeId(next.first);
      if (positions_[next.first] >= positions_[source.first] || node->IsMerge() ||
          !seen.insert(next.first).second) {
        continue;
      }
      for (const Value& input : InputsOf(node)) pending.emplace_back(input.node->id(), input.index);
    }
    return false;
  }

  const tf::Graph& graph_;
  std::vector<size_t> positions_;  // By id. A node's is less than those of its inputs.
  std::map<Source, std::vector<Host>> hosts_;
};

}  // namespace

bool CanMove(const Editor& editor, const Node* node) {
  // A v1 variable is passed by reference and read when the op runs, so that op must not move.
  return editor.IsOnLocalCpu(node) && absl::c_none_of(InputsOf(node), IsReference);
}

bool CanFuse(const Editor& editor, const Node* node) {
  return node->num_outputs() == 1 && IsFloat(node->output_type(0)) && IsSupported(node) &&
         CanMove(editor, node);
}

bool IsNormalized(const Node* node) {
  const std::string& op = node->type_string();
  if (op == "Cast") return IsNormalized(InputOf(node, 0).node);
  if (op != "Sub" && op != "Mul" && op != "AddV2") return false;
  const Node* first = InputOf(node, 0).node;
  const Node* second = InputOf(node, 1).node;
  if (IsStatistic(first)) std::swap(first, second);
  return IsStatistic(second) && !IsStatistic(first) && (op != "AddV2" || IsNormalized(first));
}

bool SumsOverBatch(const Node* node) {
  return IsOurNormalization(node) || node->type_string() == "BiasAddGrad" ||
         absl::c_linear_search(AxesOf(node), 0);
}

void TakeShapeFromInputs(Editor& editor, Node* node) {
  std::vector<Node*> askers;
  for (const tf::Edge* edge : node->out_edges()) {
    if (!edge->IsControlEdge() && TakesShape(edge->dst())) askers.push_back(edge->dst());
  }
  if (askers.empty()) return;
  Node* shape = nullptr;
  for (const Value& input : InputsOf(node)) {
    const Value sizes = IsFloat(input.dt) ? editor.Apply(node, "Shape", {input}) : input;
    shape = shape == nullptr ? sizes.node : editor.Apply(node, "BroadcastArgs", {shape, sizes});
  }
  editor.CopyControls(node, shape);
  for (Node* asker : askers) editor.Replace({asker}, editor.Apply(asker, "Identity", {shape}));
}

bool HasControlInput(const Node* node) {
  return node->in_edges().size() != static_cast<size_t>(node->num_inputs());
}

bool Reduces(const Node* node) {
  const std::string& op = node->type_string();
  return op == "Sum" || op == "Mean" || op == "BiasAddGrad";
}

bool Tiles(const Node* node) { return node->type_string() == "Tile"; }

// The gradient of a sum is a Tile where all sizes are known, and a BroadcastTo elsewhere.
bool Broadcasts(const Node* node) { return Tiles(node) || node->type_string() == "BroadcastTo"; }

bool TakesShape(const Node* node) {
  return node->type_string() == "Shape" && node->output_type(0) == tf::DT_INT32;
}

std::vector<Value> OperandsOf(const Node* node) {
  return Reduces(node) ? std::vector{InputOf(node, 0)} : InputsOf(node);
}

Shape AxesOf(const Node* node) {
  if (node->type_string() == "BiasAddGrad")
    return {AttrOr<std::string>(node, "data_format", "") == "NCHW" ? 1 : -1};
  return node->num_inputs() == 2 ? ConstantIntegers(InputOf(node, 1)).value_or(Shape()) : Shape();
}

Expressions FindExpressions(const Editor& editor) {
  std::vector<Node*> readers_first;
  tf::GetPostOrder(editor.graph(), &readers_first, tf::NodeComparatorID(),
                   [](const tf::Edge& edge) { return !edge.src()->IsNextIteration(); });
  Expressions found = FindSingleRoots(editor, readers_first);

  std::multimap<size_t, std::pair<Expression*, std::set<Source>>> queue;
  for (Expression& expression : found.all) {
    if (std::optional<std::set<Source>> sources = SourcesOf(expression)) {
      const size_t turn = Reduces(expression.roots[0]) ? sources->size() : 0;
      queue.emplace(turn, std::pair(&expression, *std::move(sources)));
    }
  }
  Joiner joiner(editor.graph(), readers_first);
  for (const auto& [turn, entry] : queue) joiner.Place(*entry.first, entry.second);
  return found;
}

}  // namespace tfops::graph
