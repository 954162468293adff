#include "cc/gather/problem.h"

#include <algorithm>

#include "cc/base/integer.h"

namespace tfops::gather {
namespace {

int64_t Rank(const Shape& shape) { return static_cast<int64_t>(shape.size()); }

std::string Describe(const Shape& params, const Shape& indices) {
  return Concat(" (params ", ToString(params), ", indices ", ToString(indices), ")");
}

}  // namespace

Result<Mode> ParseMode(const std::string& name) {
  if (name == "raise") return Mode::kRaise;
  if (name == "negative") return Mode::kNegative;
  if (name == "clip") return Mode::kClip;
  if (name == "zero") return Mode::kZero;
  return Error("mode must be 'raise', 'negative', 'clip' or 'zero', got '", name, "'");
}

Result<Attributes> Normalize(const Shape& params, const Shape& indices, Attributes attributes) {
  const auto refuse = [&](const auto&... parts) {
    return Error(parts..., Describe(params, indices));
  };
  int64_t& axis = attributes.axis;
  int64_t& batch_dims = attributes.batch_dims;
  if (params.empty()) return refuse("params must have rank 1 or more");
  if (batch_dims < -Rank(indices) || batch_dims > Rank(indices)) {
    return refuse("batch_dims must be in [", -Rank(indices), ", ", Rank(indices), "], got ",
                  batch_dims);
  }
  if (axis < -Rank(params) || axis >= Rank(params)) {
    return refuse("axis must be in [", -Rank(params), ", ", Rank(params), "), got ", axis);
  }
  if (batch_dims < 0) batch_dims += Rank(indices);
  if (axis < 0) axis += Rank(params);
  if (axis < batch_dims) {
    return refuse("axis must not be a batch axis, got axis ", axis, " with batch_dims ",
                  batch_dims);
  }
  if (!std::equal(params.begin(), params.begin() + batch_dims, indices.begin(), SizesAgree)) {
    return refuse("with batch_dims ", batch_dims,
                  ", params and indices must agree in that many leading sizes");
  }
  return attributes;
}

Result<Shape> OutputShape(const Shape& params, const Shape& indices, const Attributes& attributes) {
  TFOPS_RETURN_IF_ERROR(CheckShape("params tensor", params));
  TFOPS_RETURN_IF_ERROR(CheckShape("indices tensor", indices));
  const Result<Attributes> at = Normalize(params, indices, attributes);
  if (!at.ok()) return at.status();

  Shape output(params.begin(), params.begin() + at->axis);
  for (int64_t i = 0; i < at->batch_dims; ++i) {
    if (output[i] == kUnknownSize) output[i] = indices[i];
  }
  output.insert(output.end(), indices.begin() + at->batch_dims, indices.end());
  output.insert(output.end(), params.begin() + at->axis + 1, params.end());
  TFOPS_RETURN_IF_ERROR(CheckShape("output", output));
  return output;
}

Status CheckOutputGradient(const Shape& gradient, const Shape& output) {
  if (Compatible(gradient, output)) return {};
  return Error("grad must have the shape of the gather's output, ", ToString(output), ", got ",
               ToString(gradient));
}

Result<Problem> MakeProblem(const Shape& params, const Shape& indices,
                            const Attributes& attributes) {
  TFOPS_RETURN_IF_ERROR(OutputShape(params, indices, attributes).status());
  if (!IsKnown(params) || !IsKnown(indices)) {
    return Error("every size must be known", Describe(params, indices));
  }
  const Attributes at = *Normalize(params, indices, attributes);
  Problem problem;
  problem.batch = ElementsIn(params, 0, at.batch_dims);
  problem.outer = ElementsIn(params, at.batch_dims, at.axis);
  problem.limit = params[at.axis];
  problem.count = ElementsIn(indices, at.batch_dims, indices.size());
  problem.inner = ElementsIn(params, at.axis + 1, params.size());
  problem.mode = at.mode;
  problem.axis = at.axis;
  problem.indices_shape = indices;
  return problem;
}

Status BadIndex(const Problem& problem, int64_t position, int64_t index) {
  Shape subscripts = problem.indices_shape;
  for (auto subscript = subscripts.rbegin(); subscript != subscripts.rend(); ++subscript) {
    *subscript = TakeDigit(position, *subscript);
  }
  const int64_t least = problem.mode == Mode::kNegative ? -problem.limit : 0;
  const bool meant_from_end = index < 0 && index >= -problem.limit;
  return Error("indices", subscripts.empty() ? "" : ToString(subscripts), " = ", index,
               " is not in [", least, ", ", problem.limit, "), the range of axis ", problem.axis,
               " of params", meant_from_end ? ". To count from the end, use mode='negative'" : "");
}

}  // namespace tfops::gather
