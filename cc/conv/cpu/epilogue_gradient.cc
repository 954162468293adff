#include "cc/conv/cpu/epilogue_gradient.h"

#include <algorithm>

#include "cc/base/integer.h"
#include "cc/conv/cpu/epilogue_gradient_kernel.h"

namespace tfops::conv {
namespace {

constexpr int64_t kTaskElements = 32 * kKiB;  // Less does not pay for waking a thread.
constexpr int64_t kMostSplits = 64;
constexpr int64_t kBlockChannels = 1024;  // Their running sums stay in L1.
// A running sum moves into a double after this many terms, so long sums lose no accuracy.
constexpr int64_t kRunLength = 256;

int64_t Splits(const EpilogueGradientProblem& p) {
  const int64_t most =
      std::min({kMostSplits, p.outer, p.outer * p.channels * p.inner / kTaskElements,
                kMiB / std::max<int64_t>(p.channels, 1)});
  return std::max<int64_t>(most, 1);
}

template <typename Storage>
class Summer {
 public:
  using T = Accumulator<Storage>;

  Summer(const EpilogueGradientProblem& problem, const EpilogueGradientOperands& operands,
         simd::Isa isa)
      : p_(problem),
        operands_(operands),
        kernel_(simd::KernelsFor<EpilogueGradientKernels>(isa)
                    .mask_and_sum[static_cast<int>(problem.dtype)]) {}

  void ChannelsLast(Range outer, Range channels, double* totals) const {
    for (int64_t row = outer.begin; row < outer.end; row += kRunLength) {
      T sums[kBlockChannels] = {};
      const int64_t rows = std::min(kRunLength, outer.end - row);
      kernel_(p_.activation, operands_,
              {row * p_.channels + channels.begin, rows, p_.channels, channels.size()}, sums);
      for (int64_t c = 0; c < channels.size(); ++c) totals[channels.begin + c] += sums[c];
    }
  }

  // Each plane is folded into a matrix, whose column sums are then added up.
  void ChannelsFirst(Range outer, Range channels, double* totals) const {
    constexpr int64_t kWidth = 32;
    for (int64_t image = outer.begin; image < outer.end; ++image) {
      for (int64_t c = channels.begin; c < channels.end; ++c) {
        for (int64_t done = 0; done < p_.inner; done += kRunLength * kWidth) {
          T sums[kWidth] = {};
          const int64_t offset = (image * p_.channels + c) * p_.inner + done;
          const int64_t count = std::min(kRunLength * kWidth, p_.inner - done);
          const int64_t rest = count % kWidth;
          kernel_(p_.activation, operands_, {offset, count / kWidth, kWidth, kWidth}, sums);
          kernel_(p_.activation, operands_, {offset + count - rest, 1, 0, rest}, sums);
          for (const T sum : sums) totals[c] += sum;
        }
      }
    }
  }

 private:
  const EpilogueGradientProblem& p_;
  const EpilogueGradientOperands& operands_;
  void (*kernel_)(Activation, const EpilogueGradientOperands&, EpilogueGradientRows, void*);
};

template <typename Storage>
void Run(const EpilogueGradientProblem& p, const EpilogueGradientOperands& operands, simd::Isa isa,
         double* totals, Executor& executor) {
  const Summer<Storage> summer(p, operands, isa);
  const int64_t splits = Splits(p);
  std::fill_n(totals, splits * p.channels, 0.0);
  if (p.outer * p.inner > 0) {
    const int64_t block = p.inner == 1 ? kBlockChannels : CeilDiv(kTaskElements, p.inner);
    const int64_t blocks = CeilDiv(p.channels, block);
    executor.ParallelFor(splits * blocks, [&](int64_t index, int) {
      const Range channels = PartOf(p.channels, block, index % blocks);
      const int64_t split = index / blocks;
      const Range outer = {split * p.outer / splits, (split + 1) * p.outer / splits};
      if (p.inner == 1) return summer.ChannelsLast(outer, channels, totals + split * p.channels);
      summer.ChannelsFirst(outer, channels, totals + split * p.channels);
    });
  }
  for (int64_t c = 0; c < p.channels; ++c) {
    double total = 0;
    for (int64_t split = 0; split < splits; ++split) total += totals[split * p.channels + c];
    static_cast<Storage*>(operands.bias_gradient)[c] =
        static_cast<Storage>(static_cast<Accumulator<Storage>>(total));
  }
}

}  // namespace

Status RunEpilogueGradient(const EpilogueGradientProblem& problem,
                           const EpilogueGradientOperands& operands, simd::Isa isa, Host& host) {
  const Result<std::byte*> totals =
      host.Workspace(Splits(problem) * problem.channels * kSizeOf<double>);
  TFOPS_RETURN_IF_ERROR(totals.status());
  VisitDType(problem.dtype, [&](auto zero) {
    Run<decltype(zero)>(problem, operands, isa, reinterpret_cast<double*>(*totals), host);
  });
  return {};
}

}  // namespace tfops::conv
