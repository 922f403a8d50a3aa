/* PJRT clients and buffers, and more for the kernels that use them. See docs/devices.md. */
#ifndef RUNNEL_TENSORFLOW_C_EXPERIMENTAL_NEXT_PLUGGABLE_DEVICE_C_API_H_
#define RUNNEL_TENSORFLOW_C_EXPERIMENTAL_NEXT_PLUGGABLE_DEVICE_C_API_H_

#include "tensorflow/c/kernels_experimental.h"
#include "xla/pjrt/c/pjrt_c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_Device TF_Device;
typedef struct TF_VariableInfo TF_VariableInfo;

/* ---- Clients. A type of device with no plugin, or no client, is TF_NOT_FOUND. ---- */

/* Creates the process's client for a loaded plugin. Its devices become /device:TYPE:n. */
TF_CAPI_EXPORT void TF_CreateAndSetPjRtCApiClient(
    const char* device_type, TF_Status* status, PJRT_NamedValue* create_options, int num_options);

/* Borrowed. A client is never destroyed. */
TF_CAPI_EXPORT PJRT_Client* TF_GetPjRtCClient(const char* device_type, TF_Status* status);

/* Later sessions have none of its devices. Those that have them go on working. */
TF_CAPI_EXPORT void TF_ResetPjRtCClient(const char* device_type, TF_Status* status);

/* ---- Buffers ---- */

/* Borrowed from the tensor. TF_INTERNAL if it has none, as an empty tensor never has. */
TF_CAPI_EXPORT PJRT_Buffer* TF_GetPjRtCBuffer(TF_Tensor* tensor, TF_Status* status);

/* Makes a buffer the contents of a tensor of its type and shape, which then owns it: an output that
 * a kernel has allocated, or a host tensor. On failure the buffer stays the caller's. */
TF_CAPI_EXPORT void TF_CreatePjRtBuffer(
    TF_Tensor* tensor, PJRT_Buffer* buffer, const char* device_type, TF_Status* status);

/* ---- Inside a kernel ---- */

/* Good only for telling devices apart. */
TF_CAPI_EXPORT TF_Device* TF_GetDevice(TF_OpKernelContext* ctx);

/* Objects by name, for one device of one session, which deletes them when it ends. The first
 * function deletes its object at once if the name is taken. */
TF_CAPI_EXPORT void TF_CreatePluginResource(
    TF_OpKernelContext* ctx, const char* container, const char* name, void* object,
    void (*destroy)(void*), TF_Status* status);
TF_CAPI_EXPORT void TF_LookupOrCreatePluginResource(
    TF_OpKernelContext* ctx, const char* container, const char* name, void** object,
    void* (*create)(void*), void* argument, void (*destroy)(void*), TF_Status* status);

/* A lock lasts until its info is deleted or the kernel ends. */
TF_CAPI_EXPORT TF_VariableInfo* TF_CreateVariableInfoFromContext(
    TF_OpKernelContext* ctx, int input, TF_Status* status);
TF_CAPI_EXPORT void TF_LockVariableInfos(TF_VariableInfo** infos, int count, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteVariableInfo(TF_VariableInfo* info);

/* Gives the variable new memory, which the kernel may then fill through its tensor. */
TF_CAPI_EXPORT void TF_AllocateTempForVariableInfo(
    TF_OpKernelContext* ctx, TF_VariableInfo* info, TF_Status* status);
TF_CAPI_EXPORT TF_Tensor* TF_GetTensorFromVariableInfo(TF_VariableInfo* info, TF_Status* status);

/* ---- Keys and values, which the whole process shares ---- */

TF_CAPI_EXPORT TF_CoordinationServiceAgent* TF_GetCoordinationServiceAgent(TF_OpKernelContext* ctx);
TF_CAPI_EXPORT bool TF_CoordinationServiceIsInitialized(TF_CoordinationServiceAgent* agent);
TF_CAPI_EXPORT void TF_CoordinationServiceInsertKeyValue(
    const char* key, int64_t key_size, const char* value, int64_t value_size,
    TF_CoordinationServiceAgent* agent, TF_Status* status);

/* These wait for the key for ever, for a time, and not at all. The caller deletes the buffer. */
TF_CAPI_EXPORT TF_Buffer* TF_CoordinationServiceGetKeyValue(
    const char* key, int64_t key_size, TF_CoordinationServiceAgent* agent, TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TF_CoordinationServiceGetKeyValueWithTimeout(
    const char* key, int64_t key_size, int64_t seconds, TF_CoordinationServiceAgent* agent,
    TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TF_CoordinationServiceTryGetKeyValue(
    const char* key, int64_t key_size, TF_CoordinationServiceAgent* agent, TF_Status* status);

/* Also deletes the keys that start with it and a slash. */
TF_CAPI_EXPORT void TF_CoordinationServiceDeleteKeyValue(
    const char* key, int64_t key_size, TF_CoordinationServiceAgent* agent, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_EXPERIMENTAL_NEXT_PLUGGABLE_DEVICE_C_API_H_ */
