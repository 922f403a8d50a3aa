// Runs a grid, one block at a time. Each thread is a fiber, which runs until it meets a barrier.
//
// Kernels are compiled with the sanitizers' instrumentation, whose calls end here.

// The fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "emulator.h"

Index threadIdx, blockIdx, blockDim;

namespace emulator {
namespace {

constexpr unsigned MAX_THREADS = 1024, WARP = 32;
constexpr size_t STACK_BYTES = 64 << 10;

enum class State { Ready, AtExchange, AtBarrier, Done };

struct Fiber {
  jmp_buf place;
  std::unique_ptr<char[]> stack;
  State state;
  unsigned exchanges;
};

Fiber fibers[MAX_THREADS];
// Two sets, since a lane may reach the next exchange before another has read this one.
float exchanged[2][MAX_THREADS][8];
jmp_buf scheduler;

struct {
  const EmulatedKernel* kernel;
  const void* arguments;
  int device;
  const char* fault;
} launch;

void pause(State state) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  if (!_setjmp(fiber.place)) _longjmp(scheduler, 1);
}

[[noreturn]] void fault(const char* why) {
  launch.fault = why;
  _longjmp(scheduler, 1);
}

void serve() {
  for (;;) {
    launch.kernel->run(launch.arguments);
    pause(State::Done);
  }
}

// Only the first switch goes through ucontext, which makes a system call each time.
[[noreturn]] __attribute__((noinline)) void start(Fiber& fiber) {
  static ucontext_t context;
  fiber.stack.reset(new char[STACK_BYTES]);
  getcontext(&context);
  context.uc_stack.ss_sp = fiber.stack.get();
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, serve, 0);
  setcontext(&context);
  std::abort();
}

void resume(unsigned thread) {
  threadIdx = {thread, 0, 0};
  if (_setjmp(scheduler)) {
    if (launch.fault) throw Fault{launch.fault};
  } else if (fibers[thread].stack) {
    _longjmp(fibers[thread].place, 1);
  } else {
    start(fibers[thread]);
  }
}

unsigned count(unsigned first, unsigned threads, State state) {
  const auto has_state = [&](const Fiber& fiber) { return fiber.state == state; };
  return std::count_if(fibers + first, fibers + first + threads, has_state);
}

// Runs a warp until it ends or meets a barrier.
void run_warp(unsigned first, bool is_backwards) {
  for (unsigned waiting = WARP; waiting > 0;) {
    for (unsigned lane = 0; lane < WARP; ++lane) {
      const unsigned thread = first + (is_backwards ? WARP - 1 - lane : lane);
      if (fibers[thread].state != State::Done) resume(thread);
    }
    waiting = count(first, WARP, State::AtExchange);
    if (waiting % WARP != 0) throw Fault{"only part of a warp reached a shuffle"};
  }
}

void run_block() {
  // A missing barrier shows in one order or the other.
  static bool is_backwards;
  is_backwards = !is_backwards;
  const unsigned threads = blockDim.x;
  std::for_each(fibers, fibers + threads, [](Fiber& fiber) { fiber.state = State::Ready, fiber.exchanges = 0; });
  for (unsigned waiting = threads; waiting > 0;) {
    for (unsigned first = 0; first < threads; first += WARP) {
      run_warp(is_backwards ? threads - WARP - first : first, is_backwards);
    }
    waiting = count(0, threads, State::AtBarrier);
    if (waiting % threads != 0) throw Fault{"only part of a block reached a barrier"};
  }
}

inline void check_access(uintptr_t address, size_t bytes) {
  if (address < 4096) fault("a kernel used a null pointer");
  // Other addresses are those of locals, arguments and shared memory.
  if (is_device_address(address) && !is_allocated(address, bytes, launch.device)) {
    fault("a kernel went outside its allocations");
  }
}

}  // namespace

void run_grid(const EmulatedKernel& kernel, Index grid, const void* arguments, int device) {
  launch = {&kernel, arguments, device, nullptr};
  blockDim = {kernel.threads, 1, 1};
  try {
    for (blockIdx.z = 0; blockIdx.z < grid.z; ++blockIdx.z) {
      for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
        for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) run_block();
      }
    }
  } catch (const Fault&) {
    for (Fiber& fiber : fibers) fiber.stack.reset();
    complain(kernel.name);
    throw;
  }
}

}  // namespace emulator

using namespace emulator;

extern "C" {

void emulator_sync_block() { pause(State::AtBarrier); }

const float* emulator_exchange(const float* values, int count) {
  const unsigned thread = threadIdx.x;
  auto* slots = exchanged[fibers[thread].exchanges++ % 2];
  std::copy_n(values, count, slots[thread]);
  pause(State::AtExchange);
  return slots[thread / WARP * WARP];
}

// To ten bits of fraction, with ties away from zero.
float emulator_round_to_tf32(float x) {
  if (!std::isfinite(x)) return x;
  return __builtin_bit_cast(float, (__builtin_bit_cast(uint32_t, x) + 0x1000) & ~uint32_t{0x1fff});
}

#define CHECK_ACCESSES_OF(bytes)                                                   \
  void __asan_load##bytes##_noabort(uintptr_t address) { check_access(address, bytes); } \
  void __asan_store##bytes##_noabort(uintptr_t address) { check_access(address, bytes); }
CHECK_ACCESSES_OF(1)
CHECK_ACCESSES_OF(2)
CHECK_ACCESSES_OF(4)
CHECK_ACCESSES_OF(8)
CHECK_ACCESSES_OF(16)
void __asan_loadN_noabort(uintptr_t address, size_t bytes) { check_access(address, bytes); }
void __asan_storeN_noabort(uintptr_t address, size_t bytes) { check_access(address, bytes); }
void __asan_handle_no_return() {}

void __ubsan_handle_type_mismatch_v1_abort() { fault("a kernel made a misaligned access"); }
void __ubsan_handle_out_of_bounds_abort() { fault("a kernel went outside an array"); }
void __ubsan_handle_divrem_overflow_abort() { fault("a kernel divided by zero"); }
void __ubsan_handle_add_overflow_abort() { fault("a kernel's sum overflowed"); }
void __ubsan_handle_sub_overflow_abort() { fault("a kernel's difference overflowed"); }
void __ubsan_handle_mul_overflow_abort() { fault("a kernel's product overflowed"); }
void __ubsan_handle_negate_overflow_abort() { fault("a kernel's negation overflowed"); }
}
