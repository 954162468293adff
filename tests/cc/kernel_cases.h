// Operands for each microkernel alone, on guarded memory, for kernel_test.cc and kernel_bench.cc.
#ifndef TFOPS_TESTS_CC_KERNEL_CASES_H_
#define TFOPS_TESTS_CC_KERNEL_CASES_H_

#include <array>
#include <cstdint>
#include <random>
#include <vector>

#include "cc/conv/cpu/depthwise/band_kernel.h"
#include "cc/conv/cpu/depthwise/depthwise_kernel.h"
#include "cc/conv/cpu/gemm/dot_kernel.h"
#include "cc/conv/cpu/gemm/gemm_kernel.h"
#include "cc/conv/cpu/gemm/picture_kernel.h"
#include "cc/conv/cpu/gemm/scatter_kernel.h"
#include "cc/conv/cpu/gemm/sparse_kernel.h"
#include "cc/conv/cpu/gemm/strip_kernel.h"
#include "cc/conv/cpu/gemm/thin_kernel.h"
#include "tests/cc/test_support.h"

namespace tfops::conv {

// Small integers, which sum exactly in any order and are bfloat16 values too.
template <typename T>
struct Integers : GuardedBuffer<T> {
  explicit Integers(int64_t size) : GuardedBuffer<T>(size) {
    std::minstd_rand random(size + 1);
    for (T& value : *this) value = static_cast<T>(static_cast<int>(random() % 7) - 3);
  }
  std::vector<T> Values() const { return {this->begin(), this->end()}; }
};

template <typename T>
std::vector<T*> RowsOf(T* first, int64_t rows, int64_t pitch) {
  std::vector<T*> pointers(rows);
  for (int64_t row = 0; row < rows; ++row) pointers[row] = first + row * pitch;
  return pointers;
}

// Row-major matrices whose elements are each `lanes` values: 1 for a Gemm.
template <typename T>
struct ProductCase {
  ProductCase(int64_t rows, int64_t columns, int64_t depth, int64_t lanes, int64_t slack)
      : a(rows * depth * lanes + (lanes > 1 ? slack : 0)),
        b(depth * columns * lanes + slack),
        c(rows * columns * lanes),
        bias(columns * lanes + slack),
        a_rows(RowsOf<const T>(a.data(), rows, depth * lanes)),
        c_rows(RowsOf(c.data(), rows, columns * lanes)),
        offsets(depth) {
    for (int64_t k = 0; k < depth; ++k) offsets[k] = static_cast<int32_t>(k * lanes);
    product.rows = rows;
    product.columns = columns;
    product.a = a_rows.data();
    product.b = b.data();
    product.b_step = columns * lanes;
    product.b_pitch = lanes;
    product.c = c_rows.data();
  }

  int64_t depth() const { return static_cast<int64_t>(offsets.size()); }

  // It has up to `parts` stretches, and no more than three.
  Gemm<T> AsGemm(int64_t panel_width, int64_t parts = 1) {
    const int64_t terms = CeilDiv(depth(), parts);
    const int64_t count = CeilDiv(depth(), terms);
    for (int64_t i = 0; i < count; ++i) {
      const Range part = PartOf(depth(), terms, i);
      stretches.at(i) = {static_cast<int32_t>(part.begin), static_cast<int32_t>(part.size())};
    }
    Gemm<T> gemm = {product, stretches.data(), count, 1, panel_width, &lookahead};
    gemm.b_pitch = panel_width;
    return gemm;
  }
  LanewiseGemm<T> AsLanewise() const {
    return {product, depth(), offsets.data(), product.b_pitch, product.b_pitch};
  }

  Integers<T> a, b, c, bias;
  std::vector<const T*> a_rows;
  std::vector<T*> c_rows;
  std::vector<int32_t> offsets;
  std::array<Stretch, 3> stretches;
  Product<T> product;
  Lookahead lookahead;
};

// Each row of A and C has a gap behind it.
struct ThinProductCase {
  ThinProductCase(int64_t rows, int64_t columns, int64_t depth, int64_t panel_width)
      : a(rows * (depth + 1) - 1),
        b(depth * RoundUp(columns, panel_width)),
        bias(RoundUp(columns, panel_width)),
        c(rows * (columns + 1) - 1),
        product{rows,     columns,     depth,    a.data(),    depth + 1,
                b.data(), panel_width, c.data(), columns + 1, {}} {}

