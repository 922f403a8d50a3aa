/* A float kernel from one tensor to another of its shape, for a plugin to fill in. */
#include "tensorflow/c/kernels.h"

static void fill(float* out, const float* in, int64_t count);

static void compute(void* state, TF_OpKernelContext* context) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor* in;
  int64_t dims[8];
  TF_GetInput(context, 0, &in, status);
  for (int axis = 0; axis < TF_NumDims(in); axis++) dims[axis] = TF_Dim(in, axis);
  TF_Tensor* out = TF_AllocateOutput(context, 0, TF_FLOAT, dims, TF_NumDims(in), TF_TensorByteSize(in), status);
  fill((float*)TF_TensorData(out), (const float*)TF_TensorData(in), TF_TensorElementCount(in));
  TF_DeleteTensor(in);
  TF_DeleteTensor(out);
  TF_DeleteStatus(status);
}

static void register_kernel(const char* op, const char* device_type) {
  TF_Status* status = TF_NewStatus();
  TF_KernelBuilder* kernel = TF_NewKernelBuilder(op, device_type, NULL, compute, NULL);
  TF_KernelBuilder_TypeConstraint(kernel, "T", TF_FLOAT, status);
  TF_KernelBuilder_Priority(kernel, 1);
  TF_RegisterKernelBuilder(op, kernel, status);
  TF_DeleteStatus(status);
}
