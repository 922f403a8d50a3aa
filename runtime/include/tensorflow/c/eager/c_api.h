/* Eager execution: ops and functions that run as soon as they are asked for.
 * tensorflow/c/c_api.h states the general rules. Contexts, ops and handles may be deleted in any
 * order. Any number of threads may use a context or a handle at once, and one thread an op. */
#ifndef RUNNEL_TENSORFLOW_C_EAGER_C_API_H_
#define RUNNEL_TENSORFLOW_C_EAGER_C_API_H_

#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TFE_ContextOptions TFE_ContextOptions;
typedef struct TFE_Context TFE_Context;
typedef struct TFE_TensorHandle TFE_TensorHandle;
typedef struct TFE_TensorDebugInfo TFE_TensorDebugInfo;
typedef struct TFE_Op TFE_Op;

/* ---- Contexts ---- */

/* What happens when an op's input is on another device than the op. */
typedef enum TFE_ContextDevicePlacementPolicy {
  TFE_DEVICE_PLACEMENT_EXPLICIT = 0,        /* The op fails. */
  TFE_DEVICE_PLACEMENT_WARN = 1,            /* It is copied, with a warning. */
  TFE_DEVICE_PLACEMENT_SILENT = 2,          /* It is copied. This is the default. */
  TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32 = 3 /* An int32 is copied, and anything else fails. */
} TFE_ContextDevicePlacementPolicy;

TF_CAPI_EXPORT TFE_ContextOptions* TFE_NewContextOptions(void);
TF_CAPI_EXPORT void TFE_DeleteContextOptions(TFE_ContextOptions* options);

/* `proto` is a serialized ConfigProto. */
TF_CAPI_EXPORT void TFE_ContextOptionsSetConfig(
    TFE_ContextOptions* options, const void* proto, size_t proto_len, TF_Status* status);

/* Ops are queued, and their errors appear when something waits for them. */
TF_CAPI_EXPORT void TFE_ContextOptionsSetAsync(TFE_ContextOptions* options, unsigned char enable);
TF_CAPI_EXPORT void TFE_ContextOptionsSetDevicePlacementPolicy(
    TFE_ContextOptions* options, TFE_ContextDevicePlacementPolicy policy);

TF_CAPI_EXPORT TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteContext(TFE_Context* ctx);

/* The caller deletes the list. */
TF_CAPI_EXPORT TF_DeviceList* TFE_ContextListDevices(TFE_Context* ctx, TF_Status* status);

/* Forgets kernels and plans, so seeded random ops start again. Variables stay. */
TF_CAPI_EXPORT void TFE_ContextClearCaches(TFE_Context* ctx);

/* The calling thread's policy. */
TF_CAPI_EXPORT void TFE_ContextSetThreadLocalDevicePlacementPolicy(
    TFE_Context* ctx, TFE_ContextDevicePlacementPolicy policy);
TF_CAPI_EXPORT TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(
    TFE_Context* ctx);

/* Stacks and tensor arrays made during a step end with it. Steps nest; the outermost counts. */
TF_CAPI_EXPORT void TFE_ContextStartStep(TFE_Context* ctx);
TF_CAPI_EXPORT void TFE_ContextEndStep(TFE_Context* ctx);

/* While enabled, the context records every kernel that runs, and every function's graphs. */
TF_CAPI_EXPORT void TFE_ContextEnableRunMetadata(TFE_Context* ctx);
TF_CAPI_EXPORT void TFE_ContextDisableRunMetadata(TFE_Context* ctx);

/* Waits for this thread's ops, and takes all that was recorded, as a RunMetadata. */
TF_CAPI_EXPORT void TFE_ContextExportRunMetadata(
    TFE_Context* ctx, TF_Buffer* output, TF_Status* status);

/* Gives TF_UNIMPLEMENTED: there are no clusters. */
TF_CAPI_EXPORT void TFE_ContextSetServerDef(
    TFE_Context* ctx, int keep_alive_secs, const void* proto, size_t proto_len, TF_Status* status);

/* ---- Functions ---- */

/* A function is then called like an op of its name. One added twice must be removed twice. */
TF_CAPI_EXPORT void TFE_ContextAddFunction(
    TFE_Context* ctx, TF_Function* function, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextAddFunctionDef(
    TFE_Context* ctx, const char* proto, size_t proto_len, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextRemoveFunction(
    TFE_Context* ctx, const char* name, TF_Status* status);
TF_CAPI_EXPORT unsigned char TFE_ContextHasFunction(TFE_Context* ctx, const char* name);

/* ---- Tensor handles ---- */

/* The handle shares the tensor's numbers, and keeps them if the tensor is deleted. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteTensorHandle(TFE_TensorHandle* handle);

TF_CAPI_EXPORT TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle);

/* These wait for the op that makes the tensor, and give -1 on failure. */
TF_CAPI_EXPORT int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int axis, TF_Status* status);

/* Where the op that made it ran, and whose memory holds it. The library owns the names. */
TF_CAPI_EXPORT const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT const char* TFE_TensorHandleBackingDeviceName(
    TFE_TensorHandle* handle, TF_Status* status);

/* Waits for the tensor and brings it to the host. The caller deletes it, and must not write it. */
TF_CAPI_EXPORT TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status);

