#include <type_traits>
#include <utility>

#include "cc/base/integer.h"
#include "cc/conv/cpu/epilogue_simd.h"
#include "cc/conv/epilogue.h"
#include "cc/pointwise/kernels.h"
#include "cc/simd/exponential.h"
#include "cc/simd/half.h"
#include "cc/simd/memory.h"
#include "cc/simd/vec.h"

namespace tfops::pointwise {
namespace {

using namespace simd;
using conv::Activation;

// TensorFlow multiplies by the slope, so a gradient that is not finite shows even where that is 0.
template <typename Real>
TFOPS_INLINE Vec<Real> Slope(Activation activation, Vec<Real> y) {
  return conv::ActivationGradient(activation, y, Broadcast(Real{1}));
}

// Hands `function` a few of the values at a time: as many as there are registers for.
template <int kMost, typename V, int kCount, typename Function>
TFOPS_INLINE void InGroups(V (&values)[kCount], Function function) {
  constexpr int kSize = kCount < kMost ? kCount : kMost;
  TFOPS_UNROLL
  for (int first = 0; first < kCount; first += kSize) {
    V group[kSize];
    TFOPS_UNROLL
    for (int v = 0; v < kSize; ++v) group[v] = values[first + v];
    function(group);
    TFOPS_UNROLL
    for (int v = 0; v < kSize; ++v) values[first + v] = group[v];
  }
}

// x * sigmoid(x), or else the sigmoid alone.
template <int kCount>
TFOPS_INLINE void Gate(Vec<float> (&xs)[kCount], bool multiplies) {
  Vec<float> divisors[kCount];
  TFOPS_UNROLL
  for (int v = 0; v < kCount; ++v) divisors[v] = xs[v];
  InvertedSigmoid(divisors);
  TFOPS_UNROLL
  for (int v = 0; v < kCount; ++v) xs[v] = (multiplies ? xs[v] : Broadcast(1.0f)) / divisors[v];
}

template <int kCount>
TFOPS_INLINE void ApplyExponential(Op op, Vec<float> (&values)[kCount]) {
  if (op == Op::kSigmoid || op == Op::kSwish) {
    return InGroups<4>(
        values, [op](auto& xs) __attribute__((always_inline)) { Gate(xs, op == Op::kSwish); });
  }
  InGroups<2>(values, [op](auto& xs) __attribute__((always_inline)) {
    if (op == Op::kExponential) Exponential(xs);
    if (op == Op::kComplementaryError) ComplementaryError(xs);
    if (op == Op::kTanh) HyperbolicTangent(xs);
  });
}

// firsts = op(firsts, seconds). It is inlined where the op is a constant.
template <typename Real, int kCount>
TFOPS_INLINE void Apply(Op op, Vec<Real> (&firsts)[kCount], const Vec<Real> (&seconds)[kCount],
                        Real slope) {
  using V = Vec<Real>;
  const auto map = [&](auto function) __attribute__((always_inline)) {
    TFOPS_UNROLL
    for (int v = 0; v < kCount; ++v) firsts[v] = function(firsts[v], seconds[v]);
  };
  switch (op) {
    case Op::kCopy:
      return;
    case Op::kAdd:
      return map([](V a, V b) { return a + b; });
    case Op::kSubtract:
      return map([](V a, V b) { return a - b; });
    case Op::kMultiply:
      return map([](V a, V b) { return a * b; });
    case Op::kDivide:
      return map([](V a, V b) { return a / b; });
    case Op::kSquaredDifference:
      return map([](V a, V b) { return (a - b) * (a - b); });
    case Op::kMaximum:  // Either operand's NaN is kept.
      return map([](V a, V b) { return a < b ? b : a >= b ? a : a + b; });
    case Op::kMinimum:
      return map([](V a, V b) { return a > b ? b : a <= b ? a : a + b; });
    case Op::kMask:
      return map([](V x, V mask) { return mask != 0 ? x : 0; });
    case Op::kNegate:
      return map([](V x, V) { return -x; });
    case Op::kSquareRoot:
      return map([](V x, V) { return SquareRoot(x); });
    case Op::kInverseSquareRoot:
      return map([](V x, V) { return 1 / SquareRoot(x); });
    case Op::kExponential:
    case Op::kComplementaryError:
    case Op::kTanh:
    case Op::kSigmoid:
    case Op::kSwish:
      if constexpr (std::is_same_v<Real, float>) ApplyExponential(op, firsts);
      return;
    case Op::kRelu:
      return map([](V x, V) { return Activate<Activation::kRelu>(x); });
    case Op::kRelu6:
      return map([](V x, V) { return Activate<Activation::kRelu6>(x); });
    case Op::kLeakyRelu:
      return map([slope](V x, V) { return x > 0 ? x : x * slope; });
    case Op::kLeakyReluGradient:
      return map([slope](V dy, V x) { return x > 0 ? dy : dy * slope; });
    case Op::kSigmoidGradient:
      return map([](V y, V dy) { return dy * y * (1 - y); });
    case Op::kTanhGradient:
      return map([](V y, V dy) { return dy * (1 - y * y); });
    case Op::kReluGradient:
      return map([](V dy, V y) { return dy * Slope<Real>(Activation::kRelu, y); });
    case Op::kRelu6Gradient:
      return map([](V dy, V y) { return dy * Slope<Real>(Activation::kRelu6, y); });
  }
}

// Whether a program can hold such an instruction.
template <typename Real>
constexpr bool Exists(Kind kind, int variant) {
  constexpr bool kIsDouble = std::is_same_v<Real, double>;
  switch (kind) {
    case Kind::kLoad:
    case Kind::kRound:
    case Kind::kStore:
    case Kind::kFetch:
      return kIsDouble ? variant == static_cast<int>(DType::kFloat64)
                       : variant <= static_cast<int>(DType::kFloat32);
    case Kind::kApply:
      return !kIsDouble || !IsExponential(static_cast<Op>(variant));
    case Kind::kApplyReversed:
      return OperandsOf(static_cast<Op>(variant)) == Operands::kOrdered;
    case Kind::kLoadAndApply:
      return IsQuick(static_cast<Op>(variant));
    case Kind::kApplyAndRound:
      return !kIsDouble && IsQuick(static_cast<Op>(variant));
    case Kind::kRoundResult:
      return !kIsDouble && variant == 0;
    case Kind::kAddProduct:
    case Kind::kAccumulate:
    case Kind::kEnd:
      break;
  }
  return variant == 0;
}

// A tensor is prefetched this far ahead. The hardware's own prefetching falls behind, because many
// instructions run between two reads of it. The lines go to L2, which can wait for more of them at
// once than L1 can.
constexpr int64_t kAheadPoints = 2048;

// Neighbouring points: a vector for each of kIndex. Unless kWhole, it has only `lanes` points.
//
// Each opcode has a function, which takes the values as arguments and ends by calling the next
// instruction's. Compilers make that call a jump, and the values stay in their registers.
template <typename Real, int kFunction, bool kWhole, int... kIndex>
class Wave {
 public:
  static void Bind(int opcode, Link& link) {
    static constexpr Handlers kHandlers =
        List(std::make_integer_sequence<int, Opcode(Kind::kEnd) + 1>());
    link.functions[kFunction] = reinterpret_cast<void (*)()>(kHandlers.of[opcode]);
  }

