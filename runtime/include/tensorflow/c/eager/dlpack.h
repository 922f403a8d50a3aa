/* DLPack: tensors shared with other libraries without a copy. A `void*` here is a
 * DLManagedTensor*. TensorFlow has these functions in its C++ namespace, and so does Runnel. */
#ifndef RUNNEL_TENSORFLOW_C_EAGER_DLPACK_H_
#define RUNNEL_TENSORFLOW_C_EAGER_DLPACK_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The result keeps the memory alive until its deleter is called. It is for reading only. */
TF_CAPI_EXPORT void* TFE_HandleToDLPack(TFE_TensorHandle* handle, TF_Status* status);

/* Takes over a row-major tensor, and calls its deleter when done; on failure it stays the
 * caller's. Host memory that is not at a multiple of 64 bytes is copied. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_HandleFromDLPack(
    void* managed, TF_Status* status, TFE_Context* ctx);

TF_CAPI_EXPORT void TFE_CallDLManagedTensorDeleter(void* managed);

/* A DLDevice, which the caller gives to free(). */
TF_CAPI_EXPORT void* TFE_GetDLDevice(TFE_TensorHandle* handle, TF_Status* status);

#ifdef __cplusplus
}

namespace tensorflow {
const char* const kDlTensorCapsuleName = "dltensor";
using ::TFE_CallDLManagedTensorDeleter;
using ::TFE_GetDLDevice;
using ::TFE_HandleFromDLPack;
using ::TFE_HandleToDLPack;
}  // namespace tensorflow
#endif

#endif /* RUNNEL_TENSORFLOW_C_EAGER_DLPACK_H_ */
