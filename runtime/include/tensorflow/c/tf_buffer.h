/* Bytes that pass to or from the library, usually a serialized protocol buffer. */
#ifndef RUNNEL_TENSORFLOW_C_TF_BUFFER_H_
#define RUNNEL_TENSORFLOW_C_TF_BUFFER_H_

#include <stddef.h>

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The fields are public. The buffer owns `data` only if it has a `data_deallocator`. */
typedef struct TF_Buffer {
  const void* data;
  size_t length;
  void (*data_deallocator)(void* data, size_t length);
} TF_Buffer;

/* A buffer whose fields are all zero. The caller deletes it. */
TF_CAPI_EXPORT TF_Buffer* TF_NewBuffer(void);

/* A buffer that owns a copy of the bytes, or NULL if memory runs out. The caller deletes it. */
TF_CAPI_EXPORT TF_Buffer* TF_NewBufferFromString(const void* data, size_t length);

/* Calls the deallocator, if there is one. Only for buffers from the two functions above. */
TF_CAPI_EXPORT void TF_DeleteBuffer(TF_Buffer* buffer);

/* The fields, by value. The data is not copied and still belongs to `buffer`. */
TF_CAPI_EXPORT TF_Buffer TF_GetBuffer(TF_Buffer* buffer);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_TF_BUFFER_H_ */