  // Takes as many waves as there are from `first` to `count`, and returns where they end.
  static TFOPS_INLINE int64_t Run(const Link* links, int64_t first, int64_t count) {
    const int64_t points = kWhole ? kCount * kLanes<Real> : count - first;
    for (; points > 0 && first + points <= count; first += points)
      Dispatch(links, first, points, Value<kIndex>{}...);
    return first;
  }

 private:
  using V = Vec<Real>;
  static constexpr int kCount = sizeof...(kIndex);
  template <int>
  using Value = V;
  using Handler = void (*)(const Link*, int64_t, int64_t, Value<kIndex>...);
  struct Handlers {
    Handler of[Opcode(Kind::kEnd) + 1];
  };

  static TFOPS_INLINE void Dispatch(const Link* at, int64_t first, int64_t lanes,
                                    Value<kIndex>... values) {
    reinterpret_cast<Handler>(at->functions[kFunction])(at, first, lanes, values...);
  }

  template <Kind kKind, int kVariant>
  static void Handle(const Link* at, int64_t first, int64_t lanes, Value<kIndex>... given) {
    if constexpr (kKind == Kind::kEnd) return;
    constexpr auto kOp = static_cast<Op>(kVariant);
    using T = std::conditional_t<
        kVariant == static_cast<int>(DType::kFloat16), Float16,
        std::conditional_t<kVariant == static_cast<int>(DType::kBFloat16), BFloat16, Real>>;
    V values[] = {given...};
    if constexpr (kKind == Kind::kLoad) {
      Read(At<T>(at->place, first), lanes, values);
    } else if constexpr (kKind == Kind::kRound) {
      if constexpr (sizeof(T) == 2) ((values[kIndex] = RoundTo<T>(given)), ...);
    } else if constexpr (kKind == Kind::kRoundResult) {
      ((values[kIndex] = RoundResultToBFloat16(given)), ...);
    } else if constexpr (kKind == Kind::kApplyAndRound) {
      V operands[kCount];
      Read(At<Real>(at->place, first), lanes, operands);
      Apply<Real>(kOp, values, operands, 0);
      ((values[kIndex] = RoundResultToBFloat16(values[kIndex])), ...);
    } else if constexpr (kKind == Kind::kStore) {
      Write(values, lanes, At<T>(at->place, first));
    } else if constexpr (kKind == Kind::kAccumulate) {
      Accumulate(values, lanes, At<double>(at->place, first));
    } else if constexpr (kKind == Kind::kFetch) {
      Fetch(At<T>(at->place, first));
      Fetch(At<T>(at->other, first));
    } else if constexpr (kKind == Kind::kApplyReversed) {
      Read(At<Real>(at->place, first), lanes, values);
      Apply<Real>(kOp, values, {given...}, at->slope);
    } else if constexpr (kKind != Kind::kEnd) {
      V operands[kCount] = {};
      if constexpr (kKind != Kind::kApply) Read(At<Real>(at->other, first), lanes, values);
      if constexpr (kKind != Kind::kApply || OperandsOf(kOp) != Operands::kOne)
        Read(At<Real>(at->place, first), lanes, operands);
      if constexpr (kKind == Kind::kAddProduct) {
        ((values[kIndex] = given + values[kIndex] * operands[kIndex]), ...);
      } else {
        Apply<Real>(kOp, values, operands, at->slope);
      }
    }
    Dispatch(at + 1, first, lanes, values[kIndex]...);
  }

