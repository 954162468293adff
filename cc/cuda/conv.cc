#include "cc/cuda/conv.h"

#include "cc/base/integer.h"
#include "cc/cuda/conv_kernels.h"
#include "cc/cuda/pack.h"
#include "cc/cuda/staging.h"
#include "cc/cuda/window.h"

namespace tfops::cuda {
namespace {

using conv::Algorithm;
using conv::Pass;
using conv::Problem;

// The narrowest GEMM tile has 32 columns, which groups of four channels leave seven eighths empty.
// The depthwise kernels run along the groups instead, and want a few of those.
bool SuitsDepthwise(const Problem& p) {
  return p.groups > 1 &&
         (p.group_inputs == 1 ? p.groups >= 3 || p.group_outputs <= 4
                              : p.groups >= 4 && p.group_inputs <= 4 && p.group_outputs <= 4);
}

// The problem as the algorithm's kernels see it.
Problem Padded(Problem p, Algorithm algorithm) {
  const int64_t pack = kPackBytes / SizeOf(p.dtype);
  if (algorithm == Algorithm::kDepthwise) {
    p.groups = RoundUp(p.groups, pack);
  } else {
    p.group_inputs = RoundUp(p.group_inputs, pack);
    p.group_outputs = RoundUp(p.group_outputs, pack);
  }
  p.layout = conv::Layout::kChannelsLast;
  return p;
}

struct Arrangements {
  Arrangement input, filter, output, bias;
};

Arrangements Arrange(const Problem& p, const Problem& padded, Algorithm algorithm) {
  // `outer` and `inner` are followed by the groups and their channels, in the algorithm's order.
  const auto arrange = [&](Extent outer, Extent inner, int64_t Problem::* channels, int64_t step) {
    const Extent group = {p.groups, padded.groups, p.*channels * step};
    const Extent channel = {p.*channels, padded.*channels, step};
    return algorithm == Algorithm::kDepthwise ? Arrangement{outer, inner, channel, group}
                                              : Arrangement{outer, inner, group, channel};
  };
  const auto images = [&](int64_t pixels, int64_t Problem::* channels) {
    const int64_t all = p.groups * p.*channels;
    const bool last = p.layout == conv::Layout::kChannelsLast;
    return arrange({p.batch, p.batch, pixels * all}, {pixels, pixels, last ? all : 1}, channels,
                   last ? 1 : pixels);
  };
  const int64_t row = p.output_channels();
  return {images(p.input_pixels(), &Problem::group_inputs),
          arrange({p.taps(), p.taps(), p.group_inputs * row},
                  {p.group_inputs, padded.group_inputs, row}, &Problem::group_outputs, 1),
          images(p.output_pixels(), &Problem::group_outputs),
          arrange({}, {}, &Problem::group_outputs, 1)};
}

Status RunKernels(const Problem& padded, Pass pass, const ConvChoices& choices,
                  const conv::Operands& staged, Context& context) {
  if (pass == Pass::kInputGradient && !InputGradientPhases(padded).cover_input) {
    TFOPS_RETURN_IF_ERROR(
        context.Fill(staged.result, 0, padded.input_elements() * SizeOf(padded.dtype)));
  }
  if (choices.algorithm == Algorithm::kDepthwise) {
    return RunDepthwise(padded, pass, staged, context);
  }
  if (padded.dtype != DType::kFloat32 || choices.allow_tf32) {
    const Result<bool> has_tensor_cores = HasTensorCoresFor(padded.dtype, context);
    TFOPS_RETURN_IF_ERROR(has_tensor_cores.status());
    if (*has_tensor_cores) return RunGemmOnTensorCores(padded, pass, staged, context);
  }
  return RunGemmOnCudaCores(padded, pass, staged, context);
}

Status RunStaged(const Problem& p, Pass pass, const ConvChoices& choices,
                 const conv::Operands& operands, Context& context) {
  const Problem padded = Padded(p, choices.algorithm);
  const Arrangements all = Arrange(p, padded, choices.algorithm);
  const Arrangement& first = pass == Pass::kInputGradient ? all.output : all.input;
  const Arrangement& second = pass == Pass::kFilterGradient ? all.output : all.filter;
  const Arrangement& result = pass == Pass::kForward         ? all.output
                              : pass == Pass::kInputGradient ? all.input
                                                             : all.filter;
  const Stager stager(SizeOf(p.dtype), context);
  conv::Operands staged = operands;
  TFOPS_RETURN_IF_ERROR(stager.Stage(first, operands.first, &staged.first));
  TFOPS_RETURN_IF_ERROR(stager.Stage(second, operands.second, &staged.second));
  if (operands.epilogue.bias != nullptr) {
    TFOPS_RETURN_IF_ERROR(stager.Stage(all.bias, operands.epilogue.bias, &staged.epilogue.bias));
  }
  TFOPS_RETURN_IF_ERROR(stager.Reserve(result, operands.result, &staged.result));
  TFOPS_RETURN_IF_ERROR(RunKernels(padded, pass, choices, staged, context));
  return stager.Unstage(result, staged.result, operands.result);
}

// Says why, if the algorithm cannot serve the problem.
Status CheckServes(const Problem& p, Algorithm algorithm) {
  if (algorithm == Algorithm::kWinograd) return Error("it has no GPU kernel");
  if (algorithm == Algorithm::kDepthwise && p.groups == 1 && p.group_inputs > 1) {
    return Error("it needs groups, and all ", p.group_inputs, " input channels are in one");
  }
  return CheckFitsWindow(Padded(p, algorithm));
}

}  // namespace

Status RunConv(const Problem& problem, Pass pass, const ConvChoices& choices,
               const conv::Operands& operands, Context& context) {
  const Algorithm requested = choices.algorithm;
  // With an empty tensor there is nothing to multiply, and only a bias or zeros to write.
  if (requested == Algorithm::kNaive || problem.input_elements() == 0 ||
      problem.output_elements() == 0) {
    return RunNaive(problem, pass, operands, context);
  }

  const bool is_forced = requested != Algorithm::kAuto && requested != Algorithm::kDirect;
  const Algorithm algorithm = is_forced                 ? requested
                              : SuitsDepthwise(problem) ? Algorithm::kDepthwise
                                                        : Algorithm::kGemm;
  const Status serves = CheckServes(problem, algorithm);
  if (serves.ok()) {
    return RunStaged(problem, pass, {algorithm, choices.allow_tf32}, operands, context);
  }
  if (!is_forced) return RunNaive(problem, pass, operands, context);
  return Error("algorithm '", Name(requested),
               "' cannot serve this convolution on a GPU: ", serves.message());
}

}  // namespace tfops::cuda
