#include "cc/base/integer.h"
#include "cc/conv/cpu/depthwise/depthwise_kernel.h"
#include "cc/conv/cpu/depthwise/prefetch_simd.h"
#include "cc/conv/cpu/depthwise/whole_tiles_simd.h"
#include "cc/conv/cpu/epilogue_simd.h"
#include "cc/simd/vec.h"

namespace tfops::conv {
namespace {

using namespace simd;
using V = Vec<float>;

// One vector of channels of a few pixels. Offsets are from the start of a row.
struct Tile {
  int64_t pixels;
  int64_t channel;
  int64_t source;  // Of its first source column, which may be padding.
  int64_t target;
  uint64_t inside;  // A bit for each source column that is there to be read.
};

// A tile's pixels share the registers with a row of taps, a source vector and its permutation.
// At a stride of 2, a short filter waits on memory, and each pixel brings in four of the source.
// Narrow vectors then take half as many, or a tile's prefetches would fill the queue of misses.
constexpr int TilePixels(int64_t taps, int64_t stride) {
  if (kRegisters == 32) return 14;
  return stride > 1 && taps <= 3 ? 4 : 14 - static_cast<int>(taps < 6 ? 6 : taps);
}
// With 16 registers, more taps would leave too few sums to hide the multiply-add's latency.
constexpr int kMostTaps = kRegisters == 32 ? 9 : 7;

// Hands out a tile's source columns in one row, from left to right.
template <bool kTurned>
class Columns {
 public:
  TFOPS_INLINE Columns(const Slide& slide, const Tile& tile, const RowPair& pair, int64_t turn)
      : row_(pair.source),
        pitch_(slide.source_pitch),
        offset_(tile.source + tile.channel - pitch_),
        inside_(tile.inside),
        partners_(PartnersAt(turn)) {
    TFOPS_OPAQUE(inside_);
  }

  // False if the column is padding.
  TFOPS_INLINE bool Next(int column, V& value) {
    offset_ += pitch_;
    TFOPS_OPAQUE(offset_);
    if (__builtin_expect((inside_ >> column & 1) == 0, 0)) return false;
    value = Load(row_ + offset_);
    if constexpr (kTurned) value = Exchange(value, partners_);
    return true;
  }

 private:
  const float* row_;
  int64_t pitch_;
  int64_t offset_;
  uint64_t inside_;
  LanePartners partners_;
};

[[gnu::noinline]] void LoadTile(const Slide& s, const Tile& tile, const float* target, V* pixels) {
  const float* from = target + tile.target + tile.channel;
  const int64_t lanes = s.channels - tile.channel;
  for (int64_t pixel = 0; pixel < tile.pixels; ++pixel, from += s.target_pitch) {
    pixels[pixel] = lanes < kLanes<float> ? LoadFirst(from, lanes) : Load(from);
  }
}

template <int kTaps, int kStride, bool kTurned>
struct Kernel {
  static constexpr int kPixels = TilePixels(kTaps, kStride);
  static constexpr int kReach = (kPixels - 1) * kStride + kTaps;

  static void Correlate(const Slide& s, const Tile& tile, const float* filter,
                        Epilogue<float> epilogue, float* target) {
    V sums[1][kPixels];
    const auto [biases, activation] = epilogue;
    const V bias = biases != nullptr ? Load(biases + tile.channel) : V{};
    TFOPS_UNROLL
    for (V& sum : sums[0]) sum = bias;
    if (!kTurned && s.accumulate) {
      V held[kPixels] = {};
      LoadTile(s, tile, target, held);
      TFOPS_UNROLL
      for (int pixel = 0; pixel < kPixels; ++pixel) sums[0][pixel] = held[pixel];
    }

    for (const RowPair* pair = s.pairs; pair != s.pairs + s.pair_count; ++pair) {
      const float* next =
          filter + pair->filter_row * s.turns * s.filter_taps * s.filter_pitch + tile.channel;
      for (int64_t turn = 0; turn < (kTurned ? s.turns : 1); ++turn) {
        V taps[kTaps];
        TFOPS_UNROLL
        for (int tap = 0; tap < kTaps; ++tap, next += s.filter_pitch) taps[tap] = Load(next);
        Columns<kTurned> columns(s, tile, *pair, turn);
        TFOPS_UNROLL
        for (int column = 0; column < kReach; ++column) {
          V value;
          if (!columns.Next(column, value)) continue;
          TFOPS_UNROLL
          for (int tap = column % kStride; tap < kTaps; tap += kStride) {
            const int pixel = (column - tap) / kStride;
            if (pixel >= 0 && pixel < kPixels) {
              sums[0][pixel] = Fma(value, taps[tap], sums[0][pixel]);
            }
          }
        }
      }
    }

    ActivateTile(activation, sums);
    float* to = target + tile.target + tile.channel;
    const int64_t pitch = s.target_pitch;
    const int64_t pixels = tile.pixels;
    const int64_t lanes = s.channels - tile.channel;
    if (lanes < kLanes<float>) {
      V spilled[kPixels];
      TFOPS_UNROLL
      for (int pixel = 0; pixel < kPixels; ++pixel) spilled[pixel] = sums[0][pixel];
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        StoreFirst(spilled[pixel], to + pixel * pitch, lanes);
      }
      return;
    }
    TFOPS_UNROLL
    for (int pixel = 0; pixel < kPixels; ++pixel, to += pitch) {
      if (pixel == pixels) break;
      Store(sums[0][pixel], to);
    }
  }

