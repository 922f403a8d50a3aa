/* Multiplies a matrix by its transpose, with no graph and no session. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/eager/c_api.h"

static void check(TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "error: %s\n", TF_Message(status));
  exit(1);
}

int main(void) {
  TF_Status* status = TF_NewStatus();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(options, status);
  check(status);

  const int64_t dims[] = {2, 3};
  const float values[] = {1, 2, 3, 4, 5, 6};
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, dims, 2, sizeof values);
  memcpy(TF_TensorData(tensor), values, sizeof values);
  TFE_TensorHandle* matrix = TFE_NewTensorHandle(tensor, status);
  check(status);

  /* The attribute T follows from the inputs. */
  TFE_Op* op = TFE_NewOp(context, "MatMul", status);
  check(status);
  TFE_OpAddInput(op, matrix, status);
  TFE_OpAddInput(op, matrix, status);
  TFE_OpSetAttrBool(op, "transpose_b", 1);
  TFE_TensorHandle* product;
  int count = 1;
  TFE_Execute(op, &product, &count, status);
  check(status);

  TF_Tensor* result = TFE_TensorHandleResolve(product, status);
  check(status);
  const float* numbers = TF_TensorData(result);
  printf("%g %g %g %g\n", numbers[0], numbers[1], numbers[2], numbers[3]);

  TF_DeleteTensor(result);
  TFE_DeleteTensorHandle(product);
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(matrix);
  TF_DeleteTensor(tensor);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
  TF_DeleteStatus(status);
  return 0;
}
