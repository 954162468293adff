// Times each microkernel alone, in float32 on one core, on operands that stay in cache. A share of
// the peak is against bare multiply-adds that take turns with the kernel.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <set>
#include <string>

#include "cc/conv/cpu/epilogue_gradient_kernel.h"
#include "cc/conv/cpu/gemm/gemm_choice.h"
#include "cc/conv/cpu/winograd/winograd_kernel.h"
#include "cc/simd/convert_kernel.h"
#include "cc/simd/peak.h"
#include "tests/cc/kernel_cases.h"

namespace tfops::conv {
namespace {

// Calls a second, over about a millisecond.
template <typename Run>
double Rate(Run run) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  std::chrono::duration<double> elapsed{};
  double calls = 0;
  for (; elapsed.count() < 1e-3; calls += 16, elapsed = Clock::now() - start) {
    for (int i = 0; i < 16; ++i) run();
  }
  return calls / elapsed.count();
}

class Bench {
 public:
  explicit Bench(simd::Isa isa)
      : isa_(isa), gemm_(Get<GemmKernels<float>>()), lanes_(gemm_.vector_lanes) {}

  void Products() const {
    for (int64_t columns = lanes_; columns <= gemm_.widest_panel * lanes_; columns += lanes_) {
      for (const int64_t depth : {32, 256}) {
        ProductCase<float> test(48, columns, depth, 1, 0);
        const Gemm<float> gemm = test.AsGemm(columns);
        const std::string shape = Concat(" 48 x ", columns, " x ", depth);
        Time("multiply" + shape, 48 * columns * depth, [&] { gemm_.multiply(gemm); });
        if (!simd::MultipliesPairs(isa_)) continue;
        Time("multiply_pairs" + shape, 96 * columns * depth, [&] { gemm_.multiply_pairs(gemm); });
      }
    }
    const auto& thin = Get<ThinKernels>();
    for (const int64_t width : {1, 2, 3}) {
      const ThinReductionCase reduction(thin, 48, width, kThinDepthUnit);
      const int64_t columns = reduction.columns;
      const ThinProductCase product(48, columns, kThinDepthUnit, columns);
      const std::string size = Concat(" 48 x ", columns, " x ", kThinDepthUnit);
      const int64_t terms = 48 * columns * kThinDepthUnit;
      Time("thin product" + size, terms, [&] { thin.multiply(product.product); });
      Time("thin reduction" + size, terms, [&] { thin.reduce(reduction.product); });
    }
    const auto& strips = Get<StripKernels>();
    for (const int64_t width : {1, 2, 3}) {
      const StripCase test(strips, 1, 48, width, strips.most_depth);
      Time(Concat("strips 48 x ", test.columns, " x ", strips.most_depth),
           48 * test.columns * strips.most_depth, [&] { strips.multiply(test.product); });
    }
    for (const int64_t columns : {1, 4}) {
      const ProductCase<float> test(16, columns, 25, lanes_, 0);
      Time(Concat("multiply_lanewise 16 x ", columns, " x 25"), 16 * columns * 25 * lanes_,
           [&] { gemm_.multiply_lanewise(test.AsLanewise()); });
    }
    for (const int64_t columns : {1, 3}) {
      const DotCase<float> test(16, columns, 128);
      Time(Concat("dots 16 x ", columns, " x 256"), 16 * columns * 256,
           [&] { Get<DotKernels<float>>().multiply(test.dots); });
    }
    for (const int64_t length : {1, 21, 251}) {
      const ScatterCase<float> test(16, length, 3, lanes_);
      Time(Concat("scatter 16 x 3 x ", length), 0,
           [&] { Get<ScatterKernels<float>>().add(test.scatter); });
    }
  }

  // The terms that they leave out count too, so they can exceed the peak.
  void SparseProducts() const {
    const int64_t widest = Get<SparseKernels>().tile_panels * gemm_.widest_panel * lanes_;
    for (const int64_t columns :
         std::set{kLeastSparseColumns, kSparseTileVectors * lanes_, widest}) {
      for (const int percent : {25, 50, 75}) {
        const SparseCase product(isa_, 144, columns, 128, percent / 100.0, false,
                                 columns == widest);
        const SparseStripCase strips(isa_, 1, 144, columns / lanes_, 128, percent / 100.0);
        const std::string size = Concat(" 144 x ", columns, " x 128, ", percent, "% full");
        Time("sparse" + size, 144 * columns * 128, [&] { product.MultiplySparsely(); });
        Time("sparse strips" + size, 144 * columns * 128, [&] { strips.MultiplySparsely(); });
      }
    }
  }

  void Depthwise() const {
    const auto& kernels = Get<DepthwiseKernels>();
    for (const auto& [taps, stride, turns] :
         {std::array<int64_t, 3>{3, 1, 1}, {3, 2, 1}, {5, 1, 1}, {7, 1, 1}, {3, 1, 4}}) {
      if (turns > kernels.most_turns) continue;
      const SlideCase test(taps, stride, turns, 48, 28, taps, lanes_);
      const std::string shape =
          Concat(" ", taps, " x ", taps, ", stride ", stride, ", groups of ", turns);
      const int64_t terms = taps * taps * turns * 48 * 28;
      Time("correlate" + shape, terms,
           [&] { kernels.correlate(test.slide, test.filter.data(), {}, test.target.data()); });
      Time("reduce" + shape, terms,
           [&] { kernels.reduce(test.slide, test.gradient.data(), test.filter.data()); });
    }
  }

