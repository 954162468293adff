// Every op, on either device: see runtime.h. Pointers are to that device's memory, enumerations are
// the core's own, and work on the GPU is only queued.
#include <algorithm>
#include <cstdint>

#include "cc/capi/standalone/runtime.h"
#include "cc/conv/cpu/convolve.h"
#include "cc/conv/cpu/epilogue_gradient.h"
#include "cc/cuda/conv.h"
#include "cc/cuda/epilogue_gradient.h"
#include "cc/cuda/gather.h"
#include "cc/cuda/transpose.h"
#include "cc/gather/gather.h"
#include "cc/gather/gradient.h"
#include "cc/layout/convert.h"
#include "cc/simd/isa.h"

namespace tfops::capi {

struct List {
  const int64_t* values;
  int64_t size;
};

struct ConvSpec {
  List input, filter, strides, dilations, paddings;
  const char* algorithm;
  DType dtype;
  conv::Layout layout;
  conv::Activation activation;
  bool allow_tf32;
};

struct GatherSpec {
  List params, indices;
  const char* mode;
  int64_t axis, batch_dims, index_bytes;
};

namespace {

Shape Read(List list) { return {list.values, list.values + list.size}; }

conv::Attributes AttributesOf(const ConvSpec& spec) {
  return {Read(spec.strides), Read(spec.dilations), conv::Padding::kExplicit, Read(spec.paddings),
          spec.layout};
}

Result<gather::Problem> ProblemOf(const GatherSpec& spec) {
  const Result<gather::Mode> mode = gather::ParseMode(spec.mode);
  if (!mode.ok()) return mode.status();
  return gather::MakeProblem(Read(spec.params), Read(spec.indices),
                             {spec.axis, spec.batch_dims, *mode});
}

// Calls on_gpu(problem, gpu) or on_cpu(problem, isa, cpu), if the problem is valid.
template <typename Problem, typename OnGpu, typename OnCpu>
const char* Run(bool use_gpu, const Result<Problem>& problem, OnGpu on_gpu, OnCpu on_cpu) {
  if (!problem.ok()) return Report(problem.status());
  if (!simd::ActiveIsa().ok()) return Report(simd::ActiveIsa().status());
  Gpu gpu;
  Cpu cpu;
  return Report(use_gpu ? on_gpu(*problem, gpu) : on_cpu(*problem, *simd::ActiveIsa(), cpu));
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// `sizes` has room for the input's rank.
const char* tfops_conv_output_shape(const ConvSpec& spec, int64_t* sizes) {
  const Result<Shape> shape =
      conv::OutputShape(Read(spec.input), Read(spec.filter), AttributesOf(spec));
  if (shape.ok()) std::copy(shape->begin(), shape->end(), sizes);
  return Report(shape.status());
}

const char* tfops_conv(bool use_gpu, const ConvSpec& spec, conv::Pass pass, const void* first,
                       const void* second, const void* bias, void* result) {
  const Result<conv::Algorithm> algorithm = conv::ParseAlgorithm(spec.algorithm);
  if (!algorithm.ok()) return Report(algorithm.status());
  conv::Operands operands = {first, second, result};
  if (pass == conv::Pass::kForward) operands.epilogue = {bias, spec.activation};
  return Run(
      use_gpu,
      conv::MakeProblem(Read(spec.input), Read(spec.filter), AttributesOf(spec), spec.dtype),
      [&](const conv::Problem& problem, Gpu& gpu) {
        return cuda::RunConv(problem, pass, {*algorithm, spec.allow_tf32}, operands, gpu);
      },
      [&](const conv::Problem& problem, simd::Isa isa, Cpu& cpu) {
        return conv::Convolve(problem, pass, *algorithm, operands, isa, cpu).status();
      });
}

const char* tfops_epilogue_gradient(bool use_gpu, DType dtype, conv::Activation activation,
                                    int64_t outer, int64_t channels, int64_t inner,
                                    const void* gradient, const void* output, void* masked,
                                    void* bias_gradient) {
  const Shape shape = {outer, channels, inner};
  const conv::EpilogueGradientOperands operands = {gradient, output, masked, bias_gradient};
  return Run(
      use_gpu,
      conv::MakeEpilogueGradientProblem(shape, shape, conv::Layout::kChannelsFirst, 1, activation,
                                        dtype),
      [&](const conv::EpilogueGradientProblem& problem, Gpu& gpu) {
        return cuda::RunEpilogueGradient(problem, operands, gpu);
      },
      [&](const conv::EpilogueGradientProblem& problem, simd::Isa isa, Cpu& cpu) {
        return conv::RunEpilogueGradient(problem, operands, isa, cpu);
      });
}

const char* tfops_gather(bool use_gpu, const GatherSpec& spec, int64_t element_bytes,
                         const void* params, const void* index_data, void* output) {
  const gather::Indices indices = {index_data, spec.index_bytes};
  return Run(
      use_gpu, ProblemOf(spec),
      [&](const gather::Problem& problem, Gpu& gpu) {
        return cuda::Gather(problem, element_bytes, params, indices, output, gpu);
      },
      [&](const gather::Problem& problem, simd::Isa, Cpu& cpu) {
        return gather::Gather(problem, element_bytes, params, indices, output, cpu);
      });
}

const char* tfops_gather_gradient(bool use_gpu, const GatherSpec& spec, DType dtype,
                                  const void* gradient, const void* index_data, void* result) {
  const gather::Indices indices = {index_data, spec.index_bytes};
  return Run(
      use_gpu, ProblemOf(spec),
      [&](const gather::Problem& problem, Gpu& gpu) {
        return cuda::GatherGradient(problem, dtype, gradient, indices, result, gpu);
      },
      [&](const gather::Problem& problem, simd::Isa isa, Cpu& cpu) {
        const gather::GradientPlan plan(problem, dtype, isa, cpu.threads());
        return plan.Run(indices, gradient, result, *cpu.Workspace(plan.workspace_bytes()), cpu);
      });
}

// From [batch, rows, columns] to [batch, columns, rows].
const char* tfops_transpose(bool use_gpu, int64_t batch, int64_t rows, int64_t columns,
                            int64_t element_bytes, const void* from, void* to) {
  return Run(
      use_gpu,
      layout::MakeProblem({batch, rows, columns}, layout::Direction::kNchwToNhwc, element_bytes),
      [&](const layout::Problem& problem, Gpu& gpu) {
        return cuda::Transpose(problem, from, to, gpu);
      },
      [&](const layout::Problem& problem, simd::Isa isa, Cpu& cpu) {
        layout::Convert(problem, from, to, isa, cpu);
        return Status();
      });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace tfops::capi
