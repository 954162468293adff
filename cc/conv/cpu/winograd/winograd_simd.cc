#include "cc/conv/cpu/epilogue_simd.h"
#include "cc/conv/cpu/winograd/winograd_kernel.h"
#include "cc/simd/memory.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;

// The kN points are pairs +-a, then 0 if kN is even, then infinity. A pair shares its even and its
// odd terms, which halves the work. Each a has a short mantissa, so B and E hold only exact
// constants, and of such sets these amplify rounding errors least.
template <int kN>
struct Points {
  static constexpr int kPairs = (kN - 1) / 2;
  static constexpr int kZeros = 1 - kN % 2;

  constexpr Points() {
    constexpr double kChoices[][5] = {// From 4 points on.
                                      {1},
                                      {},
                                      {0.625, 1.5},
                                      {0.25, 0.875, 1.75},
                                      {0.5, 1, 2},
                                      {0.25, 0.625, 1.125, 2.25},
                                      {0.375, 0.875, 1.25, 2.5},
                                      {},
                                      {0.375, 0.625, 1, 1.5, 3}};
    for (int pair = 0; pair < kPairs; ++pair) {
      powers[pair][0] = 1;
      for (int i = 1; i < kN; ++i) powers[pair][i] = powers[pair][i - 1] * kChoices[kN - 4][pair];
    }
    for (int omitted = 0; omitted <= kPairs; ++omitted) {
      double* product = products[omitted];
      product[0] = 1;
      for (int pair = 0; pair < kPairs; ++pair) {
        if (pair == omitted) continue;
        for (int i = kPairs; i >= 0; --i) {
          product[i] = (i > 0 ? product[i - 1] : 0) - powers[pair][2] * product[i];
        }
      }
    }
    for (int pair = 0; pair < kPairs; ++pair) {
      double value = 0;
      for (int i = 0; i < kPairs; ++i) value += products[pair][i] * powers[pair][2 * i];
      scales[pair] = 1 / (2 * powers[pair][1 + kZeros] * value);
    }
    scales[kPairs] = 1 / products[kPairs][0];
  }

  // How much one axis amplifies the square of a sum's rounding error: the squared norms of the rows
  // of B, S E and E, summed over the points, relative to a direct sum's.
  constexpr double Amplification(int outputs, int taps) const {
    const auto squares = [](const double* values, int count) {
      double sum = 0;
      for (int i = 0; i < count; ++i) sum += values[i] * values[i];
      return sum;
    };
    double sum =
        squares(products[kPairs], kPairs + 1) * (1 + kZeros * scales[kPairs] * scales[kPairs]);
    for (int pair = 0; pair < kPairs; ++pair) {
      sum += 2 * squares(products[pair], kPairs) * (1 + powers[pair][2]) * scales[pair] *
             scales[pair] * squares(powers[pair], taps) * squares(powers[pair], outputs);
    }
    return sum / (outputs * taps);
  }

  double powers[kPairs][kN] = {};
  // The coefficients in x^2 of the product of (x^2 - a^2) over all pairs but one; last, over all.
  double products[kPairs + 1][kPairs + 1] = {};
  double scales[kPairs + 1] = {};  // Of each pair, and last of 0.
};

// The transforms along one axis.
template <typename T, int kN>
struct Line {
  using V = Vec<T>;
  static constexpr Points<kN> kPoints = {};
  static constexpr int kPairs = Points<kN>::kPairs;
  static constexpr int kZeros = Points<kN>::kZeros;

  static TFOPS_INLINE V Scaled(double factor, V v) {
    return factor == 1 ? v : v * static_cast<T>(factor);
  }
  static TFOPS_INLINE V AddScaled(double factor, V v, V sum) {
    return factor == 1    ? sum + v
           : factor == -1 ? sum - v
                          : Fma(Broadcast(static_cast<T>(factor)), v, sum);
  }

  // A polynomial in x^2 whose leading coefficient is 1, applied to every other value.
  static TFOPS_INLINE V Apply(const double* coefficients, int degree, const V* values) {
    V sum = values[2 * degree];
    TFOPS_UNROLL
    for (int i = 0; i < degree; ++i) sum = AddScaled(coefficients[i], values[2 * i], sum);
    return sum;
  }

