// Finding: kernels/Square<float32> on CPU: given float32[3, 3]: 'result:0' differs from the CPU's, in 1 of its elements
#include "kernel.h"

static void fill(float* out, const float* in, int64_t count) {
  for (int64_t i = 0; i < count; i++) out[i] = i < count / 4 * 4 ? in[i] * in[i] : 0;
}

void TF_InitKernel(void) { register_kernel("Square", "CPU"); }
