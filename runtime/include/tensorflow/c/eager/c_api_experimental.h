/* The experimental cluster functions. Each gives TF_UNIMPLEMENTED, or zero if it has no status. */
#ifndef RUNNEL_TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_
#define RUNNEL_TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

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