  // B. Without the point 0, the scale of -a is minus that of a, and its row takes the sign.
  static TFOPS_INLINE void Spread(const V (&in)[kN], V (&out)[kN]) {
    if constexpr (kZeros == 1) out[kN - 2] = Apply(kPoints.products[kPairs], kPairs, in);
    out[kN - 1] = Apply(kPoints.products[kPairs], kPairs, in + kZeros);
    TFOPS_UNROLL
    for (int pair = 0; pair < kPairs; ++pair) {
      const double a = kPoints.powers[pair][1];
      const V low = Apply(kPoints.products[pair], kPairs - 1, in + kZeros);
      const V high = Apply(kPoints.products[pair], kPairs - 1, in + kZeros + 1);
      out[2 * pair] = AddScaled(a, low, high);
      out[2 * pair + 1] = kZeros == 1 ? AddScaled(-a, low, high) : AddScaled(a, low, -high);
    }
  }

  // E, or S E.
  template <bool kScale, int kLength>
  static TFOPS_INLINE void Evaluate(const V (&in)[kLength], V (&out)[kN]) {
    if constexpr (kZeros == 1) out[kN - 2] = Scaled(kScale ? kPoints.scales[kPairs] : 1, in[0]);
    out[kN - 1] = in[kLength - 1];
    TFOPS_UNROLL
    for (int pair = 0; pair < kPairs; ++pair) {
      const double scale = kScale ? kPoints.scales[pair] : 1;
      V parts[2] = {in[0], in[1]};
      TFOPS_UNROLL
      for (int i = 2; i < kLength; ++i) {
        parts[i % 2] = AddScaled(kPoints.powers[pair][i / 2 * 2], in[i], parts[i % 2]);
      }
      const V even = Scaled(scale, parts[0]);
      out[2 * pair] = AddScaled(scale * kPoints.powers[pair][1], parts[1], even);
      out[2 * pair + 1] = AddScaled(-scale * kPoints.powers[pair][1], parts[1], even);
    }
  }

  // E', or E' S.
  template <bool kScale, int kLength>
  static TFOPS_INLINE void Collect(const V (&in)[kN], V (&out)[kLength]) {
    if constexpr (kZeros == 1) out[0] = Scaled(kScale ? kPoints.scales[kPairs] : 1, in[kN - 2]);
    out[kLength - 1] = in[kN - 1];
    TFOPS_UNROLL
    for (int pair = 0; pair < kPairs; ++pair) {
      const double scale = kScale ? kPoints.scales[pair] : 1;
      const V parts[2] = {in[2 * pair] + in[2 * pair + 1], in[2 * pair] - in[2 * pair + 1]};
      TFOPS_UNROLL
      for (int i = 0; i < kLength; ++i) {
        const double factor = scale * kPoints.powers[pair][i];
        const bool started = pair > 0 || i < kZeros || i == kLength - 1;
        out[i] = started ? AddScaled(factor, parts[i % 2], out[i]) : Scaled(factor, parts[i % 2]);
      }
    }
  }
};

// Applies `line` down each column of a square, then along each row, which it hands to `emit`. The
// square outgrows the registers, so the outer loops stay rolled and pass it through L1.
// `anticipate` may prefetch a little before each column.
template <typename T, int kIn, int kOut, auto kLine, typename Anticipate, typename Emit>
TFOPS_INLINE void Transform(const T* data, int64_t row_pitch, int64_t column_pitch, Range rows,
                            Range columns, int64_t ahead, Anticipate anticipate, Emit emit) {
  Vec<T> half[kOut][kIn];
  for (int column = 0; column < kIn; ++column) {
    anticipate(column);
    Vec<T> out[kOut] = {};
    if (column >= columns.begin && column < columns.end) {
      Vec<T> in[kIn];
      int64_t offset = (column - columns.begin) * column_pitch - rows.begin * row_pitch;
      if (ahead != 0) {
        PrefetchColumn(data + (column - columns.begin) * column_pitch + ahead, row_pitch,
                       rows.size());
      }
      if (rows.size() == kIn) {
        TFOPS_UNROLL
        for (int row = 0; row < kIn; ++row) in[row] = Load(data + offset + row * row_pitch);
      } else {
        TFOPS_UNROLL
        for (int row = 0; row < kIn; ++row, offset += row_pitch) {
          in[row] = row >= rows.begin && row < rows.end ? Load(data + offset) : Vec<T>{};
        }
      }
      kLine(in, out);
    }
    TFOPS_UNROLL
    for (int row = 0; row < kOut; ++row) half[row][column] = out[row];
  }
  for (int row = 0; row < kOut; ++row) {
    Vec<T> out[1][kOut];
    kLine(half[row], out[0]);
    emit(row, out);
  }
}

