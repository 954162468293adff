#include "tests/cuda/emulator/matrix.h"

#include <cuda_runtime.h>

#include <cstddef>
#include <cstring>
#include <vector>

#include "tests/cuda/emulator/emulator.h"

namespace tfops::emulator {
namespace {

using Lanes = std::array<void*, kLanes>;
constexpr int kRows = 16;  // Of a warp's sums.
constexpr int kMostColumns = 128;
constexpr int kSliceWords = 8;

// One slice of an operand, widened: [depth][row of A or column of B].
class Slice {
 public:
  explicit Slice(DType dtype) : dtype_(dtype) {}

  int depth() const { return dtype_ == DType::kFloat32 ? kSliceWords : 2 * kSliceWords; }
  const float* operator[](int depth) const { return values_[depth]; }

  // A lane's words of a fragment, which has eight or sixteen outer indices.
  void SetWords(int lane, const uint32_t* words, int outers) {
    const int blocks = outers / 8, per_word = depth() / kSliceWords;
    for (int i = 0; i < 2 * blocks; ++i) {
      for (int j = 0; j < per_word; ++j) {
        values_[(i / blocks * 4 + lane % 4) * per_word + j][i % blocks * 8 + lane / 4] =
            Widen(words[i] >> 16 * j);
      }
    }
  }

  void Read(const SharedMatrix& matrix, int first, int outers) {
    const auto field = [&](int shift) { return (matrix.descriptor >> shift & 0x3fff) * 16; };
    const uint64_t start = field(0), slab_step = field(16), eight_lines = field(32);
    Require(matrix.descriptor >> 46 == 1 << 16, "only the 128-byte swizzle is emulated");
    const uint64_t size = SizeOf(dtype_), line_size = 128 / size;
    for (int k = 0; k < depth(); ++k) {
      for (int i = 0; i < outers; ++i) {
        const uint64_t outer = first + i;
        const uint64_t line = matrix.is_along_depth ? outer : k;
        const uint64_t place = matrix.is_along_depth
                                   ? k * size
                                   : outer / line_size * slab_step + outer % line_size * size;
        const uint64_t address = start + line / 8 * eight_lines + line % 8 * 128 + place;
        const uint64_t swizzled = address ^ (address >> 3 & 0x70);
        values_[k][i] = Widen(*SharedWord(swizzled & ~3u) >> 8 * (swizzled & 3));
      }
    }
  }

 private:
  // Tensor cores ignore the low 13 bits of a float.
  float Widen(uint32_t bits) const {
    if (dtype_ == DType::kFloat16) return static_cast<float>(BitCast<Float16>(uint16_t(bits)));
    return BitCast<float>(dtype_ == DType::kBFloat16 ? bits << 16 : bits & ~0x1fffu);
  }

  DType dtype_;
  float values_[2 * kSliceWords][kMostColumns];
};

void Accumulate(const Slice& a, const Slice& b, int columns,
                const std::array<float*, kLanes>& sums) {
  for (int row = 0; row < kRows; ++row) {
    float line[kMostColumns];
    std::memset(line, 0, columns * sizeof(float));
    for (int k = 0; k < a.depth(); ++k) {
      for (int column = 0; column < columns; ++column) line[column] += a[k][row] * b[k][column];
    }
    for (int column = 0; column < columns; ++column) {
      sums[row % 8 * 4 + column % 8 / 2][column / 8 * 4 + row / 8 * 2 + column % 2] += line[column];
    }
  }
}

void RunLoad(const Lanes& lanes) {
  const auto load = [&](int lane) { return static_cast<MatrixLoad*>(lanes[lane]); };
  for (int matrix = 0; matrix < 4; ++matrix) {
    uint16_t rows[8][8];
    for (int i = 0; i < 8; ++i) std::memcpy(rows[i], load(8 * matrix + i)->row, sizeof(rows[i]));
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto element = [&](int column) -> uint32_t {
        return load(0)->transposes ? rows[column][lane / 4] : rows[lane / 4][column];
      };
      load(lane)->words[matrix] = element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16;
    }
  }
}

void RunWarpProduct(const Lanes& lanes) {
  const DType dtype = static_cast<WarpProduct*>(lanes[0])->dtype;
  Require(dtype == DType::kFloat16 || settings.architecture >= 80,
          "the chip's tensor cores lack this type");
  Slice a(dtype), b(dtype);
  std::array<float*, kLanes> sums;
  for (int lane = 0; lane < kLanes; ++lane) {
    const WarpProduct& own = *static_cast<WarpProduct*>(lanes[lane]);
    a.SetWords(lane, own.a, kRows);
    b.SetWords(lane, own.b.data(), 8);
    sums[lane] = own.sums;
  }
  Accumulate(a, b, 8, sums);
}

// A thread's products since it began them.
struct Queue {
  bool is_open;
  int warp;
  std::vector<WarpgroupProduct> products;
};
std::array<Queue, kMaxThreads> queues;

void RunQueues(const Lanes& lanes) {
  const Queue& first = *static_cast<Queue*>(lanes[0]);
  for (size_t i = 0; i < first.products.size(); ++i) {
    const WarpgroupProduct& product = first.products[i];
    const bool has_words = product.dtype == DType::kFloat32;
    Slice a(product.dtype), b(product.dtype);
    if (!has_words) a.Read(product.a, first.warp % 4 * kRows, kRows);
    b.Read(product.b, 0, product.columns);
    std::array<float*, kLanes> sums;
    for (int lane = 0; lane < kLanes; ++lane) {
      const WarpgroupProduct& own = static_cast<Queue*>(lanes[lane])->products.at(i);
      Require(own.a.descriptor == product.a.descriptor && own.b.descriptor == product.b.descriptor,
              "the lanes of a warp name different matrices");
      if (has_words) a.SetWords(lane, own.a_words.data(), kRows);
      sums[lane] = own.sums;
    }
    Accumulate(a, b, product.columns, sums);
  }
}

}  // namespace

void LoadMatrices(MatrixLoad load) {
  Require(IsShared(load.row), "a matrix is not in shared memory");
  RequireAligned(load.row, 16, "a matrix's row is misaligned");
  Converge(RunLoad, &load);
}

void Multiply(WarpProduct product) { Converge(RunWarpProduct, &product); }

void BeginProducts() {
  Require(settings.architecture == 90, "the chip has no warpgroup products");
  Require(HasPublished(), "products may not see copies that were not published");
  Queue& queue = queues[threadIdx.x];
  queue.is_open = true;
  queue.warp = static_cast<int>(threadIdx.x) / kLanes;
  queue.products.clear();
}

void StartProduct(const WarpgroupProduct& product) {
  Require(queues[threadIdx.x].is_open, "a product was started without BeginProducts");
  queues[threadIdx.x].products.push_back(product);
}

void CommitProducts() { queues[threadIdx.x].is_open = false; }

void AwaitProducts() {
  Queue& queue = queues[threadIdx.x];
  Require(!queue.is_open, "products were awaited but not committed");
  Converge(RunQueues, &queue);
  queue.products.clear();
}

}  // namespace tfops::emulator
