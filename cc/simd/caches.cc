#include "cc/simd/caches.h"

#include <unistd.h>

#include <algorithm>

namespace tfops::simd {

const Caches& MachineCaches() {
  static const Caches caches = {std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), Caches().level2)};
  return caches;
}

}  // namespace tfops::simd
