#include "cc/tensorflow/graph/chain_roles.h"

#include <optional>
#include <string>
#include <variant>

#include "absl/algorithm/container.h"
#include "cc/tensorflow/swapped/chain_links.h"

namespace tfops::graph {
namespace {

namespace op = network::op;

bool IsInteger(const Value& value) { return value.dt == tf::DT_INT32 || value.dt == tf::DT_INT64; }

// Where the batch is unknown, Keras reshapes x to [tf.shape(x)[0], *constants].
struct BatchAndSizes {
  std::vector<Node*> nodes;
  Shape sizes;
};

std::optional<BatchAndSizes> ReadBatchAndSizes(const Node* reshape) {
  if (reshape->type_string() != "Reshape") return std::nullopt;
  Node* pack = InputOf(reshape, 1).node;
  if (pack->type_string() != "Pack") return std::nullopt;
  Node* slice = InputOf(pack, 0).node;
  if (slice->type_string() != "StridedSlice") return std::nullopt;
  Node* shape = InputOf(slice, 0).node;
  if (shape->type_string() != "Shape") return std::nullopt;
  const Value x = InputOf(reshape, 0);
  bool matches = InputOf(shape, 0).node == x.node && InputOf(shape, 0).index == x.index &&
                 AttrOr(slice, "shrink_axis_mask", 0) == 1 &&
                 AttrOr(slice, "ellipsis_mask", 0) + AttrOr(slice, "new_axis_mask", 0) == 0 &&
                 ConstantIntegers(InputOf(slice, 1)) == Shape{0} &&
                 ConstantIntegers(InputOf(slice, 3)) == Shape{1};
  BatchAndSizes found = {{shape, slice, pack}, {}};
  for (int i = 1; i < pack->num_inputs() && matches; ++i) {
    const std::optional<Shape> size = ConstantIntegers(InputOf(pack, i));
    matches = size && size->size() == 1;
    if (matches) found.sizes.push_back(size->front());
  }
  for (const Node* node : found.nodes)
    matches &= node->out_edges().size() == 1 && OnOneDevice(node, reshape);
  return matches ? std::optional(found) : std::nullopt;
}

// Every stock kernel checks the rank of its integers, which their values alone do not show.
bool HasUsualRank(const Node* node, Value integers) {
  while (!integers.node->IsConstant()) integers = InputOf(integers.node, 0);
  const tf::TensorShape shape = AttrOr(integers.node, "value", tf::Tensor()).shape();
  if (node->type_string() == "Pad") return shape.dims() == 2 && shape.dim_size(1) == 2;
  return shape.dims() ==
         (node->type_string() == "ConcatV2" || node->type_string() == "ExpandDims" ? 0 : 1);
}

// Empty unless it takes float32 and constant integers, and only its first output is read.
std::vector<Link> ReadLinks(const Node* node) {
  const auto is_further_output = [](const tf::Edge* edge) { return edge->src_output() > 0; };
  const auto has_other_type = [](const Value& input) {
    return input.dt != tf::DT_FLOAT && !IsInteger(input);
  };
  if (node->num_outputs() == 0 || node->output_type(0) != tf::DT_FLOAT ||
      absl::c_any_of(node->out_edges(), is_further_output) ||
      absl::c_any_of(InputsOf(node), has_other_type)) {
    return {};
  }
  return LinksOf(MemberDef(node));
}

template <typename... Operations>
bool IsOneOf(const std::vector<Link>& links) {
  return !links.empty() && (std::holds_alternative<Operations>(links[0].operation) || ...);
}

bool IsFoldable(const std::vector<Link>& links) {
  return IsOneOf<op::Elementwise, op::Reshape, op::Squeeze, op::ExpandDims, op::Transpose,
                 op::Identity>(links);
}

bool HandsOn(const Node* node) { return node->IsIdentity() || node->IsControlFlow(); }

// The nodes that yield the handle of a variable that the graph may write. Its filter would be
// packed for a single use, and to hold its tensor would make each update copy it.
std::vector<bool> FindWritten(const tf::Graph& graph) {
  std::vector<bool> written(graph.num_node_ids());
  std::vector<const Node*> pending;
  const auto mark = [&](const Node* node) {
    if (!written[node->id()]) pending.push_back(node);
    written[node->id()] = true;
  };
  const auto carries_handle = [](const tf::Edge* edge) {
    return !edge->IsControlEdge() &&
           edge->src()->output_type(edge->src_output()) == tf::DT_RESOURCE;
  };
  for (const tf::Edge* edge : graph.edges()) {
    const Node* user = edge->dst();
    if (carries_handle(edge) && !HandsOn(user) && !user->IsRetval() &&
        user->type_string() != "ReadVariableOp")
      mark(edge->src());
  }
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const tf::Edge* edge : node->in_edges()) {
      if (carries_handle(edge) && HandsOn(node)) mark(edge->src());
    }
    for (const tf::Edge* edge : node->out_edges()) {
      if (carries_handle(edge) && HandsOn(edge->dst())) mark(edge->dst());
    }
  }
  return written;
}

