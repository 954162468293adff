// Each microkernel alone against its contract, over every tail, on every instruction set.
#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <vector>

#include "cc/conv/cpu/winograd/winograd_kernel.h"
#include "cc/simd/convert_kernel.h"
#include "tests/cc/kernel_cases.h"

namespace tfops::conv {
namespace {

class Kernel : public testing::TestWithParam<simd::Isa> {
 protected:
  template <typename Table>
  static const Table& Get() {
    return simd::KernelsFor<Table>(GetParam());
  }

  template <typename T>
  static int64_t Lanes() {
    return Get<GemmKernels<T>>().vector_lanes;
  }

  // Deals the case its options by `variant`, and returns what C must then hold.
  template <typename T>
  static std::vector<T> Prepare(ProductCase<T>& test, int64_t lanes, int64_t variant) {
    Product<T>& p = test.product;
    p.accumulate = TakeDigit(variant, 2) == 1;
    p.epilogue.bias = TakeDigit(variant, 2) == 1 ? test.bias.data() : nullptr;
    p.epilogue.activation = static_cast<Activation>(variant % 3);
    std::vector<T> expected = test.c.Values();
    for (int64_t i = 0; i < test.c.size(); ++i) {
      const int64_t m = i / p.b_step;
      const int64_t n = i % p.b_step;
      T sum = (p.accumulate ? expected[i] : 0) + (p.epilogue.bias != nullptr ? test.bias[n] : 0);
      for (int64_t k = 0; k < test.depth(); ++k)
        sum += p.a[m][k * lanes + n % lanes] * p.b[k * p.b_step + n];
      expected[i] = Activate(p.epilogue.activation, sum);
    }
    return expected;
  }

  template <typename T>
  static void CheckMultiply() {
    const auto& kernels = Get<GemmKernels<T>>();
    for (int64_t vectors = 1; vectors <= kernels.widest_panel; ++vectors) {
      const int64_t panel = vectors * Lanes<T>();
      for (int64_t rows = 1; rows <= 17; ++rows) {
        for (int64_t columns = panel - Lanes<T>() + 1; columns <= panel + 1; ++columns) {
          ProductCase<T> test(rows, columns, 1 + (7 * rows + columns) % 37, 1, Lanes<T>() - 1);
          const std::vector<T> expected = Prepare(test, 1, rows + columns);
          kernels.multiply(test.AsGemm(panel, 2));
          ASSERT_EQ(test.c.Values(), expected) << rows << " x " << columns << " by " << panel;
        }
      }
    }
  }

  // A panel without gaps has kernels of its own, which differ in the stretches that they take, and
  // in whether they pause for the lookahead.
  template <typename T>
  static void CheckDenseGemm() {
    const auto& kernels = Get<GemmKernels<T>>();
    for (int64_t vectors = 1; vectors <= kernels.widest_panel; ++vectors) {
      for (int64_t rows = 1; rows <= 17; ++rows) {
        for (const int64_t depth : {3, 4, 7, 9, 26, 27, 32, 68, 131}) {
          for (int64_t options = 0; options < 12; ++options) {
            const int64_t panel = vectors * Lanes<T>();
            ProductCase<T> test(rows, panel, depth, 1, Lanes<T>() - 1);
            const std::vector<T> expected = Prepare(test, 1, rows + options);
            Gemm<T> gemm = test.AsGemm(panel, 1 + options / 4);
            gemm.streams = (options & 1) != 0;
            if ((options & 2) != 0)
              test.lookahead.Add(reinterpret_cast<const std::byte*>(test.b.data()), 3, 0, 3000);
            kernels.multiply(gemm);
            ASSERT_EQ(test.c.Values(), expected)
                << rows << " x " << panel << " x " << depth << ", options " << options;
          }
        }
      }
    }
  }

  template <typename T>
  static void CheckLanewise() {
    for (int64_t rows = 1; rows <= 17; ++rows) {
      for (int64_t columns = 1; columns <= 5; ++columns) {
        for (int64_t lanes = 2; lanes <= Lanes<T>() + 2; ++lanes) {
          ProductCase<T> test(rows, columns, 1 + rows % 5, lanes, Lanes<T>() - 1);
          const std::vector<T> expected = Prepare(test, lanes, rows + columns + lanes);
          Get<GemmKernels<T>>().multiply_lanewise(test.AsLanewise());
          ASSERT_EQ(test.c.Values(), expected) << rows << " x " << columns << " x " << lanes;
        }
      }
    }
  }

