// CUDA's additions to C++, so that the host's compiler takes the kernels as they are.
#pragma once

#include "device.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__ inline
#define __launch_bounds__(threads)
// Blocks run one after another, so they can all use the same memory.
#define __shared__ static

// nvrtc.cc ends each source with this.
#define EMULATE(kernel)                                                    \
  extern "C" const EmulatedKernel emulated_kernel = {                      \
      #kernel, THREADS, sizeof(Args),                                      \
      [](const void* arguments) { kernel(*static_cast<const Args*>(arguments)); }};

extern "C" {
float fabsf(float), sqrtf(float), floorf(float), ceilf(float), rintf(float), powf(float, float);
float expf(float), expm1f(float), logf(float), log1pf(float), erff(float), erfcf(float);
float sinf(float), cosf(float), tanhf(float);
}

inline float rsqrtf(float x) { return 1.0f / sqrtf(x); }
inline int min(int x, int y) { return x < y ? x : y; }
inline int max(int x, int y) { return x > y ? x : y; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline void __syncthreads() { emulator_sync_block(); }

inline float __shfl_xor_sync(unsigned, float value, int distance) {
  return emulator_exchange(&value, 1)[(threadIdx.x % 32 ^ distance) * 8];
}

// The two instructions that convolve.cu writes in PTX, as the PTX manual describes them.

inline float round_to_tf32(float x) { return emulator_round_to_tf32(x); }

// mma.m16n8k8: lane 4 g + t holds a[g][t], a[g + 8][t], a[g][t + 4] and a[g + 8][t + 4]; b[t][g]
// and b[t + 4][g]; and the sums at [g][2 t], [g][2 t + 1], [g + 8][2 t] and [g + 8][2 t + 1].
__attribute__((no_sanitize("kernel-address", "undefined"))) inline void multiply_fragments(
    float (&sums)[4], const float (&a)[4], const float (&b)[2]) {
  const float mine[6] = {a[0], a[1], a[2], a[3], b[0], b[1]};
  const float* lanes = emulator_exchange(mine, 6);
  const unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  for (unsigned corner = 0; corner < 4; ++corner) {
    const unsigned column = 2 * t + corner % 2;
    for (unsigned k = 0; k < 8; ++k) {
      sums[corner] += lanes[(4 * g + k % 4) * 8 + corner / 2 + k / 4 * 2] *
                      lanes[(4 * column + k % 4) * 8 + 4 + k / 4];
    }
  }
}
