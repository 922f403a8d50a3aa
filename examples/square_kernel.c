/* A plugin with one kernel, which takes the place of the library's own Square for floats.
 * See docs/plugins.md. */
#include "tensorflow/c/kernels.h"

static void square(void* state, TF_OpKernelContext* context) {
  (void)state;
  TF_Status* status = TF_NewStatus();
  TF_Tensor *in = NULL, *out = NULL;
  TF_GetInput(context, 0, &in, status);
  if (TF_GetCode(status) == TF_OK) {
    int64_t dims[256];
    for (int axis = 0; axis < TF_NumDims(in); axis++) dims[axis] = TF_Dim(in, axis);
    out = TF_AllocateOutput(context, 0, TF_FLOAT, dims, TF_NumDims(in), TF_TensorByteSize(in), status);
  }
  if (TF_GetCode(status) == TF_OK) {
    const float* x = (const float*)TF_TensorData(in);
    float* y = (float*)TF_TensorData(out);
    for (int64_t i = 0, count = TF_TensorElementCount(in); i < count; i++) y[i] = x[i] * x[i];
  } else {
    TF_OpKernelContext_Failure(context, status);
  }
  TF_DeleteTensor(in);
  TF_DeleteTensor(out);
  TF_DeleteStatus(status);
}

void TF_InitKernel(void) {
  TF_Status* status = TF_NewStatus();
  TF_KernelBuilder* kernel = TF_NewKernelBuilder("Square", "CPU", NULL, square, NULL);
  TF_KernelBuilder_TypeConstraint(kernel, "T", TF_FLOAT, status);
  TF_KernelBuilder_Priority(kernel, 1);
  TF_RegisterKernelBuilder("ExampleSquare", kernel, status);
  TF_DeleteStatus(status);
}