  Integers<float> a, b, bias, c;
  ThinProduct product;
};

// Each row of A and B has a gap behind it.
struct ThinReductionCase {
  ThinReductionCase(const ThinKernels& kernels, int64_t rows, int64_t width, int64_t depth)
      : columns(width * kernels.vector_lanes),
        a(depth * (rows + 1) - 1),
        b(depth * (columns + kGap) - kGap),
        c(rows * columns),
        product{rows,     width,          depth,    a.data(), rows + 1,
                b.data(), columns + kGap, c.data(), columns} {}

  static constexpr int64_t kGap = 16;
  int64_t columns;
  Integers<float> a, b, c;
  ThinReduction product;
};

// Row-major matrices with a row for each term: one for each tap of A, and B.
struct StripCase {
  StripCase(const StripKernels& kernels, int64_t taps, int64_t tap_rows, int64_t width,
            int64_t depth)
      : columns(width * kernels.vector_lanes),
        a(taps * depth * tap_rows),
        b(depth * columns),
        added(taps * tap_rows * columns),
        c(taps * tap_rows * columns),
        strips(kernels.strip_elements(taps * tap_rows)),
        a_terms(taps * kernels.most_depth + kStripTermsAhead),
        b_terms(depth + kStripTermsAhead),
        product{taps,          tap_rows, width,   depth,    a_terms.data(), b_terms.data(),
                strips.data(), nullptr,  columns, c.data(), columns,        &lookahead} {
    std::fill(a_terms.begin(), a_terms.end(), a.data());
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t tap = 0; tap < taps; ++tap)
        a_terms[tap * kernels.most_depth + k] = a.data() + (tap * depth + k) * tap_rows;
      b_terms[k] = b.data() + k * columns;
    }
    std::fill(b_terms.begin() + depth, b_terms.end(), b.data());
  }

  int64_t columns;
  Integers<float> a, b, added, c;
  GuardedBuffer<float> strips;
  std::vector<const float*> a_terms, b_terms;
  Lookahead lookahead;
  StripProduct product;
};

// Makes the values normal, and all but `density` of them zero.
inline void Randomize(const GuardedBuffer<float>& values, double density) {
  std::minstd_rand random(values.size() + 1);
  std::normal_distribution<float> normal;
  std::bernoulli_distribution stays(density);
  for (float& value : values) value = stays(random) ? normal(random) : 0;
}

// A product whose B is in panels, as the sparse kernel needs it, and has up to two stretches.
struct SparseCase {
  SparseCase(simd::Isa isa, int64_t rows, int64_t columns, int64_t depth, double density,
             bool splits = false, bool widest = false)
      : dense(simd::KernelsFor<GemmKernels<float>>(isa)),
        sparse(simd::KernelsFor<SparseKernels>(isa)),
        panel((widest ? dense.widest_panel : dense.best_panel) * dense.vector_lanes),
        operands(rows, columns, depth, 1, panel * depth),
        marks(rows * (CeilDiv(depth, kWordTerms) + 1)),
        sums(rows * sparse.tile_panels * panel),
        gemm(operands.AsGemm(panel, splits ? 2 : 1)) {
    gemm.b_step = panel;
    gemm.b_pitch = depth * panel;
    Randomize(operands.a, density);
    Randomize(operands.b, 1);
  }

  void MultiplySparsely() const {
    sparse.mark(gemm, {marks.data(), sums.data()});
    sparse.multiply(gemm, {marks.data(), sums.data()});
  }

  const GemmKernels<float>& dense;
  const SparseKernels& sparse;
  int64_t panel;
  ProductCase<float> operands;
  GuardedBuffer<uint64_t> marks;
  GuardedBuffer<float> sums;
  Gemm<float> gemm;
};

struct SparseStripCase {
  SparseStripCase(simd::Isa isa, int64_t taps, int64_t tap_rows, int64_t width, int64_t depth,
                  double density)
      : dense(simd::KernelsFor<StripKernels>(isa)),
        sparse(simd::KernelsFor<SparseKernels>(isa)),
        operands(dense, taps, tap_rows, width, depth),
        room(sparse.strip_elements(taps * tap_rows)) {
    Randomize(operands.a, density);
    Randomize(operands.b, 1);
  }

  void MultiplySparsely() const {
    StripProduct product = operands.product;
    product.strips = room.data();
    sparse.multiply_strips(product);
  }

  const StripKernels& dense;
  const SparseKernels& sparse;
  StripCase operands;
  GuardedBuffer<float> room;
};

