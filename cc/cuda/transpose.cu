#include <algorithm>

#include "cc/cuda/divisor.h"
#include "cc/cuda/launch.cuh"
#include "cc/cuda/pack.h"
#include "cc/cuda/transpose.h"

namespace tfops::cuda {
namespace {

int CeilLog2(int64_t value) {
  int bits = 0;
  while ((int64_t{1} << bits) < value) ++bits;
  return bits;
}

// A block reads a tile along its rows and writes it along its columns, so that both sides are
// coalesced, kRun elements to an access. The tile's area is fixed but not its shape: an image with
// three channels gets long, thin tiles.
template <typename Word, int kRun>
struct TransposeTiles : Kernel {
  static constexpr int kAreaBits = sizeof(Word) <= 4 ? 12 : 10;  // Up to 16 KiB in flight.
  static constexpr int kRounds = (1 << kAreaBits) / (kThreads * kRun);
  using Run = Pack<Word, kRun>;

  // Each row is padded by one element, which spreads a column over the banks. A row has at least
  // two of its own, so the padding adds at most a half.
  struct Shared {
    Word tile[(1 << kAreaBits) / 2 * 3];
  };

  // Where a thread's run starts in a tile whose lines have 2^bits elements.
  struct Spot {
    __device__ Spot(int round, int bits)
        : line(((round * kThreads + Thread()) * kRun) >> bits),
          along(((round * kThreads + Thread()) * kRun) & ((1 << bits) - 1)) {}
    int line, along;
  };

  __device__ void operator()(Shared& shared) const {
    const int row_bits = kAreaBits - column_bits;
    const int pitch = (1 << column_bits) + 1;
    int64_t matrix = Block();
    const int64_t left = column_tiles.Peel(matrix) << column_bits;
    const int64_t top = row_tiles.Peel(matrix) << row_bits;
    const int height = static_cast<int>(std::min<int64_t>(rows - top, 1 << row_bits));
    const int width = static_cast<int>(std::min<int64_t>(columns - left, 1 << column_bits));
    const Word* source = from + (matrix * rows + top) * columns + left;
    Word* target = to + (matrix * columns + left) * rows + top;

    Run runs[kRounds] = {};  // All loads are issued before the first is waited for.
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const Spot at(round, column_bits);
      if (at.line < height && at.along < width) {
        runs[round] = *reinterpret_cast<const Run*>(source + at.line * columns + at.along);
      }
    }
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const Spot at(round, column_bits);
#pragma unroll
      for (int i = 0; i < kRun; ++i) shared.tile[at.line * pitch + at.along + i] = runs[round][i];
    }
    __syncthreads();
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const Spot at(round, row_bits);
      if (at.line >= width || at.along >= height) continue;
      Run run;
#pragma unroll
      for (int i = 0; i < kRun; ++i) run[i] = shared.tile[(at.along + i) * pitch + at.line];
      *reinterpret_cast<Run*>(target + at.line * rows + at.along) = run;
    }
  }

  const Word* from;
  Word* to;
  int64_t rows, columns;
  int column_bits;
  Divisor<int64_t> row_tiles, column_tiles;
};

template <typename Word, int kRun>
Status LaunchTiles(const layout::Problem& p, const void* from, void* to, Context& context) {
  using Tiles = TransposeTiles<Word, kRun>;
  // Square, unless one side of the matrix is shorter than that.
  const int column_bits = std::min(
      CeilLog2(p.columns), std::max(Tiles::kAreaBits / 2, Tiles::kAreaBits - CeilLog2(p.rows)));
  const int64_t row_tiles = CeilDiv(p.rows, 1 << (Tiles::kAreaBits - column_bits));
  const int64_t column_tiles = CeilDiv(p.columns, 1 << column_bits);
  const Tiles kernel = {{},
                        static_cast<const Word*>(from),
                        static_cast<Word*>(to),
                        p.rows,
                        p.columns,
                        column_bits,
                        row_tiles,
                        column_tiles};
  return Launch(context, kernel, p.batch * row_tiles * column_tiles);
}

}  // namespace

Status Transpose(const layout::Problem& p, const void* from, void* to, Context& context) {
  if (!p.moves_bytes()) {
    return context.Copy(from, to, p.batch * p.rows * p.columns * p.element_bytes);
  }
  if (CommonAlignment(0, from, to) < p.element_bytes) {
    return Error("on a GPU, a tensor must be aligned to its elements of ", p.element_bytes,
                 " bytes");
  }
  return VisitWord(p.element_bytes, [&](auto zero) {
    using Word = decltype(zero);
    if constexpr (sizeof(Word) <= 4) {
      const int alignment = CommonAlignment((p.rows | p.columns) * p.element_bytes, from, to);
      if (alignment >= 4 * p.element_bytes) return LaunchTiles<Word, 4>(p, from, to, context);
    }
    return LaunchTiles<Word, 1>(p, from, to, context);
  });
}

}  // namespace tfops::cuda