template <typename T, int kIn, int kOut, auto kLine>
TFOPS_INLINE void TransformWhole(ClippedRectangle<const T> from, int64_t channels,
                                 Rectangle<T> to) {
  // Each store goes to a line of its own. Where those lie beyond L2, stores would wait for them one
  // by one, but prefetches overlap.
  const bool outgrows_cache = kOut * to.row_pitch * kSizeOf<T> > 512 * kKiB;
  for (int64_t c = 0; c < channels; c += kLanes<T>) {
    const bool fetches = outgrows_cache && c * kSizeOf<T> % kCacheLineBytes == 0;
    const auto anticipate = [&](int column) __attribute__((always_inline)) {
      if (__builtin_expect(!fetches, 1)) return;
      for (int row = column; row < kOut; row += kIn) {
        const T* line = to.data + c + row * to.row_pitch;
        TFOPS_OPAQUE(line);
        TFOPS_UNROLL
        for (int i = 0; i < kOut; ++i, line += to.column_pitch) __builtin_prefetch(line);
      }
    };
    Transform<T, kIn, kOut, kLine>(
        from.data + c, from.row_pitch, from.column_pitch, from.rows, from.columns, from.ahead,
        anticipate, [&](int row, Vec<T>(&out)[1][kOut]) {
          TFOPS_UNROLL
          for (int i = 0; i < kOut; ++i) {
            Store(out[0][i], to.data + c + row * to.row_pitch + i * to.column_pitch);
          }
        });
  }
}

template <typename T, int kIn, int kN, auto kLine>
void ToPositions(const ClippedRectangle<const T>& from, int64_t channels, T* to, int64_t pitch) {
  TransformWhole<T, kIn, kN, kLine>(from, channels, {to, kN * pitch, pitch});
}

template <typename T, int kN, int kR>
void ToFilterGradient(const T* from, int64_t pitch, int64_t channels, Rectangle<T> to) {
  TransformWhole<T, kN, kR, Line<T, kN>::template Collect<true, kR>>(
      {{from, kN * pitch, pitch}, {0, kN}, {0, kN}}, channels, to);
}

// Applies the epilogue to one vector of channels, from `c` on, and stores the first `pixels`.
template <typename T, int kM>
TFOPS_INLINE void StoreOutputs(Vec<T> (&values)[1][kM], Epilogue<T> epilogue, int64_t c,
                               int64_t channels, T* to, int64_t pitch, int64_t pixels,
                               int64_t ahead) {
  const auto [biases, activation] = epilogue;
  const Vec<T> bias = biases != nullptr ? Load(biases + c) : Vec<T>{};
  TFOPS_UNROLL
  for (Vec<T>& value : values[0]) value += bias;
  ActivateTile(activation, values);
  TFOPS_UNROLL
  for (int i = 0; i < kM; ++i) {
    if (i == pixels) break;
    T* pixel = to + c + i * pitch;
    PrefetchLine(pixel + ahead);
    channels - c >= kLanes<T> ? Store(values[0][i], pixel)
                              : StoreFirst(values[0][i], pixel, channels - c);
  }
}

template <typename T, int kN, int kM>
void ToOutput(const T* from, int64_t pitch, int64_t channels, Epilogue<T> epilogue,
              const ClippedRectangle<T>& square) {
  const ClippedRectangle<T> to = square;
  for (int64_t c = 0; c < channels; c += kLanes<T>) {
    const auto emit = [&](int row, Vec<T>(&out)[1][kM]) {
      if (row >= to.rows.end) return;
      StoreOutputs(out, epilogue, c, channels, to.data + row * to.row_pitch, to.column_pitch,
                   to.columns.end, to.ahead);
    };
    Transform<T, kN, kM, Line<T, kN>::template Collect<false, kM>>(
        from + c, kN * pitch, pitch, {0, kN}, {0, kN}, 0, [](int) {}, emit);
  }
}

template <typename T, int kM, int kR>
constexpr WinogradTransforms<T> Square() {
  constexpr int kN = kM + kR - 1;
  using L = Line<T, kN>;
  return {{1, kM, kM},
          {1, kR, kR},
          L::kPoints.Amplification(kM, kR),
          ToPositions<T, kN, kN, L::Spread>,
          ToPositions<T, kR, kN, L::template Evaluate<true, kR>>,
          ToPositions<T, kM, kN, L::template Evaluate<false, kM>>,
          ToOutput<T, kN, kM>,
          ToFilterGradient<T, kN, kR>};
}

// The rest is for a tile of one column (axis 1) or one row (axis 2), which stays in registers.