// One row of targets under `rows` rows of the filter, with a pixel of padding before the source.
struct SlideCase {
  SlideCase(int64_t taps, int64_t stride, int64_t turns, int64_t channels, int64_t width,
            int64_t rows, int64_t lanes)
      : source(rows * width * stride * channels + lanes),
        filter(rows * turns * taps * RoundUp(channels, lanes)),
        target(width * channels),
        gradient(width * channels + lanes),
        pairs(rows),
        slide{taps, stride,       turns, channels, RoundUp(channels, lanes),
              taps, pairs.data(), rows,  channels, width * stride,
              1,    channels,     width} {
    for (int64_t row = 0; row < rows; ++row)
      pairs[row] = {&source[row * width * stride * channels], row};
  }

  Integers<float> source, filter, target, gradient;
  std::vector<RowPair> pairs;
  Slide slide;
};

// A plane of `height` x `width` targets. Pixels and rows have gaps, which differ between the source
// and the target. `padding` is that above, below, to the left and to the right.
struct BandCase {
  BandCase(int64_t height, int64_t width, int64_t channels, const std::array<int64_t, 4>& padding,
           int64_t gap, int64_t lanes)
      : columns{width + kBandTaps - 1 - padding[2] - padding[3], channels + gap, width,
                channels + 2 * gap, padding[2]},
        rows{height + kBandTaps - 1 - padding[0] - padding[1],
             columns.source_size * columns.source_pitch + gap, height,
             width * columns.target_pitch + gap, padding[0]},
        source(rows.source_size * rows.source_pitch + RoundUp(channels, lanes) - channels),
        filter(int64_t{kBandTaps} * kBandTaps * RoundUp(channels, lanes)),
        bias(channels),
        target(height * rows.target_pitch),
        gradient(target.size() + RoundUp(channels, lanes) - channels),
        plane{source.data(), rows, columns, channels, RoundUp(channels, lanes), false} {}

  BandAxis columns, rows;
  Integers<float> source, filter, bias, target, gradient;
  BandedPlane plane;
};

// One row of targets, which lie a channel apart. It has `before` and `after` pixels of padding.
struct PictureCase {
  PictureCase(int64_t sources, int64_t targets, int64_t stride, int64_t width, Range filter_rows,
              int64_t before, int64_t after)
      : source_width((width - 1) * stride + kPictureTaps - before - after),
        source(filter_rows.size() * source_width * sources),
        filter(sources * targets * kPictureTaps * kPictureTaps),
        bias(targets),
        target(width * (targets + 1) - 1),
        row{sources,
            targets,
            stride,
            filter_rows,
            source.data(),
            source_width * sources,
            source_width,
            before,
            filter.data(),
            target.data(),
            targets + 1,
            width,
            {}} {}

  int64_t source_width;
  Integers<float> source, filter, bias, target;
  PictureRow row;
};

// Rows of two runs, of which the second comes first in memory.
template <typename T>
struct DotCase {
  DotCase(int64_t rows, int64_t columns, int64_t length)
      : a(rows * 2 * length),
        b(columns * 2 * length),
        c(rows * columns),
        bias(columns),
        a_rows(RowsOf<const T>(a.data(), rows, 2 * length)),
        c_rows(RowsOf(c.data(), rows, columns)),
        offsets{static_cast<int32_t>(length), 0},
        dots{rows, columns, a_rows.data(), b.data(), c_rows.data(), 2, offsets.data(), length} {}

  Integers<T> a, b, c, bias;
  std::vector<const T*> a_rows;
  std::vector<T*> c_rows;
  std::array<int32_t, 2> offsets;
  Dots<T> dots;
};

// Windows of three runs, each window `step` after the last.
template <typename T>
struct ScatterCase {
  ScatterCase(int64_t rows, int64_t length, int64_t step, int64_t lanes)
      : products(rows * 3 * length + lanes),
        sums(3 * (rows * step + length) + lanes),
        windows(RowsOf(sums.data(), rows, step)),
        offsets{0, static_cast<int32_t>(rows * step + length),
                static_cast<int32_t>(2 * (rows * step + length))},
        scatter{rows, products.data(), 3 * length, windows.data(), 3, offsets.data(), length} {}

  Integers<T> products, sums;
  std::vector<T*> windows;
  std::vector<int32_t> offsets;
  Scatter<T> scatter;
};

}  // namespace tfops::conv

#endif  // TFOPS_TESTS_CC_KERNEL_CASES_H_
