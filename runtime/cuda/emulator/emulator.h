// A stand-in for NVIDIA's driver, NVRTC and cuBLASLt, for tests. See docs/cuda.md.
#pragma once

#include <cstdlib>
#include <functional>
#include <mutex>

#include "device.h"
#include "nvidia.h"

namespace emulator {

// One call at a time, as if one GPU did all the work.
inline std::recursive_mutex turn;
using Turn = std::lock_guard<std::recursive_mutex>;

inline long setting(const char* name, long otherwise) {
  const char* text = std::getenv(name);
  return text ? std::atol(text) : otherwise;
}

// For seeing where a large model runs, when its results do not matter.
inline const bool skips_arithmetic = setting("EMULATED_GPU_SKIPS_ARITHMETIC", 0);

// Says on stderr why a call is refused, and counts it as a mistake.
void complain(const char* why);

// Thrown by work that a real GPU would have stopped, or carried out with undefined results.
struct Fault {
  const char* why;
};

// memory.cc
CUresult allocate(CUdeviceptr* address, size_t bytes, int device);
CUresult release(CUdeviceptr address);
size_t free_bytes(int device);
size_t total_bytes();
// Whether the bytes lie within one allocation on this device.
bool is_allocated(uintptr_t address, size_t bytes, int device);
bool is_device_address(uintptr_t address);

// blocks.cc
void run_grid(const EmulatedKernel& kernel, Index grid, const void* arguments, int device);

// driver.cc
bool has_context();
// Queues work, or records it if the stream is capturing. It is given the device's number.
CUresult enqueue(CUstream stream, std::function<void(int)> work);

}  // namespace emulator
