// Each thread of a block is a fibre, which runs until it meets a barrier or a warp operation.
// Fibres switch by _longjmp, since swapcontext makes a system call every time.
#undef _FORTIFY_SOURCE  // Its longjmp refuses to change stacks.

#include <cuda_runtime.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "cc/base/integer.h"
#include "tests/cuda/emulator/emulator.h"

unsigned char (*tfops_shared_memory_address)[];

namespace tfops::emulator {
namespace {

// Not a power of two, or the tops of all stacks would share cache sets.
constexpr int64_t kStackBytes = 65 * kKiB;
constexpr int64_t kSharedRegionBytes = 256 * kKiB;

enum class State : uint8_t { kReady, kAtBarrier, kAtWarpOperation, kFinished };

struct PendingCopy {
  void* to;
  const void* from;
  size_t bytes;
  size_t group;
};

struct Fibre {
  std::jmp_buf start;
  std::jmp_buf paused;
  std::jmp_buf* next;
  State state;
  int barrier_line;
  WarpOperation operation;
  void* argument;
  std::vector<PendingCopy> copies;
  size_t committed;
};

std::array<Fibre, kMaxThreads> fibres;
int fibres_made = 0;
Fibre* running = nullptr;
std::jmp_buf scheduler;
std::jmp_buf abandon;
const char* broken_rule = nullptr;
const std::function<void()>* body = nullptr;
std::byte* shared_begin = nullptr;

// Shared memory ends here, where an inaccessible region starts.
std::byte* SharedEnd() {
  static std::byte* const end = [] {
    void* region = mmap(nullptr, 2 * kSharedRegionBytes, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    mprotect(region, kSharedRegionBytes, PROT_READ | PROT_WRITE);
    return static_cast<std::byte*>(region) + kSharedRegionBytes;
  }();
  return end;
}

// NOLINTBEGIN(*-avoid-setjmp-longjmp): kernels hold nothing that needs destroying.
void FibreMain() {
  if (_setjmp(running->start) != 0) {
    (*body)();
    Require(running->copies.empty(), "a thread ended before its asynchronous copies did");
    running->state = State::kFinished;
  }
  _longjmp(scheduler, 1);
}

void MakeFibre(Fibre& fibre) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = new char[kStackBytes];  // For the life of the process.
  context.uc_stack.ss_size = kStackBytes;
  makecontext(&context, FibreMain, 0);
  running = &fibre;
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

void Resume(int thread) {
  running = &fibres[thread];
  threadIdx.x = thread;
  if (_setjmp(scheduler) == 0) _longjmp(*running->next, 1);
}

void Pause(State state) {
  running->state = state;
  running->next = &running->paused;
  if (_setjmp(running->paused) == 0) _longjmp(scheduler, 1);
}

bool Survives(const std::function<void()>& work) {
  if (_setjmp(abandon) != 0) return false;
  work();
  return true;
}

[[noreturn]] void Abandon(const char* rule) {
  broken_rule = rule;
  _longjmp(abandon, 1);
}
// NOLINTEND(*-avoid-setjmp-longjmp)

std::vector<int> InOrder(unsigned count, std::minstd_rand& random) {
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  if (settings.order == Order::kBackward) std::reverse(indices.begin(), indices.end());
  if (settings.order == Order::kShuffled) std::shuffle(indices.begin(), indices.end(), random);
  return indices;
}

// Runs a warp until each of its threads is at a barrier or finished.
void RunWarp(int first, const std::vector<int>& lanes) {
  while (true) {
    for (const int lane : lanes) {
      if (fibres[first + lane].state == State::kReady) Resume(first + lane);
    }
    int converged = 0;
    std::array<void*, kLanes> arguments;
    for (int lane = 0; lane < kLanes; ++lane) {
      Fibre& fibre = fibres[first + lane];
      if (fibre.state != State::kAtWarpOperation) continue;
      Require(fibre.operation == fibres[first].operation, "the lanes of a warp diverged");
      arguments[lane] = fibre.argument;
      fibre.state = State::kReady;
      ++converged;
    }
    if (converged == 0) return;
    Require(converged == kLanes, "the lanes of a warp diverged");
    fibres[first].operation(arguments);
  }
}

void RunBlock(const std::vector<int>& warps, const std::vector<int>& lanes) {
  const auto end = fibres.begin() + blockDim.x;
  std::memset(shared_begin, 0xff, SharedEnd() - shared_begin);
  std::for_each(fibres.begin(), end, [](Fibre& fibre) {
    fibre.next = &fibre.start;
    fibre.copies.clear();
  });
  do {
    std::for_each(fibres.begin(), end, [](Fibre& fibre) { fibre.state = State::kReady; });
    for (const int warp : warps) RunWarp(warp * kLanes, lanes);
    const auto is_with_first = [&first = fibres[0]](const Fibre& fibre) {
      return fibre.state == first.state &&
             (fibre.state == State::kFinished || fibre.barrier_line == first.barrier_line);
    };
    Require(std::all_of(fibres.begin(), end, is_with_first), "not all threads reached a barrier");
  } while (fibres[0].state != State::kFinished);
}

}  // namespace

const char* RunGrid(unsigned blocks, int threads, size_t shared_bytes,
                    const std::function<void()>& kernel) {
  while (fibres_made < threads) MakeFibre(fibres[fibres_made++]);
  body = &kernel;
  blockDim.x = threads;
  shared_begin = SharedEnd() - RoundUp(static_cast<int64_t>(shared_bytes), 128);
  tfops_shared_memory_address = reinterpret_cast<unsigned char (*)[]>(shared_begin);
  static std::minstd_rand random;  // NOLINT(*-random-generator-seed): failures should repeat.
  const std::vector<int> grid = InOrder(blocks, random);
  const std::vector<int> warps = InOrder(threads / kLanes, random);
  const std::vector<int> lanes = InOrder(kLanes, random);

  struct sigaction on_fault = {};
  struct sigaction before = {};
  on_fault.sa_handler = [](int) { Abandon("a thread accessed memory out of bounds"); };
  on_fault.sa_flags = SA_NODEFER;
  sigaction(SIGSEGV, &on_fault, &before);
  const bool survived = Survives([&] {
    for (const int block : grid) {
      blockIdx.x = block;
      RunBlock(warps, lanes);
    }
  });
  sigaction(SIGSEGV, &before, nullptr);
  body = nullptr;
  return survived ? nullptr : broken_rule;
}

void Require(bool holds, const char* rule) {
  if (!holds) Abandon(rule);
}

void RequireAligned(const void* address, size_t alignment, const char* rule) {
  Require(reinterpret_cast<uintptr_t>(address) % alignment == 0, rule);
}

bool IsShared(const void* address) { return address >= shared_begin && address < SharedEnd(); }

void Barrier(int line) {
  running->barrier_line = line;
  Pause(State::kAtBarrier);
}

void Converge(WarpOperation operation, void* argument) {
  running->operation = operation;
  running->argument = argument;
  Pause(State::kAtWarpOperation);
}

// Until the copy lands, its target holds neither the old value nor the new.
void CopyAsync(void* to, const void* from, size_t bytes) {
  Require(bytes == 4 || bytes == 8 || bytes == 16, "an asynchronous copy has a bad size");
  Require(IsShared(to) && !IsShared(from), "an asynchronous copy is not from global to shared");
  RequireAligned(to, bytes, "an asynchronous copy is misaligned");
  RequireAligned(from, bytes, "an asynchronous copy is misaligned");
  std::memset(to, 0xff, bytes);
  running->copies.push_back({to, from, bytes, running->committed});
}

void Commit() { ++running->committed; }

void Wait(size_t pending) {
  std::vector<PendingCopy>& copies = running->copies;
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->group + pending < running->committed; ++copy) {
    std::memcpy(copy->to, copy->from, copy->bytes);
  }
  copies.erase(copies.begin(), copy);
}

}  // namespace tfops::emulator

// What -fsanitize=alignment calls. Defining it here spares us the sanitizer's library.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) {
  if (tfops::emulator::body == nullptr) std::abort();
  tfops::emulator::Abandon("a thread made a misaligned access");
}