  template <typename T>
  static void CheckDots() {
    for (int64_t length = Lanes<T>(); length <= 3 * Lanes<T>(); ++length) {
      for (int64_t columns = 1; columns <= 2 * kDotColumns + 1; ++columns) {
        DotCase<T> test(1 + (length + columns) % (2 * kDotRows + 1), columns, length);
        Epilogue<T>& epilogue = test.dots.epilogue;
        epilogue = {length % 2 == 0 ? test.bias.data() : nullptr,
                    static_cast<Activation>(length % 3)};
        // Where the last vector overlaps the one before, an infinity must not meet a zero.
        test.b[length - Lanes<T>()] = 1;
        test.a[2 * length - Lanes<T>()] = columns == 1 ? INFINITY : 2;
        std::vector<T> expected(test.c.size());
        for (int64_t i = 0; i < test.c.size(); ++i) {
          T sum = epilogue.bias != nullptr ? test.bias[i % columns] : 0;
          for (int64_t k = 0; k < 2 * length; ++k) {
            sum += test.a_rows[i / columns][test.offsets[k / length] + k % length] *
                   test.b[i % columns * 2 * length + k];
          }
          expected[i] = Activate(epilogue.activation, sum);
        }
        Get<DotKernels<T>>().multiply(test.dots);
        ASSERT_EQ(test.c.Values(), expected) << columns << " columns, runs of " << length;
      }
    }
  }

  template <typename T>
  static void CheckScatter() {
    for (int64_t length = 1; length <= 2 * Lanes<T>() + 3; ++length) {
      for (const int64_t step : {1, 3, 40}) {
        const ScatterCase<T> test(5, length, step, Lanes<T>());
        std::vector<T> expected = test.sums.Values();
        for (int64_t i = 0; i < 5 * 3 * length; ++i) {
          expected[i / (3 * length) * step + test.offsets[i / length % 3] + i % length] +=
              test.products[i];
        }
        Get<ScatterKernels<T>>().add(test.scatter);
        ASSERT_EQ(test.sums.Values(), expected) << length << ", " << step << " apart";
      }
    }
  }

  static void CheckSlide(int64_t taps, int64_t stride, int64_t turns, int64_t channels,
                         int64_t width, bool accumulates = false) {
    SCOPED_TRACE(
        Concat(taps, " taps, stride ", stride, ", ", turns, " turns, ", width, " x ", channels));
    SlideCase test(taps, stride, turns, channels, width, 2, Lanes<float>());
    Slide& s = test.slide;
    // No padding, or some on either side, or more than half a filter.
    s.margin = (width + channels / 8) % (taps / 2 + 2);
    s.accumulate = accumulates;
    s.from_memory = width % 2 == 1;
    std::vector<float> target =
        s.accumulate ? test.target.Values() : std::vector<float>(test.target.size());
    std::vector<float> filter = test.filter.Values();
    for (int64_t i = 0; i < test.target.size(); ++i) {
      for (int64_t line = 0; line < 2 * turns * taps; ++line) {
        const int64_t column = i / channels * stride + line % taps - s.margin;
        if (column < 0 || column >= s.source_width) continue;
        const float x = s.pairs[line / taps / turns]
                            .source[column * channels + (i % channels ^ line / taps % turns)];
        target[i] += x * test.filter[line * s.filter_pitch + i % channels];
        filter[line * s.filter_pitch + i % channels] += x * test.gradient[i];
      }
    }
    Get<DepthwiseKernels>().correlate(s, test.filter.data(), {}, test.target.data());
    EXPECT_EQ(test.target.Values(), target);
    Get<DepthwiseKernels>().reduce(s, test.gradient.data(), test.filter.data());
    for (int64_t i = 0; i < test.filter.size(); ++i) {
      if (i % s.filter_pitch >= channels) filter[i] = test.filter[i];
    }
    EXPECT_EQ(test.filter.Values(), filter);
  }

  static void CheckPicture(const PictureCase& test) {
    const PictureRow& r = test.row;
    std::vector<float> expected = test.target.Values();
    for (int64_t i = 0; i < r.target_width * r.targets; ++i) {
      const int64_t pixel = i / r.targets, channel = i % r.targets;
      float sum = r.epilogue.bias != nullptr ? r.epilogue.bias[channel] : 0;
      ForEachPoint({r.filter_rows.size(), kPictureTaps, r.sources}, [&](const Point& term) {
        const auto [row, tap, source] = term;
        const int64_t x = pixel * r.stride + tap - r.margin;
        if (x < 0 || x >= r.source_width) return;
        const int64_t weight =
            ((r.filter_rows.begin + row) * kPictureTaps + tap) * r.sources + source;
        sum += r.source[row * r.source_row_pitch + x * r.sources + source] *
               r.filter[weight * r.targets + channel];
      });
      expected[pixel * r.target_pitch + channel] = Activate(r.epilogue.activation, sum);
    }
    Get<PictureKernels>().correlate(r);
    ASSERT_EQ(test.target.Values(), expected);
  }