  void Pictures() const {
    for (const int64_t sources : {1, kColours}) {
      const PictureCase test(sources, 32, 1, 48, {0, kPictureTaps}, 1, 1);
      Time(Concat("picture 48 x 32 x ", 9 * sources), sources * 9 * 48 * 32,
           [&] { Get<PictureKernels>().correlate(test.row); });
    }
  }

  void Bands() const {
    const auto& kernels = Get<BandKernels>();
    const BandCase test(kBandRows, 28, 48, {}, 0, lanes_);
    const int64_t terms = int64_t{kBandTaps} * kBandTaps * kBandRows * 28 * 48;
    Time("correlate 3 x 3, in bands", terms,
         [&] { kernels.correlate(test.plane, test.filter.data(), {}, test.target.data()); });
    Time("reduce 3 x 3, in bands", terms,
         [&] { kernels.reduce(test.plane, test.gradient.data(), test.filter.data()); });
  }

  void Winograd() const {
    constexpr int64_t kChannels = 48;
    for (const WinogradTransforms<float>& t : Get<WinogradKernels<float>>().variants) {
      const Integers<float> from(t.positions() * kChannels), to(from.size());
      const int64_t row = t.inputs()[2] * kChannels;
      const std::string tile =
          Concat(" F(", t.outputs[1], "x", t.outputs[2], ", ", t.taps[1], "x", t.taps[2], ")");
      const auto time = [&](const char* name, auto transform, const Point& size) {
        Time(name + tile, 0, [&] {
          transform({{from.data(), row, kChannels}, {0, size[1]}, {0, size[2]}}, kChannels,
                    to.data(), kChannels);
        });
      };
      time("from_input", t.from_input, t.inputs());
      time("from_filter", t.from_filter, t.taps);
      time("from_output_gradient", t.from_output_gradient, t.outputs);
      Time("to_output" + tile, 0, [&] {
        t.to_output(from.data(), kChannels, kChannels, {},
                    {{to.data(), row, kChannels}, {0, t.outputs[1]}, {0, t.outputs[2]}});
      });
      Time("to_filter_gradient" + tile, 0, [&] {
        t.to_filter_gradient(from.data(), kChannels, kChannels, {to.data(), row, kChannels});
      });
    }
  }

  void Conversions() const {
    const Integers<float> from(32 * 64), to(from.size());
    for (const auto& [name, dtype] :
         {std::pair{"float16", DType::kFloat16}, {"bfloat16", DType::kBFloat16}}) {
      const auto time = [&, name = name](const char* verb, simd::ConvertFunction convert) {
        Time(Concat(verb, " 32 x 48 ", name), 0,
             [&] { convert(from.data(), 64, to.data(), 64, 32, 48); });
      };
      time("widen", Get<simd::ConvertKernels>().widen[static_cast<int>(dtype)]);
      time("narrow", Get<simd::ConvertKernels>().narrow[static_cast<int>(dtype)]);
    }
    if (simd::MultipliesPairs(isa_))
      Time("pair 1024", 0, [&] { gemm_.pair(from.data(), &from[1024], to.data(), 1024); });
  }

  void EpilogueGradient() const {
    const Integers<float> gradient(32 * 64), output(gradient.size()), masked(gradient.size()),
        sums(64);
    const auto run = Get<EpilogueGradientKernels>().mask_and_sum[static_cast<int>(DType::kFloat32)];
    Time("mask_and_sum 32 x 48", 0, [&] {
      run(Activation::kRelu, {gradient.data(), output.data(), masked.data(), nullptr},
          {0, 32, 64, 48}, sums.data());
    });
  }

 private:
  template <typename Table>
  const Table& Get() const {
    return simd::KernelsFor<Table>(isa_);
  }

  // `terms` is the number of multiply-adds in a call, or 0 if the kernel has another job.
  template <typename Run>
  void Time(const std::string& name, int64_t terms, Run run) const {
    const auto peak = [this] { return Get<simd::PeakKernels>().multiply_add(1000); };
    double best = 0;
    double best_peak = 0;
    for (int turn = 0; turn < 10; ++turn) {
      best = std::max(best, Rate(run));
      best_peak = std::max(best_peak, Rate(peak) * static_cast<double>(peak()));
    }
    std::printf("%-8s %-42s %9.0f ns", Name(isa_), name.c_str(), 1e9 / best);
    if (terms > 0)
      std::printf(" %4.0f%% of peak", 200 * static_cast<double>(terms) * best / best_peak);
    std::puts("");
  }

  simd::Isa isa_;
  const GemmKernels<float>& gemm_;
  int64_t lanes_;
};

}  // namespace
}  // namespace tfops::conv

int main() {  // NOLINT(bugprone-exception-escape): without memory there is nothing to time.
  for (const tfops::simd::Isa isa : tfops::simd::SupportedIsas()) {
    const tfops::conv::Bench bench(isa);
    bench.Products();
    bench.SparseProducts();
    bench.Pictures();
    bench.Depthwise();
    bench.Bands();
    bench.Winograd();
    bench.Conversions();
    bench.EpilogueGradient();
  }
}
