/* The experimental parts of eager execution. eager/c_api.h states the general rules. */
#ifndef RUNNEL_TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_
#define RUNNEL_TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Switches ---- */

/* Has no effect: there is one backend. */
TF_CAPI_EXPORT void TFE_ContextOptionsSetTfrt(TFE_ContextOptions* options, bool use_tfrt);

/* An op runs elsewhere if the device that it names is absent or cannot run it. */
TF_CAPI_EXPORT void TFE_ContextSetSoftDevicePlacement(
    TFE_Context* ctx, unsigned char enable, TF_Status* status);

/* Each op's device is told to the log listeners, or else to stderr. */
TF_CAPI_EXPORT void TFE_ContextSetLogDevicePlacement(
    TFE_Context* ctx, unsigned char enable, TF_Status* status);

/* Each op goes through the optimizer, as a function of one node. */
TF_CAPI_EXPORT void TFE_ContextSetRunEagerOpAsFunction(
    TFE_Context* ctx, unsigned char enable, TF_Status* status);

/* Functions go through the fusions if they, or their calls, have `_XlaMustCompile` set. */
TF_CAPI_EXPORT void TFE_ContextSetJitCompileRewrite(
    TFE_Context* ctx, unsigned char enable, TF_Status* status);

/* Like TFE_ContextEnableRunMetadata, for the graphs of functions only. */
TF_CAPI_EXPORT void TFE_ContextEnableGraphCollection(TFE_Context* ctx);
TF_CAPI_EXPORT void TFE_ContextDisableGraphCollection(TFE_Context* ctx);

/* The ops in the optimized graphs that have been collected, with commas between them. */
TF_CAPI_EXPORT void TFE_GetExecutedOpNames(TFE_Context* ctx, TF_Buffer* output, TF_Status* status);

/* Adds CPU devices until there are `num_cpus`. `prefix` is empty, or TFE_HostAddressSpace's. */
TF_CAPI_EXPORT void TFE_SetLogicalCpuDevices(
    TFE_Context* ctx, int num_cpus, const char* prefix, TF_Status* status);

/* The text "/job:localhost/replica:0/task:0". */
TF_CAPI_EXPORT void TFE_HostAddressSpace(TFE_Context* ctx, TF_Buffer* output);

/* ---- Functions ---- */

/* The caller deletes the function. */
TF_CAPI_EXPORT TF_Function* TFE_ContextGetFunction(
    TFE_Context* ctx, const char* name, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextGetFunctionDef(
    TFE_Context* ctx, const char* name, TF_Buffer* output, TF_Status* status);

/* An empty GraphDebugInfo: only Python gives a function stack traces. */
TF_CAPI_EXPORT void TFE_ContextGetGraphDebugInfo(
    TFE_Context* ctx, const char* name, TF_Buffer* output, TF_Status* status);

/* ---- Executors ---- */

typedef struct TFE_Executor TFE_Executor;

/* An asynchronous one runs ops in order on a thread of its own. With `in_flight_limit` of them
 * unfinished, the next has to wait; 0 means no limit. Streaming matters only to clusters. */
TF_CAPI_EXPORT TFE_Executor* TFE_NewExecutor(
    bool is_async, bool enable_streaming_enqueue, int in_flight_limit);

/* A context keeps an executor that it uses. When the last user lets go, its ops are waited for. */
TF_CAPI_EXPORT void TFE_DeleteExecutor(TFE_Executor* executor);
TF_CAPI_EXPORT bool TFE_ExecutorIsAsync(TFE_Executor* executor);

/* After an op fails, those behind it are dropped, and new ones fail until the error is cleared. */
TF_CAPI_EXPORT void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor* executor, TF_Status* status);
TF_CAPI_EXPORT void TFE_ExecutorClearError(TFE_Executor* executor);

/* The calling thread's executor. The caller deletes the one that it gets. */
TF_CAPI_EXPORT void TFE_ContextSetExecutorForThread(TFE_Context* ctx, TFE_Executor* executor);
TF_CAPI_EXPORT TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context* ctx);

/* Waits for every thread's executor and every device, and reports and clears their errors. */
TF_CAPI_EXPORT void TFE_ContextAsyncWait(TFE_Context* ctx, TF_Status* status);

/* ---- Cancellation ---- */

typedef struct TFE_CancellationManager TFE_CancellationManager;
typedef int64_t TFE_CancellationToken;
typedef struct TFE_CancelCallback {
  void (*callback)(void* context);
  void* context;
} TFE_CancelCallback;

/* Deleting a manager that still has callbacks cancels it. */
TF_CAPI_EXPORT TFE_CancellationManager* TFE_NewCancellationManager(void);
TF_CAPI_EXPORT void TFE_DeleteCancellationManager(TFE_CancellationManager* manager);

