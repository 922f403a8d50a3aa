/* Kernels in a plugin, for custom or built-in ops. See docs/devices.md. */
#ifndef RUNNEL_TENSORFLOW_C_KERNELS_H_
#define RUNNEL_TENSORFLOW_C_KERNELS_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/experimental/stream_executor/stream_executor.h"
#include "tensorflow/core/common_runtime/next_pluggable_device/c/tf_rendezvous_c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_KernelBuilder TF_KernelBuilder;
typedef struct TF_OpKernelConstruction TF_OpKernelConstruction;
typedef struct TF_OpKernelContext TF_OpKernelContext;
typedef struct TF_AsyncOpKernelDoneCallback TF_AsyncOpKernelDoneCallback;

/* The plugin defines this, and registers its ops and kernels in it. */
void TF_InitKernel(void);

/* ---- Registering ---- */

/* `create` makes the state for one node, and `destroy` frees it, even if `create` failed; both may
 * be NULL. `compute` may run on several threads at once. */
TF_CAPI_EXPORT TF_KernelBuilder* TF_NewKernelBuilder(
    const char* op_name, const char* device_type, void* (*create)(TF_OpKernelConstruction*),
    void (*compute)(void*, TF_OpKernelContext*), void (*destroy)(void*));

/* The run waits until `done` is called, once, from any thread. That ends the context. */
TF_CAPI_EXPORT TF_KernelBuilder* TF_NewAsyncKernelBuilder(
    const char* op_name, const char* device_type, void* (*create)(TF_OpKernelConstruction*),
    void (*compute)(void*, TF_OpKernelContext*, TF_AsyncOpKernelDoneCallback* done),
    void (*destroy)(void*));
TF_CAPI_EXPORT void TF_RunAsyncOpKernelDoneCallback(TF_AsyncOpKernelDoneCallback* done);

TF_CAPI_EXPORT void TF_KernelBuilder_TypeConstraint(
    TF_KernelBuilder* builder, const char* attr_name, TF_DataType type, TF_Status* status);

/* Keeps an input or output in host memory. */
TF_CAPI_EXPORT void TF_KernelBuilder_HostMemory(TF_KernelBuilder* builder, const char* arg_name);

/* The highest priority wins, and among equals the newest kernel. Built-in kernels have 0. */
TF_CAPI_EXPORT void TF_KernelBuilder_Priority(TF_KernelBuilder* builder, int32_t priority);

/* The kernel then serves only nodes whose `_kernel` attribute is `label`. */
TF_CAPI_EXPORT void TF_KernelBuilder_Label(TF_KernelBuilder* builder, const char* label);

/* These free the builder, even on failure. The op need not exist yet. The serialized KernelDef,
 * which ends at its first NUL, replaces all that the builder says but its functions. */
TF_CAPI_EXPORT void TF_RegisterKernelBuilder(
    const char* name, TF_KernelBuilder* builder, TF_Status* status);
TF_CAPI_EXPORT void TF_RegisterKernelBuilderWithKernelDef(
    const char* kernel_def, const char* name, TF_KernelBuilder* builder, TF_Status* status);

/* For a builder that will not be registered. */
TF_CAPI_EXPORT void TF_DeleteKernelBuilder(TF_KernelBuilder* builder);

/* ---- Inside `create`. The caller deletes each tensor and buffer. ---- */

TF_CAPI_EXPORT void TF_OpKernelConstruction_Failure(
    TF_OpKernelConstruction* ctx, TF_Status* status);
TF_CAPI_EXPORT TF_StringView TF_OpKernelConstruction_GetName(TF_OpKernelConstruction* ctx);
TF_CAPI_EXPORT TF_Buffer* TF_OpKernelConstruction_GetNodeDef(
    TF_OpKernelConstruction* ctx, TF_Status* status);
TF_CAPI_EXPORT bool TF_OpKernelConstruction_HasAttr(
    TF_OpKernelConstruction* ctx, const char* name, TF_Status* status);

