#include "cc/conv/cpu/gemm/picture_kernel.h"
#include "cc/conv/cpu/gemm/tile_simd.h"
#include "cc/simd/memory.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;
using V = Vec<float>;

// In pixels, which have two vectors of sums each. Short tiles, and then single pixels, end a row.
constexpr int kLongTile = kSums / 2;
constexpr int kShortTile = 4;

// kPixels targets from `first` on, in kVectors of channels from `channel` on. Meanwhile it fetches
// as much of the next tile's target, from `ahead` on.
template <int kSources, int kStride, int kPixels, int kVectors>
TFOPS_INLINE void CorrelateTile(const PictureRow& r, int64_t first, int64_t channel,
                                const float* ahead) {
  static constexpr float kPadding[kSources] = {};
  constexpr int kLast = (kPixels - 1) * kStride + kPictureTaps - 1;  // Of its source pixels.
  constexpr int kRowTerms = kPictureTaps * kSources;
  // Each row of the filter fetches a third, a little with each term.
  constexpr int64_t kLines =
      CeilDiv(kLanes<float> * kPixels * kVectors, kPictureTaps * kLineFloats);
  const int64_t left = first * kStride - r.margin;
  const int64_t targets = r.targets;
  int64_t channels[kVectors];
  TFOPS_UNROLL
  for (int v = 0; v < kVectors; ++v, channel += kLanes<float>) {  // The last may overlap another.
    channels[v] = channel + kLanes<float> <= targets ? channel : targets - kLanes<float>;
  }

  V sums[kPixels][kVectors] = {};
  const float* weights = r.filter + r.filter_rows.begin * kRowTerms * targets;
  // Of the tile's source pixels, the first and the last may be padding.
  const float* second = r.source + (left + 1) * kSources;
  int64_t rows = r.filter_rows.size();
  do {
    const float* const leftmost = left < 0 ? kPadding : second - kSources;
    const float* const rightmost =
        left + kLast >= r.source_width ? kPadding : second + (kLast - 1) * kSources;
    TFOPS_UNROLL
    for (int term = 0; term < kRowTerms; ++term, weights += targets) {
      TFOPS_UNROLL
      for (int line = term; line < kLines; line += kRowTerms, ahead += kLineFloats)
        __builtin_prefetch(ahead);
      TFOPS_OPAQUE(weights);
      TFOPS_OPAQUE(second);
      V b[kVectors];
      TFOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) b[v] = Load(weights + channels[v]);
      TFOPS_UNROLL
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const int column = pixel * kStride + term / kSources;
        const float* from = column == 0       ? leftmost
                            : column == kLast ? rightmost
                                              : second + (column - 1) * kSources;
        const V a = Broadcast(from[term % kSources]);
        TFOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) MultiplyAdd<false>(a, b[v], sums[pixel][v]);
      }
    }
    second += r.source_row_pitch;
    // Two rows down lies what the next row of targets will be the first to read.
    PrefetchColumn(second + r.source_row_pitch, kLineFloats,
                   CeilDiv(int64_t{kPixels} * kStride * kSources, kLineFloats));
  } while (--rows > 0);

  const auto [bias, activation] = r.epilogue;
  if (bias != nullptr) {
    TFOPS_UNROLL
    for (int i = 0; i < kPixels * kVectors; ++i)
      sums[i % kPixels][i / kPixels] += Load(bias + channels[i / kPixels]);
  }
  ActivateTile(activation, sums);
  const int64_t pitch = r.target_pitch;
  float* to = r.target + first * pitch;
  TFOPS_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel, to += pitch) {
    TFOPS_OPAQUE(to);
    TFOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) Store(sums[pixel][v], to + channels[v]);
  }
}

// Takes as many whole tiles as fit from `first` on, and returns where they end.
template <int kSources, int kStride, int kPixels>
[[gnu::noinline]] int64_t CorrelateTiles(const PictureRow& r, int64_t first) {
  for (; first + kPixels <= r.target_width; first += kPixels) {
    const float* next = r.target + (first + kPixels) * r.target_pitch;
    int64_t channel = 0;
    for (; channel + kLanes<float> < r.targets; channel += 2 * kLanes<float>)
      CorrelateTile<kSources, kStride, kPixels, 2>(r, first, channel, next + channel * kPixels);
    if (channel < r.targets)
      CorrelateTile<kSources, kStride, kPixels, 1>(r, first, channel, next + channel * kPixels);
  }
  return first;
}

template <int kSources>
void CorrelateRow(const PictureRow& row) {
  WithConstant<kMostPictureStride>(row.stride, [&](auto stride) {
    int64_t done = CorrelateTiles<kSources, stride, kLongTile>(row, 0);
    done = CorrelateTiles<kSources, stride, kShortTile>(row, done);
    CorrelateTiles<kSources, stride, 1>(row, done);
  });
}

void Correlate(const PictureRow& row) {
  if (row.sources == 1) return CorrelateRow<1>(row);
  CorrelateRow<kColours>(row);
}

}  // namespace

template <Isa>
const PictureKernels& PictureKernels::For() {
  static constexpr PictureKernels kKernels = {Correlate};
  return kKernels;
}
template const PictureKernels& PictureKernels::For<kIsa>();

}  // namespace tfops::conv