/* The op gives TF_CANCELLED if it has not begun. A function stops between two of its nodes. */
TF_CAPI_EXPORT void TFE_OpSetCancellationManager(
    TFE_Op* op, TFE_CancellationManager* manager, TF_Status* status);

/* It is cancelling while the callbacks run, on this thread, and cancelled afterwards. */
TF_CAPI_EXPORT void TFE_CancellationManagerStartCancel(TFE_CancellationManager* manager);
TF_CAPI_EXPORT bool TFE_CancellationManagerIsCancelling(TFE_CancellationManager* manager);
TF_CAPI_EXPORT bool TFE_CancellationManagerIsCancelled(TFE_CancellationManager* manager);

/* Each callback needs a token of its own. The three that follow give false once cancelling has
 * begun; Deregister then waits for the callbacks, and TryDeregister does not. */
TF_CAPI_EXPORT TFE_CancellationToken TFE_CancellationManagerGetToken(
    TFE_CancellationManager* manager);
TF_CAPI_EXPORT bool TFE_CancellationManagerRegisterCallback(
    TFE_CancellationManager* manager, TFE_CancellationToken token,
    const TFE_CancelCallback* callback, const char* name);
TF_CAPI_EXPORT bool TFE_CancellationManagerDeregisterCallback(
    TFE_CancellationManager* manager, TFE_CancellationToken token);
TF_CAPI_EXPORT bool TFE_CancellationManagerTryDeregisterCallback(
    TFE_CancellationManager* manager, TFE_CancellationToken token);

/* ---- Tensor handles ---- */

