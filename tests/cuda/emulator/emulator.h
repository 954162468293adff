// Runs CUDA kernels, and the host code that launches them, on one CPU thread. The sources are
// compiled as they are, against the stand-in headers in include/.
//
// It is stricter than a GPU wherever a GPU's tolerance would be luck. Memory starts out as NaN and
// lies against guard pages, every access must be aligned, a warp runs as far ahead of the others as
// barriers let it, and an asynchronous copy lands as late as it may. A launch that breaks a rule
// returns an error that names it.
#ifndef TFOPS_TESTS_CUDA_EMULATOR_EMULATOR_H_
#define TFOPS_TESTS_CUDA_EMULATOR_EMULATOR_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace tfops::emulator {

inline constexpr int kLanes = 32;
inline constexpr int kMaxThreads = 1024;

// Of blocks in a grid, warps in a block, and lanes in a warp.
enum class Order : uint8_t { kForward, kBackward, kShuffled };

struct Settings {
  int architecture = 90;
  Order order = Order::kForward;
  bool memory_is_hosts = false;  // If so, copies and fills take any address.
};
inline Settings settings;

// Returns null, or the rule that a thread broke.
const char* RunGrid(unsigned blocks, int threads, size_t shared_bytes,
                    const std::function<void()>& kernel);

// The rest is for the threads of a running kernel.

// Abandons the launch unless the rule holds.
void Require(bool holds, const char* rule);
void RequireAligned(const void* address, size_t alignment, const char* rule);
bool IsShared(const void* address);

// All threads of the block must arrive from the same source line.
void Barrier(int line);

// Waits until every lane of the warp has called it with the same operation, which then runs once.
using WarpOperation = void (*)(const std::array<void*, kLanes>& arguments);
void Converge(WarpOperation operation, void* argument);

// Copies are committed in groups. Wait lands all of this thread's groups but the last `pending`.
void CopyAsync(void* to, const void* from, size_t bytes);
void Commit();
void Wait(size_t pending);

}  // namespace tfops::emulator

#endif  // TFOPS_TESTS_CUDA_EMULATOR_EMULATOR_H_
