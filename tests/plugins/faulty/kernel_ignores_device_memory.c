// Finding: kernels/Square<float32> on HOSTSIM: given float32[3, 3]: 'result:0' differs from the CPU's
#define TF_InitKernel register_good_kernels
#include "host_device.c"
#undef TF_InitKernel
#include "kernel.h"

/* The device keeps its bytes scrambled. */
static void fill(float* out, const float* in, int64_t count) {
  for (int64_t i = 0; i < count; i++) out[i] = in[i] * in[i];
}

void TF_InitKernel(void) { register_kernel("Square", "HOSTSIM"); }