/* The caller deletes what these return, as well as `handle`. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(
    TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT TFE_TensorHandle* TFE_TensorHandleCopyToDevice(
    TFE_TensorHandle* handle, TFE_Context* ctx, const char* device_name, TF_Status* status);

/* The shape on the device, which in Runnel is always the tensor's own. The caller deletes it. */
TF_CAPI_EXPORT TFE_TensorDebugInfo* TFE_TensorHandleTensorDebugInfo(
    TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo* info);
TF_CAPI_EXPORT int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo* info);
TF_CAPI_EXPORT int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo* info, int axis);

/* ---- Ops ---- */

/* `name` is an op's or a function's. */
TF_CAPI_EXPORT TFE_Op* TFE_NewOp(TFE_Context* ctx, const char* name, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteOp(TFE_Op* op);

/* The op owns what these return. */
TF_CAPI_EXPORT const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status);
TF_CAPI_EXPORT TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status);
TF_CAPI_EXPORT const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status);

/* Any part of the name may be left out, as in "CPU:1". An op follows its resource's device. */
TF_CAPI_EXPORT void TFE_OpSetDevice(TFE_Op* op, const char* device_name, TF_Status* status);

/* Inputs go in order, and set the type and length attributes that follow from them. The op keeps
 * a reference of its own. */
TF_CAPI_EXPORT void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status);
TF_CAPI_EXPORT void TFE_OpAddInputList(
    TFE_Op* op, TFE_TensorHandle** inputs, int count, TF_Status* status);

/* The inputs so far, with lists flattened. The handle is the op's. */
TF_CAPI_EXPORT int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status);
TF_CAPI_EXPORT TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index, TF_Status* status);

/* How many tensors the argument called `name` stands for; -1 on failure. */
TF_CAPI_EXPORT int TFE_OpGetInputLength(TFE_Op* op, const char* name, TF_Status* status);
TF_CAPI_EXPORT int TFE_OpGetOutputLength(TFE_Op* op, const char* name, TF_Status* status);

/* `count` is the room in `outputs` on the way in, and their number on the way out. The caller
 * deletes each. The op lets go of its inputs, and can be given new ones. */
TF_CAPI_EXPORT void TFE_Execute(
    TFE_Op* op, TFE_TensorHandle** outputs, int* count, TF_Status* status);

/* ---- Attributes ---- */

TF_CAPI_EXPORT TF_AttrType TFE_OpGetAttrType(
    TFE_Op* op, const char* attr_name, unsigned char* is_list, TF_Status* status);
TF_CAPI_EXPORT TF_AttrType TFE_OpNameGetAttrType(
    TFE_Context* ctx, const char* name, const char* attr_name, unsigned char* is_list,
    TF_Status* status);

/* An attribute keeps its first value. Where a setter has no status, TFE_Execute reports a bad
 * value. */
TF_CAPI_EXPORT void TFE_OpSetAttrString(
    TFE_Op* op, const char* attr_name, const void* value, size_t length);
TF_CAPI_EXPORT void TFE_OpSetAttrInt(TFE_Op* op, const char* attr_name, int64_t value);
TF_CAPI_EXPORT void TFE_OpSetAttrFloat(TFE_Op* op, const char* attr_name, float value);
TF_CAPI_EXPORT void TFE_OpSetAttrBool(TFE_Op* op, const char* attr_name, unsigned char value);
TF_CAPI_EXPORT void TFE_OpSetAttrType(TFE_Op* op, const char* attr_name, TF_DataType value);
TF_CAPI_EXPORT void TFE_OpSetAttrTensor(
    TFE_Op* op, const char* attr_name, TF_Tensor* value, TF_Status* status);

/* -1 is an unknown size, or an unknown rank. */
TF_CAPI_EXPORT void TFE_OpSetAttrShape(
    TFE_Op* op, const char* attr_name, const int64_t* dims, const int num_dims, TF_Status* status);

/* A function is given by its name, or as an op whose name and attributes are taken. */
TF_CAPI_EXPORT void TFE_OpSetAttrFunctionName(
    TFE_Op* op, const char* attr_name, const char* value, size_t length);
TF_CAPI_EXPORT void TFE_OpSetAttrFunction(TFE_Op* op, const char* attr_name, const TFE_Op* value);

TF_CAPI_EXPORT void TFE_OpSetAttrStringList(
    TFE_Op* op, const char* attr_name, const void* const* values, const size_t* lengths, int count);
TF_CAPI_EXPORT void TFE_OpSetAttrIntList(
    TFE_Op* op, const char* attr_name, const int64_t* values, int count);
TF_CAPI_EXPORT void TFE_OpSetAttrFloatList(
    TFE_Op* op, const char* attr_name, const float* values, int count);
TF_CAPI_EXPORT void TFE_OpSetAttrBoolList(
    TFE_Op* op, const char* attr_name, const unsigned char* values, int count);
TF_CAPI_EXPORT void TFE_OpSetAttrTypeList(
    TFE_Op* op, const char* attr_name, const TF_DataType* values, int count);
TF_CAPI_EXPORT void TFE_OpSetAttrShapeList(
    TFE_Op* op, const char* attr_name, const int64_t** dims, const int* num_dims, int count,
    TF_Status* status);
TF_CAPI_EXPORT void TFE_OpSetAttrFunctionList(
    TFE_Op* op, const char* attr_name, const TFE_Op** values, int count);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_EAGER_C_API_H_ */