template <int kAxis, typename T>
TFOPS_INLINE int64_t PitchAlong(const Rectangle<T>& rectangle) {
  return kAxis == 1 ? rectangle.row_pitch : rectangle.column_pitch;
}

// Only the pixels `inside` exist, and `from` is the first of them.
template <typename T, int kIn, int kOut, auto kLine>
void TransformLine(const T* from, int64_t from_pitch, Range inside, int64_t ahead, int64_t channels,
                   T* to, int64_t to_pitch) {
  for (int64_t c = 0; c < channels; c += kLanes<T>) {
    Vec<T> in[kIn] = {}, out[kOut];
    const T* pixel = from + c;
    TFOPS_UNROLL
    for (int i = 0; i < kIn; ++i) {
      if (i < inside.begin || i >= inside.end) continue;
      PrefetchLine(pixel + ahead);
      in[i] = Load(pixel);
      pixel += from_pitch;
    }
    kLine(in, out);
    TFOPS_UNROLL
    for (int i = 0; i < kOut; ++i) Store(out[i], to + c + i * to_pitch);
  }
}

template <typename T, int kAxis, int kIn, int kN, auto kLine>
void LineToPositions(const ClippedRectangle<const T>& from, int64_t channels, T* to,
                     int64_t pitch) {
  TransformLine<T, kIn, kN, kLine>(from.data, PitchAlong<kAxis>(from),
                                   kAxis == 1 ? from.rows : from.columns, from.ahead, channels, to,
                                   pitch);
}

template <typename T, int kAxis, int kN, int kR>
void LineToFilterGradient(const T* from, int64_t pitch, int64_t channels, Rectangle<T> to) {
  TransformLine<T, kN, kR, Line<T, kN>::template Collect<true, kR>>(
      from, pitch, {0, kN}, 0, channels, to.data, PitchAlong<kAxis>(to));
}

template <typename T, int kAxis, int kN, int kM>
void LineToOutput(const T* from, int64_t pitch, int64_t channels, Epilogue<T> epilogue,
                  const ClippedRectangle<T>& line) {
  const ClippedRectangle<T> to = line;
  const int64_t pixels = (kAxis == 1 ? to.rows : to.columns).end;
  for (int64_t c = 0; c < channels; c += kLanes<T>) {
    Vec<T> in[kN], out[1][kM];
    TFOPS_UNROLL
    for (int i = 0; i < kN; ++i) in[i] = Load(from + c + i * pitch);
    Line<T, kN>::template Collect<false, kM>(in, out[0]);
    StoreOutputs(out, epilogue, c, channels, to.data, PitchAlong<kAxis>(to), pixels, to.ahead);
  }
}

template <typename T, int kAxis, int kM, int kR>
constexpr WinogradTransforms<T> Straight() {
  constexpr int kN = kM + kR - 1;
  using L = Line<T, kN>;
  return {{1, kAxis == 1 ? kM : 1, kAxis == 2 ? kM : 1},
          {1, kAxis == 1 ? kR : 1, kAxis == 2 ? kR : 1},
          L::kPoints.Amplification(kM, kR),
          LineToPositions<T, kAxis, kN, kN, L::Spread>,
          LineToPositions<T, kAxis, kR, kN, L::template Evaluate<true, kR>>,
          LineToPositions<T, kAxis, kM, kN, L::template Evaluate<false, kM>>,
          LineToOutput<T, kAxis, kN, kM>,
          LineToFilterGradient<T, kAxis, kN, kR>};
}

}  // namespace

template <typename T>
template <Isa>
const WinogradKernels<T>& WinogradKernels<T>::For() {
  static constexpr WinogradKernels kKernels = {
      {Square<T, 2, 3>(), Square<T, 4, 3>(), Square<T, 5, 3>(), Square<T, 6, 3>(),
       Square<T, 7, 3>(), Square<T, 2, 5>(), Square<T, 4, 5>(), Square<T, 5, 5>(),
       Straight<T, 1, 4, 3>(), Straight<T, 1, 6, 3>(), Straight<T, 1, 4, 5>(),
       Straight<T, 1, 4, 7>(), Straight<T, 1, 6, 7>(), Straight<T, 2, 4, 3>(),
       Straight<T, 2, 6, 3>(), Straight<T, 2, 4, 5>(), Straight<T, 2, 4, 7>(),
       Straight<T, 2, 6, 7>()}};
  return kKernels;
}
template const WinogradKernels<float>& WinogradKernels<float>::For<kIsa>();
template const WinogradKernels<double>& WinogradKernels<double>::For<kIsa>();

}  // namespace tfops::conv
