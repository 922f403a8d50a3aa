// Finding: kernels/Square<float32> on CPU: it crashed in the kernel, given float32[0, 3]
#include <assert.h>

#include "kernel.h"

static void fill(float* out, const float* in, int64_t count) {
  assert(count > 0);
  for (int64_t i = 0; i < count; i++) out[i] = in[i] * in[i];
}

void TF_InitKernel(void) { register_kernel("Square", "CPU"); }
