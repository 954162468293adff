// Leaves notes in TensorFlow's profiler, for tfops.profile and TensorBoard. They cost nothing while
// it is off. Its format ends a value at a comma or a '#', so no text here may hold one.
#ifndef TFOPS_CC_TENSORFLOW_TRACE_H_
#define TFOPS_CC_TENSORFLOW_TRACE_H_

#include <string_view>

#include "tsl/profiler/lib/traceme.h"
#include "tsl/profiler/lib/traceme_encode.h"

namespace tfops {

// From a kernel that has served a call. An eager call has no other event that names its kernel.
inline void TraceRun(std::string_view op, std::string_view algorithm = "") {
  tsl::profiler::TraceMe::InstantActivity([&] {
    return tsl::profiler::TraceMeEncode("tfops ran", {{"op", op}, {"algorithm", algorithm}});
  });
}

// From a chain that has served a call: the size of its packed filters.
template <typename CountBytes>
void TraceKept(CountBytes count) {
  tsl::profiler::TraceMe::InstantActivity(
      [&] { return tsl::profiler::TraceMeEncode("tfops kept", {{"bytes", count()}}); });
}

// From the graph pass, or from a kernel that hands a call back.
inline void TraceStock(std::string_view node, std::string_view op, std::string_view reason) {
  tsl::profiler::TraceMe::InstantActivity([&] {
    return tsl::profiler::TraceMeEncode("tfops left",
                                        {{"node", node}, {"op", op}, {"reason", reason}});
  });
}

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_TRACE_H_