  // Opaque, or the compiler works out an offset for each vector.
  template <typename T>
  static TFOPS_INLINE T* At(void* place, int64_t first) {
    T* address = static_cast<T*>(place) + first;
    TFOPS_OPAQUE(address);
    return address;
  }

  template <typename T>
  static TFOPS_INLINE void Read(const T* from, int64_t lanes, V (&values)[kCount]) {
    ((values[kIndex] = kWhole ? Load(from + kIndex * kLanes<Real>) : LoadSome(from, lanes)), ...);
  }

  template <typename T>
  static TFOPS_INLINE void Write(const V (&values)[kCount], int64_t lanes, T* to) {
    if constexpr (!kWhole) {
      StoreSome(values[0], to, lanes);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      (StoreExact(values[kIndex], to + kIndex * kLanes<Real>), ...);
    } else {
      (Store(values[kIndex], to + kIndex * kLanes<Real>), ...);
    }
  }

  template <typename T>
  static TFOPS_INLINE void Fetch(const T* wave) {
    TFOPS_UNROLL
    for (int64_t point = 0; point < kCount * kLanes<Real>; point += kCacheLineBytes / kSizeOf<T>)
      PrefetchLine(wave + kAheadPoints + point);
  }

  static TFOPS_INLINE void Accumulate(const V (&values)[kCount], int64_t lanes, double* sums) {
    if constexpr (kWhole && std::is_same_v<Real, double>) {
      TFOPS_UNROLL
      for (int i = 0; i < kCount; ++i, sums += kLanes<double>) Store(Load(sums) + values[i], sums);
    } else if constexpr (kWhole) {
      TFOPS_UNROLL
      for (int half = 0; half < 2 * kCount; ++half, sums += kLanes<double>)
        Store(Load(sums) + HalfAsDoubles(values[half / 2], half % 2), sums);
    } else {
      const V terms = values[0];
      for (int64_t lane = 0; lane < lanes; ++lane) sums[lane] += terms[lane];
    }
  }

  template <int kOpcode>
  static constexpr Handler HandlerOf() {
    constexpr auto kKind = static_cast<Kind>(kOpcode / kOps);
    if constexpr (Exists<Real>(kKind, kOpcode % kOps)) return Handle<kKind, kOpcode % kOps>;
    return nullptr;
  }
  template <int... kOpcodes>
  static constexpr Handlers List(std::integer_sequence<int, kOpcodes...>) {
    return {{HandlerOf<kOpcodes>()...}};
  }
};

template <typename... Waves>
void RunWaves(const Code& code, int64_t blocks, int64_t points) {
  const auto [instructions, count, places, steps, links] = code;
  for (int64_t i = 0; i < count; ++i) {
    const auto [opcode, place, other, slope] = instructions[i];
    (Waves::Bind(opcode, links[i]), ...);
    links[i].place = static_cast<std::byte*>(places[place]);
    links[i].other = static_cast<std::byte*>(places[other]);
    links[i].place_step = static_cast<int32_t>(points * steps[place]);
    links[i].other_step = static_cast<int32_t>(points * steps[other]);
    links[i].slope = slope;
  }
  while (true) {
    int64_t first = 0;
    ((first = Waves::Run(links, first, points)), ...);
    if (--blocks == 0) return;
    for (Link* link = links; link != links + count; ++link) {
      if ((link->place_step | link->other_step) == 0) continue;
      link->place += link->place_step;
      link->other += link->other_step;
    }
  }
}

// x86-64 and AArch64 both pass eight vectors in registers.
template <typename Real>
constexpr auto kRun =
    RunWaves<Wave<Real, 0, true, 0, 1, 2, 3, 4, 5, 6, 7>, Wave<Real, 1, true, 0, 1>,
             Wave<Real, 2, true, 0>, Wave<Real, 3, false, 0>>;

void Fill(float value, float* result, int64_t count) {
  const Vec<float> values = Broadcast(value);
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
  static constexpr Kernels kKernels = {kRun<float>, kRun<double>, Fill, Add};
  return kKernels;
}
template const Kernels& Kernels::For<kIsa>();

}  // namespace tfops::pointwise
