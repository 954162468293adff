// In-register transposes, for any element size and vector width.
//
// Shuffles are cheap only inside a 16-byte "slice" of a vector. So every slice transposes a small
// matrix of its own, and the loads and stores, which can address slices for free, do the rest.
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "cc/base/integer.h"
#include "cc/layout/kernels.h"
#include "cc/simd/vec.h"

namespace tfops::layout {
namespace {

using simd::Vec;

constexpr int kSliceBytes = 16;
constexpr int kSlices = simd::kVectorBytes / kSliceBytes;

// Elements in a slice.
template <typename T>
constexpr int kSlice = kSliceBytes / sizeof(T);

// Loads kCount elements into the start of each slice, from addresses `step` elements apart.
template <typename T, int kSliceCount, int kCount = kSlice<T>>
TFOPS_INLINE Vec<T, kSliceCount * kSliceBytes> LoadSlices(const T* from,
                                                          [[maybe_unused]] int64_t step) {
  using V = Vec<T, kSliceCount * kSliceBytes>;
  if constexpr (kSliceCount > 1) {
    [[maybe_unused]] const auto low = LoadSlices<T, kSliceCount / 2, kCount>(from, step);
    [[maybe_unused]] const auto high =
        LoadSlices<T, kSliceCount / 2, kCount>(from + kSliceCount / 2 * step, step);
#ifdef __AVX2__
    if constexpr (kSliceCount == 2) return V(_mm256_set_m128i(__m128i(high), __m128i(low)));
#endif
#ifdef __AVX512F__
    if constexpr (kSliceCount == 4) {
      return V(_mm512_inserti32x8(_mm512_castsi256_si512(__m256i(low)), __m256i(high), 1));
    }
#endif
  } else if constexpr (kCount == kSlice<T>) {
    V v;
    std::memcpy(&v, from, sizeof(v));
    return v;
  } else {
    uint64_t word = 0;
    std::memcpy(&word, from, kCount * sizeof(T));
    return V(Vec<uint64_t, kSliceBytes>{word, 0});
  }
}

// Stores kCount elements of `v`, from element `first` on.
template <int kCount, typename T, typename V>
TFOPS_INLINE void StorePart(V v, int first, T* to) {
  std::memcpy(to, reinterpret_cast<const char*>(&v) + first * sizeof(T), kCount * sizeof(T));
}

// Element i of each slice of the result is element Pattern::Source(i) of the same slices of a and
// b, laid end to end.
template <typename T, typename Pattern, typename V, int... kIndex>
TFOPS_INLINE V ShuffleSlices(V a, V b, std::integer_sequence<int, kIndex...> /*indices*/) {
  constexpr int kN = kSlice<T>;
  constexpr auto kSource = [](int index) {
    const int source = Pattern::Source(index % kN);
    return source / kN * int{sizeof...(kIndex)} + index / kN * kN + source % kN;
  };
#ifdef __clang__
  return __builtin_shufflevector(a, b, kSource(kIndex)...);
#else
  return __builtin_shuffle(a, b, V{std::integral_constant<T, kSource(kIndex)>::value...});
#endif
}

template <typename T, typename Pattern, typename V>
TFOPS_INLINE V ShuffleSlices(V a, V b) {
  return ShuffleSlices<T, Pattern>(a, b, std::make_integer_sequence<int, sizeof(V) / sizeof(T)>());
}

// Interleaves the low (0) or high (1) halves of two slices of kN elements.
template <int kN, int kHalf>
struct Zip {
  static constexpr int Source(int i) { return i % 2 * kN + kHalf * kN / 2 + i / 2; }
};

// Slice kOutput of a transposed matrix that fills three slices, in two steps: step 0 picks from the
// first two slices, and step 1 from the outcome and the third.
template <int kN, int kRows, int kOutput, int kStep>
struct PickFromThree {
  static constexpr int Source(int i) {
    const int target = kOutput * kN + i;
    const int source = target % kRows * (3 * kN / kRows) + target / kRows;
    if (source < 2 * kN) return kStep == 0 ? source : i;
    return kStep == 0 ? i : source - kN;
  }
};

template <typename T, int kRows, int kOutput, typename V>
TFOPS_INLINE V Pick(V a, V b, V c) {
  const V partial = ShuffleSlices<T, PickFromThree<kSlice<T>, kRows, kOutput, 0>>(a, b);
  return ShuffleSlices<T, PickFromThree<kSlice<T>, kRows, kOutput, 1>>(partial, c);
}

// The slices at each position of `v`, laid end to end, hold a dense matrix of kRows rows. This
// transposes them all. kCount is 3 or a power of two.
template <typename T, int kRows, typename V, int kCount>
TFOPS_INLINE void TransposeSlices(V (&v)[kCount]) {
  if constexpr (kCount == 3) {
    const V a = v[0], b = v[1], c = v[2];
    v[0] = Pick<T, kRows, 0>(a, b, c);
    v[1] = Pick<T, kRows, 1>(a, b, c);
    v[2] = Pick<T, kRows, 2>(a, b, c);
  } else if constexpr (kRows > 1) {
    // A perfect shuffle rotates the top bit of every element's index to the bottom. The matrix is
    // transposed once all the bits of the row number have made that trip.
    V zipped[kCount];
    TFOPS_UNROLL
    for (int i = 0; i < kCount / 2; ++i) {
      zipped[2 * i] = ShuffleSlices<T, Zip<kSlice<T>, 0>>(v[i], v[i + kCount / 2]);
      zipped[2 * i + 1] = ShuffleSlices<T, Zip<kSlice<T>, 1>>(v[i], v[i + kCount / 2]);
    }
    TFOPS_UNROLL
    for (int i = 0; i < kCount; ++i) v[i] = zipped[i];
    TransposeSlices<T, kRows / 2>(v);
  }
}

// Both sizes are powers of two: the rows at most a vector's elements, the columns a slice's.
template <typename T, int kRows, int kColumns>
TFOPS_INLINE void TransposeTile(const T* from, int64_t from_pitch, T* to, int64_t to_pitch) {
  constexpr int kSliceRows = kRows < kSlice<T> ? kRows : kSlice<T>;
  constexpr int kSliceCount = kRows / kSliceRows;
  Vec<T, kSliceCount * kSliceBytes> v[kSliceRows];
  TFOPS_UNROLL
  for (int row = 0; row < kSliceRows; ++row) {
    v[row] = LoadSlices<T, kSliceCount, kColumns>(from + row * from_pitch, kSliceRows * from_pitch);
  }
  TransposeSlices<T, kSliceRows>(v);
  TFOPS_UNROLL
  for (int column = 0; column < kColumns; ++column) {
    const int first = column * kSliceRows;
    StorePart<kRows>(v[first / kSlice<T>], first % kSlice<T>, to + column * to_pitch);
  }
}

// Calls visit(start) for steps of kStep that cover [0, size), which is at least one step. The last
// overlaps its neighbour, as moving a few elements twice is cheaper than a ragged edge.
template <int kStep, typename Visitor>
TFOPS_INLINE void Cover(int64_t size, Visitor visit) {
  const int64_t last = size - kStep;
  for (int64_t start = 0; start < size; start += kStep) visit(start < last ? start : last);
}

// Uses the largest tile that fits.
template <typename T, int kRows, int kColumns>
void TransposeTiles(const T* from, int64_t from_pitch, T* to, int64_t to_pitch, int64_t rows,
                    int64_t columns) {
  if constexpr (kRows > 1) {
    if (rows < kRows) {
      return TransposeTiles<T, kRows / 2, kColumns>(from, from_pitch, to, to_pitch, rows, columns);
    }
  }
  if constexpr (kColumns > 1) {
    if (columns < kColumns) {
      return TransposeTiles<T, kRows, kColumns / 2>(from, from_pitch, to, to_pitch, rows, columns);
    }
  }
  const auto tile = [=](int64_t row, int64_t column) __attribute__((always_inline)) {
    TransposeTile<T, kRows, kColumns>(from + row * from_pitch + column, from_pitch,
                                      to + column * to_pitch + row, to_pitch);
  };
  // Rows that are a multiple of 1 KiB apart share a few sets of L1, and evict each other. So each
  // of their lines is finished at once, unless that would leave lines unfinished in a crowded
  // target.
  constexpr int kLine = kCacheLineBytes / kSizeOf<T>;
  if (kColumns == kSlice<T> && columns >= kLine && from_pitch * kSizeOf<T> % kKiB == 0 &&
      to_pitch * kSizeOf<T> % (kKiB / 2) != 0) {
    return Cover<kLine>(columns, [=](int64_t first) {
      Cover<kRows>(rows, [=](int64_t row) {
        TFOPS_UNROLL
        for (int column = 0; column < kLine; column += kColumns) tile(row, first + column);
      });
    });
  }
  Cover<kColumns>(columns, [=](int64_t column) {
    Cover<kRows>(rows, [=](int64_t row) { tile(row, column); });
  });
}

// From kChannels planes to dense pixels, of which there are at least a vector's worth.
template <typename T, int kChannels>
void Interleave(const T* from, int64_t from_pitch, T* to, int64_t pixels) {
  Cover<simd::kLanes<T>>(pixels, [=](int64_t pixel) {
    Vec<T> v[kChannels];
    TFOPS_UNROLL
    for (int i = 0; i < kChannels; ++i) v[i] = simd::Load(from + i * from_pitch + pixel);
    TransposeSlices<T, kChannels>(v);
    TFOPS_UNROLL
    for (int i = 0; i < kSlices * kChannels; ++i) {
      StorePart<kSlice<T>>(v[i % kChannels], i / kChannels * kSlice<T>,
                           to + pixel * kChannels + i * kSlice<T>);
    }
  });
}

// The reverse.
template <typename T, int kChannels>
void Deinterleave(const T* from, T* to, int64_t to_pitch, int64_t pixels) {
  Cover<simd::kLanes<T>>(pixels, [=](int64_t pixel) {
    Vec<T> v[kChannels];
    TFOPS_UNROLL
    for (int i = 0; i < kChannels; ++i) {
      v[i] =
          LoadSlices<T, kSlices>(from + pixel * kChannels + i * kSlice<T>, kChannels * kSlice<T>);
    }
    TransposeSlices<T, kSlice<T>>(v);
    TFOPS_UNROLL
    for (int i = 0; i < kChannels; ++i) simd::Store(v[i], to + i * to_pitch + pixel);
  });
}

template <typename T>
void Transpose(const void* source, int64_t from_pitch, void* target, int64_t to_pitch, int64_t rows,
               int64_t columns) {
  const T* from = static_cast<const T*>(source);
  T* to = static_cast<T*>(target);
  if (rows == 0 || columns == 0) return;
  // Pixels of a few channels are narrower than a tile, but when dense they fill whole vectors.
  if (rows == to_pitch && columns >= simd::kLanes<T>) {
    if (rows == 2) return Interleave<T, 2>(from, from_pitch, to, columns);
    if (rows == 3) return Interleave<T, 3>(from, from_pitch, to, columns);
    if (rows == 4) return Interleave<T, 4>(from, from_pitch, to, columns);
  }
  if (columns == from_pitch && rows >= simd::kLanes<T>) {
    if (columns == 2) return Deinterleave<T, 2>(from, to, to_pitch, rows);
    if (columns == 3) return Deinterleave<T, 3>(from, to, to_pitch, rows);
    if (columns == 4) return Deinterleave<T, 4>(from, to, to_pitch, rows);
  }
  TransposeTiles<T, simd::kLanes<T>, kSlice<T>>(from, from_pitch, to, to_pitch, rows, columns);
}

// An element that fills a slice needs no shuffle.
void TransposeWholeSlices(const void* from, int64_t from_pitch, void* to, int64_t to_pitch,
                          int64_t rows, int64_t columns) {
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(static_cast<char*>(to) + (column * to_pitch + row) * kSliceBytes,
                  static_cast<const char*>(from) + (row * from_pitch + column) * kSliceBytes,
                  kSliceBytes);
    }
  }
}

}  // namespace

template <simd::Isa>
const Kernels& Kernels::For() {
  static constexpr Kernels kKernels = {{Transpose<uint8_t>, Transpose<uint16_t>,
                                        Transpose<uint32_t>, Transpose<uint64_t>,
                                        TransposeWholeSlices}};
  return kKernels;
}
template const Kernels& Kernels::For<simd::kIsa>();

}  // namespace tfops::layout
