/* A client of both of TensorFlow's libraries: its wheel has TF_Version in one and tensors in the other. */
#include <stdio.h>
#include <tensorflow/c/c_api.h>

int main(void) {
  const int64_t dims[] = {2, 3};
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, dims, 2, 6 * sizeof(float));
  const int64_t count = TF_TensorElementCount(tensor);
  TF_DeleteTensor(tensor);
  printf("%d elements from %s\n", (int)count, TF_Version());
  return count == 6 ? 0 : 1;
}
