// What a kernel that was compiled for the host shares with the emulator.
#pragma once

struct Index {
  unsigned x, y, z;
};

struct EmulatedKernel {
  const char* name;
  unsigned threads, argument_bytes;
  void (*run)(const void* arguments);
};

extern "C" {
extern Index threadIdx, blockIdx, blockDim;

void emulator_sync_block();
// Waits for the whole warp, and returns what each of its lanes brought: 8 floats for each.
const float* emulator_exchange(const float* values, int count);
float emulator_round_to_tf32(float x);
}
