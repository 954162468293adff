// A product packs its filter, and for the input gradient transposes it. Where a 1 x 1 layer has few
// pixels and many channels, as a dense layer does, that takes longer than the sum itself. So the
// two operands exchange roles: the filter's rows are read in place, as the pixels of an image, and
// the output gradient is packed. The result of that is the input gradient, transposed.
#ifndef TFOPS_CC_CONV_CPU_EXCHANGE_H_
#define TFOPS_CC_CONV_CPU_EXCHANGE_H_

#include <memory>
#include <optional>

#include "cc/conv/cpu/plan.h"

namespace tfops::conv {

// The problem with its operands exchanged, or nothing if that would not pay.
std::optional<Problem> ExchangeOperands(const Problem& problem, Pass pass, FilterUse use);

// A plan for the original problem, from one for `exchanged`.
std::unique_ptr<Plan> WithOriginalOperands(const Problem& exchanged, simd::Isa isa,
                                           std::unique_ptr<Plan> plan);

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_EXCHANGE_H_
