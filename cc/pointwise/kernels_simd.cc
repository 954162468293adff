#include "cc/base/integer.h"
#include "cc/conv/cpu/epilogue_simd.h"
#include "cc/conv/epilogue.h"
#include "cc/pointwise/kernels.h"
#include "cc/simd/exponential.h"
#include "cc/simd/half.h"
#include "cc/simd/vec.h"

namespace tfops::pointwise {
namespace {

using namespace simd;
using conv::Activation;
using V = Vec<float>;

// TensorFlow multiplies by the slope, so a gradient that is not finite shows even where that is 0.
TFOPS_INLINE V Slope(Activation activation, V y) {
  return conv::ActivationGradient(activation, y, Broadcast(1.0f));
}

// Lane by lane, since networks take the root of a variance, and seldom of an image.
[[gnu::noinline]] V SquareRoot(V x) {
  for (int lane = 0; lane < kLanes<float>; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

// Inlined, a long function would take registers from the interpreter's other ops.
constexpr int kPair = 2;
template <void kFunction(V (&)[kPair])>
[[gnu::noinline]] void MapPairs(V (*pairs)[kPair], int count) {
  for (int i = 0; i < count; ++i) kFunction(pairs[i]);
}

// The values of neighbouring points, in registers: kCount whole vectors, or else part of one.
template <int kCount, bool kWhole>
class Wave {
 public:
  TFOPS_INLINE Wave(int64_t first, int64_t lanes) : first_(first), lanes_(lanes) {}

  TFOPS_INLINE void Run(const Code& code) {
    for (const Instruction* next = code.begin; next != code.end; ++next) {
      void* place = code.places[next->place];
      if (next->kind == Instruction::Kind::kApply) {
        Apply(*next, static_cast<const float*>(place));
      } else {
        Move(*next, place);
      }
    }
  }

 private:
  TFOPS_INLINE void Move(const Instruction& instruction, void* place) {
    switch (instruction.kind) {
      case Instruction::Kind::kApply:
        return;
      case Instruction::Kind::kLoad:
        return Map(static_cast<const float*>(place), [](V, V other) { return other; });
      case Instruction::Kind::kStore:
        if (instruction.dtype == DType::kFloat32) return StoreTo(static_cast<float*>(place));
        return instruction.dtype == DType::kFloat16 ? StoreTo(static_cast<Float16*>(place))
                                                    : StoreTo(static_cast<BFloat16*>(place));
      case Instruction::Kind::kRound:
        return instruction.dtype == DType::kFloat16 ? Round<Float16>() : Round<BFloat16>();
      case Instruction::Kind::kAccumulate:
        return AddTo(static_cast<double*>(place));
    }
  }

  TFOPS_INLINE void Apply(const Instruction& instruction, const float* other) {
    switch (instruction.op) {
      case Op::kCopy:
        return;
      case Op::kAdd:
        return Map(other, [](V a, V b) { return a + b; });
      case Op::kSubtract:
        return Map(other, [](V a, V b) { return a - b; });
      case Op::kMultiply:
        return Map(other, [](V a, V b) { return a * b; });
      case Op::kDivide:
        return Map(other, [](V a, V b) { return a / b; });
      case Op::kSquaredDifference:
        return Map(other, [](V a, V b) { return (a - b) * (a - b); });
      case Op::kMaximum:  // Either operand's NaN is kept.
        return Map(other, [](V a, V b) { return a < b ? b : a >= b ? a : a + b; });
      case Op::kMinimum:
        return Map(other, [](V a, V b) { return a > b ? b : a <= b ? a : a + b; });
      case Op::kNegate:
        return Map([](V x) { return -x; });
      case Op::kSquareRoot:
        return Map([](V x) { return SquareRoot(x); });
      case Op::kInverseSquareRoot:
        return Map([](V x) { return 1 / SquareRoot(x); });
      case Op::kExponential:
        return Call<Exponential<kPair>>();
      case Op::kComplementaryError:
        return Call<ComplementaryError<kPair>>();
      case Op::kTanh:
        return Call<HyperbolicTangent<kPair>>();
      case Op::kRelu:
        return Map([](V x) { return Activate<Activation::kRelu>(x); });
      case Op::kRelu6:
        return Map([](V x) { return Activate<Activation::kRelu6>(x); });
      case Op::kSigmoid:
        return Gate([](V) { return Broadcast(1.0f); });
      case Op::kSwish:
        return Gate([](V x) { return x; });
      case Op::kLeakyRelu:
        return Map([slope = instruction.slope](V x) { return x > 0 ? x : x * slope; });
      case Op::kLeakyReluGradient:
        return Map(other,
                   [slope = instruction.slope](V dy, V x) { return x > 0 ? dy : dy * slope; });
      case Op::kSigmoidGradient:
        return Map(other, [](V y, V dy) { return dy * y * (1 - y); });
      case Op::kTanhGradient:
        return Map(other, [](V y, V dy) { return dy * (1 - y * y); });
      case Op::kReluGradient:
        return Map(other, [](V dy, V y) { return dy * Slope(Activation::kRelu, y); });
      case Op::kRelu6Gradient:
        return Map(other, [](V dy, V y) { return dy * Slope(Activation::kRelu6, y); });
    }
  }

  template <typename Function>
  TFOPS_INLINE void Map(Function function) {
    TFOPS_UNROLL
    for (V& value : values_) value = function(value);
  }

  template <typename Function>
  TFOPS_INLINE void Map(const float* other, Function function) {
    other = At(other);
    TFOPS_UNROLL
    for (int v = 0; v < kCount; ++v) {
      values_[v] =
          function(values_[v], kWhole ? Load(other + v * kLanes<float>) : LoadFirst(other, lanes_));
    }
  }

  template <void kFunction(V (&)[kPair])>
  TFOPS_INLINE void Call() {
    constexpr int kPairs = (kCount + 1) / kPair;
    V pairs[kPairs][kPair];
    TFOPS_UNROLL
    for (int v = 0; v < kPairs * kPair; ++v) pairs[v / kPair][v % kPair] = values_[v % kCount];
    MapPairs<kFunction>(pairs, kPairs);
    TFOPS_UNROLL
    for (int v = 0; v < kCount; ++v) values_[v] = pairs[v / kPair][v % kPair];
  }

  // function(x) * sigmoid(x), for as many vectors at once as there are registers for.
  template <typename Function>
  TFOPS_INLINE void Gate(Function function) {
    constexpr int kAtOnce = kCount < 4 ? kCount : 4;
    TFOPS_UNROLL
    for (int first = 0; first < kCount; first += kAtOnce) {
      V divisors[kAtOnce];
      TFOPS_UNROLL
      for (int v = 0; v < kAtOnce; ++v) divisors[v] = values_[first + v];
      InvertedSigmoid(divisors);
      TFOPS_UNROLL
      for (int v = 0; v < kAtOnce; ++v)
        values_[first + v] = function(values_[first + v]) / divisors[v];
    }
  }

  template <typename T>
  TFOPS_INLINE void StoreTo(T* to) const {
    to = At(to);
    TFOPS_UNROLL
    for (int v = 0; v < kCount; ++v)
      kWhole ? Store(values_[v], to + v * kLanes<float>) : StoreSome(values_[v], to, lanes_);
  }

  template <typename Half>
  TFOPS_INLINE void Round() {
    Map([](V x) { return RoundTo<Half>(x); });
  }

  TFOPS_INLINE void AddTo(double* sums) const {
    sums = At(sums);
    if constexpr (kWhole) {
      TFOPS_UNROLL
      for (int half = 0; half < 2 * kCount; ++half, sums += kLanes<double>)
        Store(Load(sums) + HalfAsDoubles(values_[half / 2], half % 2), sums);
    } else {
      const V terms = values_[0];
      for (int64_t lane = 0; lane < lanes_; ++lane) sums[lane] += terms[lane];
    }
  }

  // Opaque, or the compiler keeps an offset for each vector and type in a register.
  template <typename T>
  TFOPS_INLINE T* At(T* place) const {
    place += first_;
    TFOPS_OPAQUE(place);
    return place;
  }

  int64_t first_;
  int64_t lanes_;
  V values_[kCount] = {};
};

// Fewer would spend more time on decoding, and more would leave 16 registers too few for the ops.
constexpr int kWaveVectors = 8;

// Between two reads of a tensor the instructions take too long for the hardware to fetch far
// enough.
constexpr int64_t kAheadPoints = 32 * kLanes<float> > 256 ? 32 * kLanes<float> : 256;

template <int kCount>
TFOPS_INLINE void RunWaves(const Code& code, int64_t& first, int64_t count) {
  constexpr int64_t kPoints = kCount * kLanes<float>;
  for (; first + kPoints <= count; first += kPoints) {
    for (const int* stream = code.streams; stream != code.streams_end; ++stream) {
      const float* next = static_cast<const float*>(code.places[*stream]) + first + kAheadPoints;
      TFOPS_UNROLL
      for (int64_t point = 0; point < kPoints; point += kCacheLineBytes / kSizeOf<float>)
        __builtin_prefetch(next + point);
    }
    Wave<kCount, true>(first, kLanes<float>).Run(code);
  }
}

void Run(const Code& given, int64_t count) {
  const Code code = given;
  int64_t i = 0;
  RunWaves<kWaveVectors>(code, i, count);
  if constexpr (kWaveVectors * kLanes<float> > kWavePoints)
    RunWaves<kWavePoints / kLanes<float>>(code, i, count);
  for (; i + kLanes<float> <= count; i += kLanes<float>) Wave<1, true>(i, kLanes<float>).Run(code);
  if (i < count) Wave<1, false>(i, (count - i) % kLanes<float>).Run(code);
}

void Fill(float value, float* result, int64_t count) {
  const V values = Broadcast(value);
  int64_t i = 0;
  for (; i + kLanes<float> <= count; i += kLanes<float>) Store(values, result + i);
  StoreFirst(values, result + i, count - i);
}

void Add(const double* terms, double* sums, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes<double> <= count; i += kLanes<double>)
    Store(Load(sums + i) + Load(terms + i), sums + i);
  for (; i < count; ++i) sums[i] += terms[i];
}

}  // namespace

template <Isa>
const Kernels& Kernels::For() {
  static constexpr Kernels kKernels = {Run, Fill, Add};
  return kKernels;
}
template const Kernels& Kernels::For<kIsa>();

}  // namespace tfops::pointwise
