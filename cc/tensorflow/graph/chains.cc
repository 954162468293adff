// Puts an op of swapped/chain.cc in the place of each connected run of layers that has a
// convolution.
#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "cc/tensorflow/graph/chain_roles.h"
#include "cc/tensorflow/graph/rules.h"
#include "tensorflow/core/graph/algorithm.h"

namespace tfops::graph {
namespace {

using Outlet = std::pair<const Node*, int>;  // A node, and one of its outputs.

bool IsLink(Role role) { return role != Role::kNone && role != Role::kWeight; }

// What must hold for a node to run: each predicate's value, and each Merge or feed being alive. One
// op can stand only for nodes that run or are skipped together.
using Conditions = std::set<std::pair<Outlet, int>>;

std::vector<Conditions> FindConditions(const tf::Graph& graph, const std::vector<Node*>& order) {
  std::vector<Conditions> all(graph.num_node_ids());
  for (const Node* node : order) {
    Conditions& own = all[node->id()];
    if (node->IsMerge() || node->IsExit() || node->IsRecv()) {
      own = {{{node, 0}, -1}};
      continue;
    }
    if (node->IsEnter()) own = {{{nullptr, 0}, -1}};  // It is in some loop.
    for (const tf::Edge* edge : node->in_edges()) {
      const Node* source = edge->src();
      own.insert(all[source->id()].begin(), all[source->id()].end());
      if (!source->IsSwitch() || edge->IsControlEdge()) continue;
      const Value predicate = InputOf(source, 1);
      own.insert({{predicate.node, predicate.index}, edge->src_output()});
    }
  }
  return all;
}

// A constant that was made in the place of another node waits for that one's inputs, and would cut
// a chain in two. Where it always runs anyway, its readers can do the waiting.
void FreeConstants(tf::Graph& graph, const std::vector<Node*>& order,
                   const std::vector<Role>& roles, const std::vector<Conditions>& conditions) {
  const auto is_for_merge = [](const tf::Edge* edge) { return edge->dst()->IsMerge(); };
  for (const Node* node : order) {
    if (!node->IsConstant() || !conditions[node->id()].empty() ||
        absl::c_any_of(node->out_edges(), is_for_merge))
      continue;
    const std::vector<const tf::Edge*> controls(node->in_edges().begin(), node->in_edges().end());
    for (const tf::Edge* control : controls) {
      if (roles[control->src()->id()] == Role::kNone || roles[control->src()->id()] == Role::kSize)
        continue;
      for (const tf::Edge* edge : node->out_edges())
        graph.AddControlEdge(control->src(), edge->dst());
      graph.RemoveControlEdge(control);
    }
  }
}

// For each node's id, a number that it shares with the others of its chain, or -1.
//
// A node's level counts how often a path to it leaves a chain. No path between two nodes of one
// level leaves, so to merge them makes no cycle.
std::vector<int> FindChains(const std::vector<Node*>& order, const std::vector<Role>& roles,
                            const std::vector<Conditions>& conditions) {
  const auto can_join = [&](const Node* a, const Node* b) {
    return IsLink(roles[a->id()]) && IsLink(roles[b->id()]) && OnOneDevice(a, b) &&
           conditions[a->id()] == conditions[b->id()];
  };
  std::vector<int> levels(roles.size());
  std::vector<int> parents(roles.size());
  absl::c_iota(parents, 0);
  const auto root = [&](int id) {
    while (parents[id] != id) id = parents[id] = parents[parents[id]];
    return id;
  };
  for (const Node* node : order) {
    int& level = levels[node->id()];
    for (const tf::Edge* edge : node->in_edges()) {
      const int source = edge->src()->id();
      level = std::max(
          level, levels[source] + (IsLink(roles[source]) && !can_join(edge->src(), node) ? 1 : 0));
    }
    for (const tf::Edge* edge : node->in_edges()) {
      if (can_join(edge->src(), node) && levels[edge->src()->id()] == level)
        parents[root(edge->src()->id())] = root(node->id());
    }
  }

  std::set<int> convolving;
  for (const Node* node : order) {
    if (roles[node->id()] == Role::kConvolution) convolving.insert(root(node->id()));
  }
  std::vector<int> chains(roles.size(), -1);
  for (const Node* node : order) {
    if (convolving.count(root(node->id())) > 0) chains[node->id()] = root(node->id());
  }
  return chains;
}

// Settles what is at the edges of the chains, readers first:
// - A weight that only one chain needs becomes part of it, down to the reading of its variables.
// - A size goes wherever its Reshape went.
// - An Identity at the end stays out. A function ends with one that waits for its variables to be
// read, and so would make the chain wait for itself.
void SettleEdges(const std::vector<Node*>& order, const std::vector<Role>& roles,
                 const std::vector<Conditions>& conditions, std::vector<int>& chains) {
  std::vector<bool> precedes_chain(chains.size());  // Or is in one.
  for (auto next = order.rbegin(); next != order.rend(); ++next) {
    const Node* node = *next;
    std::set<int> readers;
    bool is_awaited = false;
    bool may_be_skipped = false;
    bool leads_to_chain = false;
    for (const tf::Edge* edge : node->out_edges()) {
      const int reader = edge->dst()->id();
      leads_to_chain |= precedes_chain[reader];
      if (edge->IsControlEdge() && !precedes_chain[reader]) {
        is_awaited |= edge->dst()->IsOp();  // That can wait for the chain instead.
      } else {
        readers.insert(OnOneDevice(edge->dst(), node) ? chains[reader] : -1);
        may_be_skipped |= conditions[reader] != conditions[node->id()];
      }
    }
    int& chain = chains[node->id()];
    const Role role = roles[node->id()];
    if (role == Role::kSize || (role == Role::kWeight && readers.size() == 1 &&
                                !(is_awaited && may_be_skipped) && CanTakeIn(node))) {
      chain = readers.size() == 1 ? *readers.begin() : -1;
    } else if (node->IsIdentity() && !leads_to_chain) {
      chain = -1;
    }
    precedes_chain[node->id()] = leads_to_chain || chain >= 0;
  }
}

struct Chain {
  std::vector<Node*> members;
  std::vector<std::string> definitions;
};

// Whether each _Arg's index will be its place in the call frame of an op that runs beside `node`.
// Each device's part of a function gets a frame of its own, with only its arguments.
bool KeepsArgumentIndices(const Editor& editor, const Node* node) {
  if (!editor.owns_call_frame()) return false;
  std::vector<int> indices;
  for (const Node* other : editor.graph().op_nodes()) {
    if (other->IsArg())
      indices.push_back(OnOneDevice(other, node) ? AttrOr(other, "index", -1) : -1);
  }
  absl::c_sort(indices);
  std::vector<int> places(indices.size());
  absl::c_iota(places, 0);
  return indices == places;
}

// What a chain reads from outside, in the order in which chain_members.h numbers it.
struct Sources {
  std::vector<Value> inputs;
  std::vector<Value> arguments;
};

// To run the _Args of a model's variables takes a tenth of a small network's time. TensorFlow drops
// those that nothing reads, so a chain takes the handles that only it needs from the call frame.
Sources FindSources(const Editor& editor, const Chain& chain, const std::set<const Node*>& inside) {
  const bool has_frame = KeepsArgumentIndices(editor, chain.members.back());
  const auto stays_inside = [&](const tf::Edge* edge) {
    return inside.count(edge->dst()) > 0 || edge->dst()->IsSink();
  };
  Sources sources;
  std::set<Outlet> seen;
  for (const Node* member : chain.members) {
    for (const Value& input : InputsOf(member)) {
      if (inside.count(input.node) > 0 || !seen.emplace(input.node, input.index).second) continue;
      const bool is_argument = has_frame && input.node->IsArg() && input.dt == tf::DT_RESOURCE &&
                               absl::c_all_of(input.node->out_edges(), stays_inside);
      (is_argument ? sources.arguments : sources.inputs).push_back(input);
    }
  }
  // One stays an input. TensorFlow would fold an op whose inputs are all constants, and run it for
  // that without the frame.
  if (!sources.arguments.empty()) {
    sources.inputs.push_back(sources.arguments.back());
    sources.arguments.pop_back();
  }
  return sources;
}

void Build(Editor& editor, const Chain& chain, const std::vector<Role>& roles) {
  const std::set<const Node*> inside(chain.members.begin(), chain.members.end());
  const Sources sources = FindSources(editor, chain, inside);
  std::map<Outlet, int> numbers;
  std::vector<int> weights;
  const auto number_source = [&](const Value& source) {
    const int number = static_cast<int>(numbers.size());
    numbers[{source.node, source.index}] = number;
    // Past the roles, it is an earlier chain.
    const auto id = static_cast<size_t>(source.node->id());
    if (source.dt == tf::DT_RESOURCE || (id < roles.size() && roles[id] == Role::kWeight))
      weights.push_back(number);
  };
  absl::c_for_each(sources.inputs, number_source);
  absl::c_for_each(sources.arguments, number_source);
  std::vector<int> arguments;
  arguments.reserve(sources.arguments.size());
  for (const Value& argument : sources.arguments)
    arguments.push_back(AttrOr(argument.node, "index", -1));

  std::vector<int> operands;
  std::vector<int> results;
  std::vector<Node*> roots;
  for (Node* member : chain.members) {
    for (const Value& input : InputsOf(member))
      operands.push_back(numbers.at({input.node, input.index}));
    const int number = static_cast<int>(numbers.size());
    numbers[{member, 0}] = number;
    const auto leaves = [&](const tf::Edge* edge) {
      return !edge->IsControlEdge() && inside.count(edge->dst()) == 0;
    };
    if (absl::c_none_of(member->out_edges(), leaves)) continue;
    roots.push_back(member);
    results.push_back(number);
  }
  if (roots.empty()) return;

  Node* last = chain.members.back();
  tf::NodeBuilder builder(editor.NameFor(last, "Chain"), "_TfopsChain");
  builder.Input(sources.inputs)
      .Attr("arguments", arguments)
      .Attr("N", static_cast<int>(results.size()))
      .Attr("members", chain.definitions)
      .Attr("operands", operands)
      .Attr("results", results)
      .Attr("weights", weights);
  Node* result = editor.Add(last, builder);
  if (!editor.status().ok()) return;

  // What waited for a member waits for the chain, which must not wait for itself.
  for (const Node* member : chain.members) {
    const std::vector<const tf::Edge*> edges(member->out_edges().begin(),
                                             member->out_edges().end());
    for (const tf::Edge* edge : edges) {
      if (!edge->IsControlEdge()) continue;
      if (inside.count(edge->dst()) == 0) editor.graph().AddControlEdge(result, edge->dst());
      editor.graph().RemoveControlEdge(edge);
    }
  }
  editor.Replace(chain.members, roots, result);
}

}  // namespace

void ChainLayers(Editor& editor) {
  std::vector<Node*> order;
  tf::GetReversePostOrder(editor.graph(), &order, tf::NodeComparatorID(),
                          [](const tf::Edge& edge) { return !edge.src()->IsNextIteration(); });
  const std::vector<Role> roles = FindRoles(editor, order);
  if (!absl::c_linear_search(roles, Role::kConvolution)) return;
  const std::vector<Conditions> conditions = FindConditions(editor.graph(), order);
  FreeConstants(editor.graph(), order, roles, conditions);
  std::vector<int> numbers = FindChains(order, roles, conditions);
  SettleEdges(order, roles, conditions, numbers);

  std::map<int, Chain> chains;
  for (Node* node : order) {
    if (numbers[node->id()] < 0) continue;
    Chain& chain = chains[numbers[node->id()]];
    chain.members.push_back(node);
    chain.definitions.push_back(MemberDef(node).SerializeAsString());
  }
  for (const auto& [number, chain] : chains) {
    if (editor.status().ok()) Build(editor, chain, roles);
  }
}

}  // namespace tfops::graph
