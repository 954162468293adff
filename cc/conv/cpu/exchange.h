// In a gradient the two operands can exchange roles. The result is then the same, but transposed,
// and with its taps in reverse. That pays in two cases:
//
// - The input gradient of a 1 x 1 layer packs its filter, and transposes it. With few pixels and
//   many channels, as in a dense layer, that takes longer than the sum itself. Exchanged, the
//   filter's rows are read in place, as the pixels of an image, and the output gradient is packed.
// - The filter gradient has the outputs in the lanes of its vectors, which the inputs may fill
//   better: in a thin layer, or in one with fewer than 16 outputs, one group and a stride of 1.
#ifndef TFOPS_CC_CONV_CPU_EXCHANGE_H_
#define TFOPS_CC_CONV_CPU_EXCHANGE_H_

#include <memory>
#include <optional>

#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// The problem with its operands exchanged, or nothing if that would not pay or is not allowed.
std::optional<Problem> ExchangeOperands(const Problem& problem, Pass pass, Algorithm requested,
                                        const Machine& machine);

// A plan for the original problem, from one for `exchanged`.
std::unique_ptr<Plan> WithOriginalOperands(const Problem& exchanged, Pass pass, simd::Isa isa,
                                           std::unique_ptr<Plan> plan);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_EXCHANGE_H_