// Training hands a filter to the op of an input gradient, or returns it for a tape to do so later.
// So one that anything else reads is taken to be trained.
bool IsOnlyFilter(const Node* filter) {
  return absl::c_all_of(filter->out_edges(), [](const tf::Edge* edge) {
    return edge->IsControlEdge() ||
           (edge->dst_input() == 1 && IsOneOf<op::Convolution, op::Dense>(ReadLinks(edge->dst())));
  });
}

}  // namespace

tf::NodeDef MemberDef(const Node* node) {
  tf::NodeDef def = node->def();
  // A kernel is made only for a node with as many inputs as its op has, whatever their names.
  def.clear_input();
  for (int i = 0; i < node->num_inputs(); ++i) def.add_input("input");
  if (const std::optional<BatchAndSizes> found = ReadBatchAndSizes(node)) {
    tf::AddNodeAttr(kIntegersAttr, found->sizes, &def);
    tf::AddNodeAttr(kKeepsBatchAttr, true, &def);
  } else if (node->num_inputs() > 1) {
    const Value last = InputOf(node, node->num_inputs() - 1);
    const std::optional<Shape> integers = IsInteger(last) ? ConstantIntegers(last) : std::nullopt;
    if (integers && HasUsualRank(node, last)) tf::AddNodeAttr(kIntegersAttr, *integers, &def);
  }
  return def;
}

bool CanTakeIn(const Node* weight) {
  return weight->type_string() == "ReadVariableOp" || IsFoldable(ReadLinks(weight));
}

std::vector<Role> FindRoles(const Editor& editor, const std::vector<Node*>& order) {
  const std::vector<bool> written = FindWritten(editor.graph());
  std::vector<Role> roles(editor.graph().num_node_ids(), Role::kNone);
  const auto is_weight = [&](const Value& value) {
    return roles[value.node->id()] == Role::kWeight;
  };
  const auto is_fixed = [&](const Value& value) { return is_weight(value) || IsInteger(value); };

  const auto role_of = [&](const Node* node) {
    if (node->num_outputs() == 0 || node->output_type(0) != tf::DT_FLOAT ||
        !editor.IsOnLocalCpu(node))
      return Role::kNone;
    if (node->IsConstant()) return Role::kWeight;
    if (node->type_string() == "ReadVariableOp")
      return written[InputOf(node, 0).node->id()] ? Role::kNone : Role::kWeight;
    if (node->IsSwitch() || node->IsEnter())
      return is_weight(InputOf(node, 0)) ? Role::kWeight : Role::kNone;
    const std::vector<Link> links = ReadLinks(node);
    if (links.empty()) return Role::kNone;
    if (IsFoldable(links) && absl::c_all_of(InputsOf(node), is_fixed)) return Role::kWeight;
    if (!IsOneOf<op::Convolution, op::Dense>(links)) return Role::kLayer;
    const Value filter = InputOf(node, 1);
    if (!is_weight(filter) || !IsOnlyFilter(filter.node)) return Role::kNone;
    return IsOneOf<op::Dense>(links) ? Role::kLayer : Role::kConvolution;
  };
  for (const Node* node : order) {
    roles[node->id()] = role_of(node);
    const std::optional<BatchAndSizes> found =
        roles[node->id()] == Role::kLayer ? ReadBatchAndSizes(node) : std::nullopt;
    for (const Node* helper : found ? found->nodes : std::vector<Node*>())
      roles[helper->id()] = Role::kSize;
  }
  return roles;
}

}  // namespace tfops::graph
