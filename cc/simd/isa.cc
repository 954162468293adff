#include "cc/simd/isa.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <array>
#include <cstdlib>

namespace tfops::simd {
namespace {

constexpr std::array kNames = {"generic", "neon", "avx2", "avx512"};

#ifdef __x86_64__
// __builtin_cpu_supports does not know this feature in g++ 10 or clang 14.
bool HasF16c() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}
#endif

std::vector<Isa> Detect() {
  std::vector<Isa> isas = {Isa::kGeneric};
#ifdef __x86_64__
  // These also ask whether the operating system saves the wide registers.
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && HasF16c()) {
    isas.push_back(Isa::kAvx2);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      isas.push_back(Isa::kAvx512);
    }
  }
#elif defined(__aarch64__)
  isas.push_back(Isa::kNeon);
#endif
  return isas;
}

}  // namespace

const char* Name(Isa isa) { return kNames[static_cast<size_t>(isa)]; }

const std::vector<Isa>& SupportedIsas() {
  static const std::vector<Isa> isas = Detect();
  return isas;
}

bool MultipliesPairs([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  return isa == Isa::kAvx512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

Result<Isa> BestIsa(const std::string& cap) {
  if (cap.empty()) return SupportedIsas().back();
  for (size_t rank = 0; rank < kNames.size(); ++rank) {
    if (cap != kNames[rank]) continue;
    Isa best = Isa::kGeneric;
    for (const Isa isa : SupportedIsas()) {
      if (static_cast<size_t>(isa) <= rank) best = isa;
    }
    return best;
  }
  return Error("TFOPS_MAX_ISA must be generic, avx2, avx512 or neon, got '", cap, "'");
}

const Result<Isa>& ActiveIsa() {
  static const Result<Isa> isa = [] {
    const char* cap = std::getenv("TFOPS_MAX_ISA");
    return BestIsa(cap != nullptr ? cap : "");
  }();
  return isa;
}

}  // namespace tfops::simd