/* A list's length, and the bytes of strings or the ranks of shapes in all. Otherwise -1. */
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrSize(
    TF_OpKernelConstruction* ctx, const char* name, int32_t* list_size, int32_t* total_size,
    TF_Status* status);

/* An attribute that is absent is TF_NOT_FOUND. */
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrType(
    TF_OpKernelConstruction* ctx, const char* name, TF_DataType* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrInt32(
    TF_OpKernelConstruction* ctx, const char* name, int32_t* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrInt64(
    TF_OpKernelConstruction* ctx, const char* name, int64_t* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrFloat(
    TF_OpKernelConstruction* ctx, const char* name, float* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrBool(
    TF_OpKernelConstruction* ctx, const char* name, TF_Bool* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrTensor(
    TF_OpKernelConstruction* ctx, const char* name, TF_Tensor** value, TF_Status* status);

/* Gives a serialized NameAttrList. */
TF_CAPI_EXPORT TF_Buffer* TF_OpKernelConstruction_GetAttrFunction(
    TF_OpKernelConstruction* ctx, const char* name, TF_Status* status);

/* These write as much as there is room for, and no NUL. */
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrString(
    TF_OpKernelConstruction* ctx, const char* name, char* value, size_t room, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrTypeList(
    TF_OpKernelConstruction* ctx, const char* name, TF_DataType* values, int room,
    TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrInt32List(
    TF_OpKernelConstruction* ctx, const char* name, int32_t* values, int room, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrInt64List(
    TF_OpKernelConstruction* ctx, const char* name, int64_t* values, int room, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrFloatList(
    TF_OpKernelConstruction* ctx, const char* name, float* values, int room, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrBoolList(
    TF_OpKernelConstruction* ctx, const char* name, TF_Bool* values, int room, TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrTensorList(
    TF_OpKernelConstruction* ctx, const char* name, TF_Tensor** values, int room,
    TF_Status* status);
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrStringList(
    TF_OpKernelConstruction* ctx, const char* name, char** values, size_t* lengths, int room,
    void* storage, size_t storage_size, TF_Status* status);

/* ---- Inside `compute`. The caller deletes each tensor. ---- */

/* The first failure is the run's. */
TF_CAPI_EXPORT void TF_OpKernelContext_Failure(TF_OpKernelContext* ctx, TF_Status* status);

/* An index that the op does not have is TF_OUT_OF_RANGE. */
TF_CAPI_EXPORT int TF_NumInputs(TF_OpKernelContext* ctx);
TF_CAPI_EXPORT int TF_NumOutputs(TF_OpKernelContext* ctx);
TF_CAPI_EXPORT TF_DataType TF_InputDatatype(TF_OpKernelContext* ctx, int i);
TF_CAPI_EXPORT TF_DataType TF_ExpectedOutputDataType(TF_OpKernelContext* ctx, int i);
TF_CAPI_EXPORT bool TF_IsHostMemoryInput(TF_OpKernelContext* ctx, int i, TF_Status* status);
TF_CAPI_EXPORT bool TF_IsHostMemoryOutput(TF_OpKernelContext* ctx, int i, TF_Status* status);

/* The elements are shared, and must not be written. On a device, TF_TensorData is its address. */
TF_CAPI_EXPORT void TF_GetInput(
    TF_OpKernelContext* ctx, int i, TF_Tensor** tensor, TF_Status* status);

typedef struct TF_InputRange_Args {
  size_t struct_size;
  void* priv;
  int start;
  int stop; /* Not included. */
  TF_Status* status;
} TF_InputRange_Args;
#define TF_InputRange_Args_STRUCT_SIZE TF_OFFSET_OF_END(TF_InputRange_Args, status)

/* Finds the indices of an input that is a list. */
TF_CAPI_EXPORT void TF_InputRange(
    TF_OpKernelContext* ctx, const char* name, TF_InputRange_Args* args);

TF_CAPI_EXPORT void TF_SetOutput(
    TF_OpKernelContext* ctx, int i, const TF_Tensor* tensor, TF_Status* status);
TF_CAPI_EXPORT TF_Tensor* TF_GetMutableOutput(TF_OpKernelContext* ctx, int i, TF_Status* status);

/* Sets an output to a new tensor, for the kernel to fill. The size follows from the shape. */
TF_CAPI_EXPORT TF_Tensor* TF_AllocateOutput(
    TF_OpKernelContext* ctx, int i, TF_DataType type, const int64_t* dims, int num_dims, size_t len,
    TF_Status* status);

/* The same, but it reuses a candidate input that nothing else holds, not even a tensor from
 * TF_GetInput. `forwarded`, unless NULL, is set to its index or to -1. */
TF_CAPI_EXPORT TF_Tensor* TF_ForwardInputOrAllocateOutput(
    TF_OpKernelContext* ctx, const int* candidates, int num_candidates, int i, const int64_t* dims,
    int num_dims, int* forwarded, TF_Status* status);

/* A tensor on the kernel's device, or on the host, which may outlive the run. */
TF_CAPI_EXPORT TF_Tensor* TF_AllocateTemp(
    TF_OpKernelContext* ctx, TF_DataType type, const int64_t* dims, int num_dims,
    TF_AllocatorAttributes* attributes, TF_Status* status);

/* TF_FAILED_PRECONDITION unless the device is a StreamExecutor plugin's. */
TF_CAPI_EXPORT SP_Stream TF_GetStream(TF_OpKernelContext* ctx, TF_Status* status);

/* The run waits after `compute` until each increment has been undone. */
TF_CAPI_EXPORT void TF_IncNumDeferredOps(TF_OpKernelContext* ctx);
TF_CAPI_EXPORT void TF_DecNumDeferredOps(TF_OpKernelContext* ctx);

/* Both give a number that all the kernels of one run share. */
TF_CAPI_EXPORT int64_t TF_StepId(TF_OpKernelContext* ctx);
TF_CAPI_EXPORT int64_t TF_GetStepId(TF_OpKernelContext* ctx);

/* Always 0: a loop's iterations never overlap. */
TF_CAPI_EXPORT uint64_t TF_GetFrameId(TF_OpKernelContext* ctx);
TF_CAPI_EXPORT int64_t TF_GetIterId(TF_OpKernelContext* ctx);

TF_CAPI_EXPORT int TF_GetDeviceId(TF_OpKernelContext* ctx);
TF_CAPI_EXPORT int TF_GetGraphDefVersion(TF_OpKernelContext* ctx);

/* The strings last as long as the kernel. An eager op's inputs have no names. */
TF_CAPI_EXPORT TF_StringView TF_GetDeviceName(TF_OpKernelContext* ctx);
TF_CAPI_EXPORT TF_StringView TF_GetOpKernelName(TF_OpKernelContext* ctx);
TF_CAPI_EXPORT TF_StringView TF_GetOpKernelRequestedInput(TF_OpKernelContext* ctx, size_t i);
TF_CAPI_EXPORT TF_StringView TF_GetResourceMgrDefaultContainerName(TF_OpKernelContext* ctx);

/* These fill an empty buffer. For an eager op, the first two messages are empty. */
TF_CAPI_EXPORT void TF_GetSerializedFunctionDefLibrary(
    TF_OpKernelContext* ctx, TF_Buffer* output, TF_Status* status);
TF_CAPI_EXPORT void TF_GetSerializedConfigProto(
    TF_OpKernelContext* ctx, TF_Buffer* output, TF_Status* status);
TF_CAPI_EXPORT void TF_GetSerializedResourceHandleProto(
    TF_OpKernelContext* ctx, int i, TF_Buffer* output, TF_Status* status);

/* There is one for each session or eager context. */
TF_CAPI_EXPORT TF_RendezvousThunk TF_GetRendezvous(TF_OpKernelContext* ctx);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_KERNELS_H_ */