/* Of the device on which the op that made it ran. The library owns the name. */
TF_CAPI_EXPORT const char* TFE_TensorHandleDeviceType(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT int TFE_TensorHandleDeviceID(TFE_TensorHandle* handle, TF_Status* status);

/* Waits for the op that makes it, and reports that op's error. */
TF_CAPI_EXPORT void TFE_TensorHandleGetStatus(TFE_TensorHandle* handle, TF_Status* status);

/* The numbers in their device's memory, for reading while the handle lives. */
TF_CAPI_EXPORT void* TFE_TensorHandleDevicePointer(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT size_t TFE_TensorHandleDeviceMemorySize(TFE_TensorHandle* handle, TF_Status* status);

/* Takes over memory on a device. The deallocator runs when it is not needed, on failure too. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandleFromDeviceMemory(
    TFE_Context* ctx, const char* device_name, TF_DataType dtype, const int64_t* dims, int num_dims,
    void* data, size_t len, void (*deallocator)(void* data, size_t len, void* argument),
    void* deallocator_arg, TF_Status* status);

/* A tensor for the caller to fill, and the same as TFE_NewTensorHandle. */
TF_CAPI_EXPORT TF_Tensor* TFE_AllocateHostTensor(
    TFE_Context* ctx, TF_DataType dtype, const int64_t* dims, int num_dims, TF_Status* status);
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandleFromTensor(
    TFE_Context* ctx, TF_Tensor* tensor, TF_Status* status);

/* One handle for several of one type. An op takes the one that is on its own device. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_CreatePackedTensorHandle(
    TFE_Context* ctx, TFE_TensorHandle** handles, int* count, TF_Status* status);

/* ---- Ops ---- */

typedef struct TFE_OpAttrs TFE_OpAttrs;

/* Makes `op` a new op. `device_name` may be NULL. */
TF_CAPI_EXPORT void TFE_OpReset(
    TFE_Op* op, const char* name, const char* device_name, TF_Status* status);

/* A view of the op's attributes, which the op owns. */
TF_CAPI_EXPORT const TFE_OpAttrs* TFE_OpGetAttrs(const TFE_Op* op);

/* Sets those that `op` does not have yet. */
TF_CAPI_EXPORT void TFE_OpAddAttrs(TFE_Op* op, const TFE_OpAttrs* attrs);

/* A NameAttrList, with the op's name. */
TF_CAPI_EXPORT void TFE_OpAttrsSerialize(
    const TFE_OpAttrs* attrs, TF_Buffer* output, TF_Status* status);

/* `proto` is a serialized AttrValue. The op changes, though TensorFlow declares it const. */
TF_CAPI_EXPORT void TFE_OpSetAttrValueProto(
    const TFE_Op* op, const char* attr_name, const void* proto, size_t proto_len,
    TF_Status* status);

/* ---- Custom devices ---- */

#define TFE_CUSTOM_DEVICE_VERSION 4

/* C++ callers expect these fields to start with a value. C callers set every field. */
#ifdef __cplusplus
#define RNL_STARTS_AS(value) = value
#else
#define RNL_STARTS_AS(value)
#endif

/* Callbacks that take over each op that names the device, or has an input on it. They borrow the
 * handles that they are given, and give up those that they return. */
typedef struct TFE_CustomDevice {
  int version RNL_STARTS_AS(TFE_CUSTOM_DEVICE_VERSION);
  TFE_TensorHandle* (*copy_tensor_to_device)(
      TFE_Context* ctx, TFE_TensorHandle* handle, TF_Status* status, void* info);
  TFE_TensorHandle* (*copy_tensor_from_device)(
      TFE_Context* ctx, TFE_TensorHandle* handle, const char* target, TF_Status* status, void* info);
  void (*execute)(
      const TFE_Op* op, int* count, TFE_TensorHandle** outputs, TF_Status* status, void* info);
  void (*delete_device)(void* info);

  /* Optional: serves TFE_CreatePackedTensorHandle when a handle is on this device. */
  TFE_TensorHandle* (*pack)(
      TFE_Context* ctx, TFE_TensorHandle** handles, int count, TF_Status* status, void* info)
      RNL_STARTS_AS(nullptr);

  /* Optional: false sends an op to a real device, with copies of the inputs that are on this. */
  bool (*shall_pin_to_this_device)(const TFE_Op* op, TF_Status* status) RNL_STARTS_AS(nullptr);
} TFE_CustomDevice;

typedef struct TFE_CustomDeviceTensorHandleMethods {
  int version RNL_STARTS_AS(TFE_CUSTOM_DEVICE_VERSION);
  int (*num_dims)(void* data, TF_Status* status);
  int64_t (*dim)(void* data, int axis, TF_Status* status);
  void (*deallocator)(void* data);

  /* Optional, and never called: only Python prints handles. */
  TF_Buffer* (*summarize)(void* data, TF_Status* status) RNL_STARTS_AS(nullptr);
} TFE_CustomDeviceTensorHandleMethods;
typedef TFE_CustomDeviceTensorHandleMethods TFE_CustomDeviceTensorHandle;

#undef RNL_STARTS_AS

/* `device_name` is a new, full name. `delete_device` runs with the context's end, or on failure. */
TF_CAPI_EXPORT void TFE_RegisterCustomDevice(
    TFE_Context* ctx, TFE_CustomDevice device, const char* device_name, void* info,
    TF_Status* status);
TF_CAPI_EXPORT bool TFE_IsCustomDevice(TFE_Context* ctx, const char* device_name);

/* Takes over `data`, on failure too. TFE_TensorHandleDevicePointer gives it back. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewCustomDeviceTensorHandle(
    TFE_Context* ctx, const char* device_name, TF_DataType dtype, void* data,
    TFE_CustomDeviceTensorHandle methods, TF_Status* status);

/* ---- Clusters ---- */

/* Each gives TF_UNIMPLEMENTED, or zero if it has no status. */
TF_CAPI_EXPORT bool TFE_ContextCheckAlive(
    TFE_Context* ctx, const char* worker_name, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextSetServerDefWithTimeout(
    TFE_Context* ctx, int keep_alive_secs, const void* proto, size_t proto_len,
    int64_t timeout_in_ms, TF_Status* status, bool clear_existing_contexts);
TF_CAPI_EXPORT void TFE_ContextSetServerDefWithTimeoutAndRetries(
    TFE_Context* ctx, int keep_alive_secs, const void* proto, size_t proto_len,
    int64_t timeout_in_ms, int retries, TF_Status* status, bool clear_existing_contexts);
TF_CAPI_EXPORT void TFE_ContextUpdateServerDef(
    TFE_Context* ctx, int keep_alive_secs, const void* proto, size_t proto_len, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextUpdateServerDefWithTimeout(
    TFE_Context* ctx, int keep_alive_secs, const void* proto, size_t proto_len,
    int64_t timeout_in_ms, TF_Status* status);
TF_CAPI_EXPORT void TFE_InitializeLocalOnlyContext(
    TFE_Context* ctx, int keep_alive_secs, const void* proto, size_t proto_len, TF_Status* status);
TF_CAPI_EXPORT void TFE_InsertConfigKeyValue(
    TFE_Context* ctx, const char* key, const char* value, TF_Status* status);
TF_CAPI_EXPORT void TFE_GetConfigKeyValue(
    TFE_Context* ctx, const char* key, int64_t timeout_in_ms, TF_Buffer* value, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteConfigKeyValue(TFE_Context* ctx, const char* key, TF_Status* status);
TF_CAPI_EXPORT void TFE_GetTaskStates(
    TFE_Context* ctx, const TF_Buffer* tasks, void* states, TF_Status* status);
TF_CAPI_EXPORT void TFE_ReportErrorToCluster(
    TFE_Context* ctx, int error_code, const char* error_message, TF_Status* status);
TF_CAPI_EXPORT void TFE_WaitAtBarrier(
    TFE_Context* ctx, const char* barrier_id, int64_t timeout_in_ms, TF_Status* status);
TF_CAPI_EXPORT uint64_t TFE_GetContextId(TFE_Context* ctx);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_ */