  // Here the sums are the taps', and it is the source that stays in registers as they slide by.
  static void Reduce(const Slide& s, const Tile& tile, const float* target, float* filter) {
    const int64_t pitch = s.target_pitch;
    const int64_t pixels = tile.pixels;
    // Without the registers to hold the gradients, this is a stretch of L1.
    V gradients[kPixels];
    const float* from = target + tile.target + tile.channel;
    TFOPS_UNROLL
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      gradients[pixel] = Load(from);
      from += pixel + 1 < pixels ? pitch : 0;
    }

    for (const RowPair* pair = s.pairs; pair != s.pairs + s.pair_count; ++pair) {
      float* next =
          filter + pair->filter_row * s.turns * s.filter_taps * s.filter_pitch + tile.channel;
      for (int64_t turn = 0; turn < (kTurned ? s.turns : 1); ++turn) {
        V sums[kTaps] = {};
        V window[kReach];
        Columns<kTurned> columns(s, tile, *pair, turn);
        TFOPS_UNROLL
        for (int column = 0; column < kReach; ++column) {
          if (!columns.Next(column, window[column])) window[column] = V{};
          const int first = column + 1 - kTaps;
          if (first < 0 || first % kStride != 0) continue;
          TFOPS_UNROLL
          for (int tap = 0; tap < kTaps; ++tap) {
            sums[tap] = Fma(window[first + tap], gradients[first / kStride], sums[tap]);
          }
          if (first / kStride + 1 == pixels) break;
        }
        const int64_t filter_pitch = s.filter_pitch;
        TFOPS_UNROLL
        for (int tap = 0; tap < kTaps; ++tap, next += filter_pitch) {
          Store(Load(next) + sums[tap], next);
        }
      }
    }
  }
};

// Calls `visit` with the Kernel for the slide.
template <typename Visit>
TFOPS_INLINE void WithKernel(const Slide& slide, Visit visit) {
  WithConstant<kMostTaps>(slide.taps, [&](auto taps) {
    WithConstant<kMostRowStride>(slide.stride, [&](auto stride) {
      constexpr int kTaps = decltype(taps)::value;
      if constexpr (kCanExchange && kTaps <= kMostTurnedTaps) {
        if (slide.turns > 1) return visit(Kernel<kTaps, stride, true>());
      }
      visit(Kernel<kTaps, stride, false>());
    });
  });
}

// Channels run innermost, so that memory is walked nearly in order. That is still too irregular for
// the hardware's prefetcher, so each tile fetches what the next one will be the first to touch.
template <typename Visit>
TFOPS_INLINE void ForEachTile(const Slide& s, const float* target, Visit visit) {
  const int64_t step = EvenPart(s.target_width, TilePixels(s.taps, s.stride));
  const int64_t first_new_pair = s.pair_count < s.stride ? 0 : s.pair_count - s.stride;
  for (int64_t first = 0; first < s.target_width; first += step) {
    const int64_t pixels = s.target_width - first < step ? s.target_width - first : step;
    const int64_t reach = (pixels - 1) * s.stride + s.taps;
    const int64_t column = first * s.stride - s.margin;
    const Range inside = Overlap(column, reach, s.source_width);
    Tile tile = {pixels, 0, inside.size() > 0 ? column * s.source_pitch : 0, first * s.target_pitch,
                 (uint64_t{1} << inside.end) - (uint64_t{1} << inside.begin)};
    const int64_t ahead = tile.source + inside.end * s.source_pitch;
    for (; tile.channel < s.channels; tile.channel += kLanes<float>) {
      if (tile.channel * kSizeOf<float> % kCacheLineBytes == 0) {
        for (int64_t i = first_new_pair; i < s.pair_count; ++i) {
          PrefetchShare(s.pairs[i].source + ahead, pixels * s.stride, s.source_pitch, tile.channel,
                        s.channels);
        }
        PrefetchShare(target + tile.target + pixels * s.target_pitch, pixels, s.target_pitch,
                      tile.channel, s.channels);
      }
      visit(tile);
    }
  }
}

void Correlate(const Slide& slide, const float* filter, Epilogue<float> epilogue, float* target) {
  if (HasWholeTiles(slide)) {
    return WithConstant<kMostWholeTaps>(slide.taps, [&](auto taps) {
      WithConstant<kMostRowStride>(slide.stride, [&](auto stride) {
        CorrelateWholeTiles<decltype(taps)::value, stride>(slide, filter, epilogue, target);
      });
    });
  }
  decltype(&Kernel<1, 1, false>::Correlate) run = nullptr;
  WithKernel(slide, [&](auto kernel) { run = kernel.Correlate; });
  ForEachTile(slide, target, [&](const Tile& tile) { run(slide, tile, filter, epilogue, target); });
}

void Reduce(const Slide& slide, const float* target, float* filter) {
  decltype(&Kernel<1, 1, false>::Reduce) run = nullptr;
  WithKernel(slide, [&](auto kernel) { run = kernel.Reduce; });
  ForEachTile(slide, target, [&](const Tile& tile) { run(slide, tile, target, filter); });
}

}  // namespace

template <Isa>
const DepthwiseKernels& DepthwiseKernels::For() {
  static constexpr DepthwiseKernels kKernels = {kMostTaps, kCanExchange ? kLanes<float> : 1,
                                                Correlate, Reduce};
  return kKernels;
}
template const DepthwiseKernels& DepthwiseKernels::For<kIsa>();

}  // namespace tfops::conv