  static void CheckBands(const BandCase& test, Epilogue<float> epilogue) {
    const BandedPlane& p = test.plane;
    std::vector<float> target = test.target.Values(), filter = test.filter.Values();
    ForEachPoint({p.rows.target_size, p.columns.target_size, p.channels}, [&](const Point& point) {
      const auto [row, column, channel] = point;
      const int64_t at = row * p.rows.target_pitch + column * p.columns.target_pitch + channel;
      float sum = epilogue.bias != nullptr ? epilogue.bias[channel] : 0;
      for (int tap = 0; tap < kBandTaps * kBandTaps; ++tap) {
        const int64_t y = row + tap / kBandTaps - p.rows.margin;
        const int64_t x = column + tap % kBandTaps - p.columns.margin;
        if (y < 0 || y >= p.rows.source_size || x < 0 || x >= p.columns.source_size) continue;
        const float value =
            p.source[y * p.rows.source_pitch + x * p.columns.source_pitch + channel];
        sum += value * test.filter[tap * p.filter_pitch + channel];
        filter[tap * p.filter_pitch + channel] += value * test.gradient[at];
      }
      target[at] = Activate(epilogue.activation, sum);
    });
    if (p.channels >= Get<BandKernels>().least_channels) {
      Get<BandKernels>().correlate(p, test.filter.data(), epilogue, test.target.data());
      ASSERT_EQ(test.target.Values(), target);
    }
    Get<BandKernels>().reduce(p, test.gradient.data(), test.filter.data());
    for (int64_t i = 0; i < test.filter.size(); ++i) {
      if (i % p.filter_pitch >= p.channels) filter[i] = test.filter[i];
    }
    ASSERT_EQ(test.filter.Values(), filter);
  }
};

TEST_P(Kernel, Multiply) {
  CheckMultiply<float>();
  CheckMultiply<double>();
}

TEST_P(Kernel, MultiplyLanewise) {
  CheckLanewise<float>();
  CheckLanewise<double>();
}

TEST_P(Kernel, Dots) {
  CheckDots<float>();
  CheckDots<double>();
}

TEST_P(Kernel, Scatter) {
  CheckScatter<float>();
  CheckScatter<double>();
}

// Each word is paired with itself, so every term counts twice.
TEST_P(Kernel, MultiplyPairs) {
  if (!simd::MultipliesPairs(GetParam())) GTEST_SKIP() << "this set has no such kernel";
  const auto& kernels = Get<GemmKernels<float>>();
  for (int64_t columns = 1; columns <= 65; ++columns) {
    ProductCase<float> test(1 + columns % 17, columns, 32, 1, 16);
    std::vector<float> expected = Prepare(test, 1, 0);
    for (float& sum : expected) sum *= 2;
    for (float* data : {test.a.data(), test.b.data()}) {
      kernels.pair(data, data, data, data == test.a.data() ? test.a.size() : test.b.size());
    }
    kernels.multiply_pairs(test.AsGemm(64));
    ASSERT_EQ(test.c.Values(), expected) << columns;
  }
}

TEST_P(Kernel, DenseGemm) {
  CheckDenseGemm<float>();
  CheckDenseGemm<double>();
}

TEST_P(Kernel, ThinProducts) {
  for (int64_t rows = 1; rows <= 2 * kThinRowUnit + 1; ++rows) {
    for (int64_t vectors = 1; vectors <= Get<GemmKernels<float>>().widest_panel; ++vectors) {
      const int64_t panel = vectors * Lanes<float>();
      ThinProductCase test(rows, 1 + rows * 7 % (3 * panel), 1 + (rows + vectors) % 11, panel);
      const bool activates = rows % 2 == 1;
      if (activates) test.product.epilogue = {test.bias.data(), Activation::kRelu};
      const ThinProduct& p = test.product;
      std::vector<float> expected = test.c.Values();
      for (int64_t i = 0; i < rows * p.columns; ++i) {
        const int64_t m = i / p.columns, n = i % p.columns;
        const int64_t left = n - n % panel;
        const int64_t pitch = std::min(panel, RoundUp(p.columns - left, Lanes<float>()));
        float sum = 0;
        for (int64_t k = 0; k < p.depth; ++k)
          sum += p.a[m * p.a_pitch + k] * p.b[left * p.depth + k * pitch + n - left];
        expected[m * p.c_pitch + n] = activates ? std::max(sum + test.bias[n], 0.0f) : sum;
      }
      Get<ThinKernels>().multiply(p);
      ASSERT_EQ(test.c.Values(), expected) << rows << " x " << vectors;
    }
  }
}

TEST_P(Kernel, ThinReductions) {
  const auto& kernels = Get<ThinKernels>();
  for (int64_t rows = 1; rows <= 17; ++rows) {
    for (int64_t width = 1; width <= 7; ++width) {
      const ThinReductionCase test(kernels, rows, width,
                                   std::array{1, 7, 96, 203}[(rows + width) % 4]);
      const ThinReduction& p = test.product;
      std::vector<float> expected = test.c.Values();
      for (int64_t i = 0; i < test.c.size(); ++i) {
        for (int64_t k = 0; k < p.depth; ++k)
          expected[i] +=
              p.a[k * p.a_pitch + i / test.columns] * p.b[k * p.b_pitch + i % test.columns];
      }
      kernels.reduce(p);
      ASSERT_EQ(test.c.Values(), expected) << rows << " x " << width;
    }
  }
}

TEST_P(Kernel, Strips) {
  const auto& kernels = Get<StripKernels>();
  for (const int64_t depth : {int64_t{1}, int64_t{7}, int64_t{36}, kernels.most_depth}) {
    for (int64_t variant = 0; variant < 42; ++variant) {
      const int64_t rows = (1 + variant % 3) * std::max(kMostStripTileRows, kernels.vector_lanes);
      StripCase test(kernels, variant % 5 == 0 ? 3 : 1, rows, 1 + variant % 7, depth);
      const bool adds = variant % 2 == 1;
      if (adds) test.product.added = test.added.data();
      test.lookahead.Add(reinterpret_cast<const std::byte*>(test.b.data()), 3, 0, 3000);
      std::vector<float> expected = test.added.Values();
      for (int64_t i = 0; i < test.c.size(); ++i) {
        if (!adds) expected[i] = 0;
        const int64_t row = i / test.columns;
        for (int64_t k = 0; k < depth; ++k) {
          expected[i] += test.a[(row / rows * depth + k) * rows + row % rows] *
                         test.b[k * test.columns + i % test.columns];
        }
      }
      kernels.multiply(test.product);
      ASSERT_EQ(test.c.Values(), expected) << rows << " x " << test.columns << " x " << depth;
    }
  }
}

TEST_P(Kernel, Pictures) {
  constexpr std::array<Range, 4> kFilterRows = {{{0, 3}, {1, 3}, {0, 2}, {1, 2}}};
  for (int64_t width = 1; width <= 30; ++width) {
    for (int64_t options = 0; options < 64; ++options) {
      int64_t rest = options;
      const int64_t sources = TakeDigit(rest, 2) == 0 ? 1 : kColours;
      const int64_t stride = 1 + TakeDigit(rest, 2);
      const int64_t before = TakeDigit(rest, 2), after = TakeDigit(rest, 2);
      const int64_t variant = 64 * width + options;
      const int64_t targets = Lanes<float>() + variant % (3 * Lanes<float>() + 1);
      PictureCase test(sources, targets, stride, width, kFilterRows.at(rest), before, after);
      test.row.epilogue = {variant % 5 < 3 ? test.bias.data() : nullptr,
                           static_cast<Activation>(variant % 3)};
      SCOPED_TRACE(Concat(width, " x ", targets, ", options ", options));
      CheckPicture(test);
    }
  }
}

TEST_P(Kernel, DepthwiseRows) {
  const auto& kernels = Get<DepthwiseKernels>();
  for (int64_t turns = 1; turns <= kernels.most_turns; turns *= 2) {
    for (int64_t taps = 1; taps <= (turns == 1 ? kernels.most_taps : kMostTurnedTaps); ++taps) {
      for (int64_t stride = 1; stride <= kMostRowStride; ++stride) {
        for (int64_t width = 1; width <= 17; ++width) {
          CheckSlide(taps, stride, turns, turns * (1 + (width + taps) % 19), width,
                     turns == 1 && width % 2 == 1);
          // Whole vectors have a kernel of their own.
          if (turns == 1) CheckSlide(taps, stride, 1, 2 * Lanes<float>(), width);
        }
      }
    }
  }
}

TEST_P(Kernel, DepthwiseBands) {
  int64_t variant = 0;
  ForEachPoint({5, 16, 108}, [&](const Point& point) {
    const int64_t height = 1 + point[0], width = 1 + point[1];
    int64_t rest = point[2];
    // Above the source, a whole row of targets may meet only padding.
    const std::array padding = {TakeDigit(rest, 4), TakeDigit(rest, 3), TakeDigit(rest, 3), rest};
    if (padding[0] + padding[1] > height + 1 || padding[2] + padding[3] > width + 1) return;
    ++variant;
    const int64_t channels = 1 + variant % (2 * Lanes<float>() + 3);
    BandCase test(height, width, channels, padding, variant % 5 % 2, Lanes<float>());
    test.plane.from_memory = variant % 2 == 1;
    SCOPED_TRACE(Concat(height, " x ", width, " x ", channels, ", padding number ", point[2]));
    CheckBands(test, {variant % 13 < 7 ? test.bias.data() : nullptr,
                      static_cast<Activation>(variant % 17 % 3)});
  });
}

// One tile through all five transforms, in float64, where their rounding is far below any mistake.
TEST_P(Kernel, WinogradTransforms) {
  for (const WinogradTransforms<double>& t : Get<WinogradKernels<double>>().variants) {
    const Point m = t.outputs, r = t.taps, n = t.inputs();
    SCOPED_TRACE(Concat(m[1], " x ", m[2], " for ", r[1], " x ", r[2]));
    for (int64_t channels = 1; channels <= Lanes<double>() + 1; ++channels) {
      const int64_t pitch = RoundUp(channels, Lanes<double>());
      const Integers<double> x(Volume(n) * pitch), w(Volume(r) * pitch), dy(Volume(m) * pitch),
          y(Volume(m) * channels), dw(w.size());
      const auto transformed = [&](auto transform, const Integers<double>& pixels, Point size) {
        std::vector<double> positions(x.size());
        transform({{pixels.data(), size[2] * pitch, pitch}, {0, size[1]}, {0, size[2]}}, channels,
                  positions.data(), pitch);
        return positions;
      };
      const auto times_input = [&](std::vector<double> other) {
        const std::vector<double> input = transformed(t.from_input, x, n);
        for (size_t i = 0; i < other.size(); ++i) other[i] *= input[i];
        return other;
      };
      t.to_output(times_input(transformed(t.from_filter, w, r)).data(), pitch, channels, {},
                  {{y.data(), m[2] * channels, channels}, {0, m[1]}, {0, m[2]}});
      t.to_filter_gradient(times_input(transformed(t.from_output_gradient, dy, m)).data(), pitch,
                           channels, {dw.data(), r[2] * pitch, pitch});

      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t pixel = 0; pixel < Volume(m); ++pixel) {
          for (int64_t tap = 0; tap < Volume(r); ++tap) {
            const double input =
                x[((pixel / m[2] + tap / r[2]) * n[2] + pixel % m[2] + tap % r[2]) * pitch + c];
            y[pixel * channels + c] -= input * w[tap * pitch + c];
            dw[tap * pitch + c] -= input * dy[pixel * pitch + c];
          }
          ASSERT_NEAR(y[pixel * channels + c], 0, 1e-9);
        }
        for (int64_t tap = 0; tap < Volume(r); ++tap) ASSERT_NEAR(dw[tap * pitch + c], 0, 1e-9);
      }
    }
  }
}

TEST_P(Kernel, ConvertsEveryTail) {
  for (const DType dtype : kDTypes) {
    VisitDType(dtype, [&](auto zero) {
      using Stored = decltype(zero);
      for (int64_t columns = 1; columns <= 35; ++columns) {
        const Integers<Accumulator<Stored>> values(3 * columns);
        const GuardedBuffer<Stored> stored(3 * columns + 2);
        const GuardedBuffer<Accumulator<Stored>> widened(values.size());
        Get<simd::ConvertKernels>().narrow[static_cast<int>(dtype)](
            values.data(), columns, stored.data(), columns + 1, 3, columns);
        Get<simd::ConvertKernels>().widen[static_cast<int>(dtype)](
            stored.data(), columns + 1, widened.data(), columns, 3, columns);
        for (int64_t i = 0; i < values.size(); ++i) {
          ASSERT_EQ(static_cast<Accumulator<Stored>>(stored[i + i / columns]), values[i]);
          ASSERT_EQ(widened[i], values[i]);
        }
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(, Kernel, testing::ValuesIn(simd::SupportedIsas()),
                         [](const auto& info) { return std::string(Name(info.param)); });

}  // namespace
}  // namespace tfops::conv
