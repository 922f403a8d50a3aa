/* Tensors: dense, row-major arrays. */
#ifndef RUNNEL_TENSORFLOW_C_TF_TENSOR_H_
#define RUNNEL_TENSORFLOW_C_TF_TENSOR_H_

#include <stdbool.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The elements of a TF_STRING tensor are TF_TString structs; see tf_tstring.h. Deleting a fetched
 * tensor frees its strings. Those that the caller put in a tensor remain the caller's to free. */
typedef struct TF_Tensor TF_Tensor;

/* Where a plugin wants a tensor's memory to be. */
typedef struct TF_AllocatorAttributes {
  size_t struct_size;
  TF_Bool on_host;
} TF_AllocatorAttributes;
#define TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE TF_OFFSET_OF_END(TF_AllocatorAttributes, on_host)

/* A tensor with `len` bytes of its own, all zero. The caller deletes it.
 * NULL if the type or a size is invalid, `len` is too short for the shape, or memory runs out. */
TF_CAPI_EXPORT TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int num_dims,
                                            size_t len);

/* A tensor over the caller's memory; it fails as TF_AllocateTensor does. `deallocator` may be
 * NULL, and otherwise runs exactly once, when the library is done with `data`. That is before this
 * returns if it fails, or if numbers had to be copied because `data` is not aligned. */
TF_CAPI_EXPORT TF_Tensor* TF_NewTensor(TF_DataType type, const int64_t* dims, int num_dims,
                                       void* data, size_t len,
                                       void (*deallocator)(void* data, size_t len, void* arg),
                                       void* deallocator_arg);

TF_CAPI_EXPORT void TF_DeleteTensor(TF_Tensor* tensor);

/* Memory at a multiple of this many bytes is used without a copy. */
TF_CAPI_EXPORT size_t TF_TensorDefaultAlignment(void);
TF_CAPI_EXPORT bool TF_TensorIsAligned(const TF_Tensor* tensor);

TF_CAPI_EXPORT TF_DataType TF_TensorType(const TF_Tensor* tensor);
TF_CAPI_EXPORT int TF_NumDims(const TF_Tensor* tensor);

/* The size of one axis, or -1 if there is no such axis. */
TF_CAPI_EXPORT int64_t TF_Dim(const TF_Tensor* tensor, int axis);
TF_CAPI_EXPORT int64_t TF_TensorElementCount(const TF_Tensor* tensor);

/* The tensor's memory, which the caller may read and write while no call is using the tensor. */
TF_CAPI_EXPORT void* TF_TensorData(const TF_Tensor* tensor);
TF_CAPI_EXPORT size_t TF_TensorByteSize(const TF_Tensor* tensor);

/* Changes the shape and keeps the memory. A shape that is invalid or does not fit is ignored. */
TF_CAPI_EXPORT void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int num_dims);

/* Makes `to` a view of the memory of `from`, under a type and shape with the same size in bytes.
 * The memory lives until both are deleted. On failure `to` stays as it was. */
TF_CAPI_EXPORT void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to,
                                         const int64_t* dims, int num_dims, TF_Status* status);

/* `tensor` itself if the library allocated its memory and nothing shares it; otherwise NULL.
 * Either way the caller still has exactly one tensor to delete. */
TF_CAPI_EXPORT TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_TF_TENSOR_H_ */
