/* How a call says whether it worked. */
#ifndef RUNNEL_TENSORFLOW_C_TF_STATUS_H_
#define RUNNEL_TENSORFLOW_C_TF_STATUS_H_

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum TF_Code {
  TF_OK = 0,
  TF_CANCELLED = 1,
  TF_UNKNOWN = 2,
  TF_INVALID_ARGUMENT = 3,
  TF_DEADLINE_EXCEEDED = 4,
  TF_NOT_FOUND = 5,
  TF_ALREADY_EXISTS = 6,
  TF_PERMISSION_DENIED = 7,
  TF_RESOURCE_EXHAUSTED = 8,
  TF_FAILED_PRECONDITION = 9,
  TF_ABORTED = 10,
  TF_OUT_OF_RANGE = 11,
  TF_UNIMPLEMENTED = 12,
  TF_INTERNAL = 13,
  TF_UNAVAILABLE = 14,
  TF_DATA_LOSS = 15,
  TF_UNAUTHENTICATED = 16
} TF_Code;

/* A code and a message. Every call that takes a status overwrites it, on success too. */
typedef struct TSL_Status TF_Status;

/* Starts as TF_OK. The caller deletes it. */
TF_CAPI_EXPORT TF_Status* TF_NewStatus(void);
TF_CAPI_EXPORT void TF_DeleteStatus(TF_Status* status);

TF_CAPI_EXPORT TF_Code TF_GetCode(const TF_Status* status);

/* Empty for TF_OK. The status owns the text, which lasts until the status next changes. */
TF_CAPI_EXPORT const char* TF_Message(const TF_Status* status);

/* Copies `message`, unless `code` is TF_OK, and drops any payloads. */
TF_CAPI_EXPORT void TF_SetStatus(TF_Status* status, TF_Code code, const char* message);

/* Sets the code that fits an errno value. The message starts with `context`, such as a path. */
TF_CAPI_EXPORT void TF_SetStatusFromIOError(TF_Status* status, int error_number,
                                            const char* context);

/* Attaches a copy of `value` to an error, under `key`. A TF_OK status takes no payloads. */
TF_CAPI_EXPORT void TF_SetPayload(TF_Status* status, const char* key, const char* value);

/* Calls `visitor` once for each payload. The strings last for that call only. */
typedef void (*TF_PayloadVisitor)(const char* key, const char* value, void* capture);
TF_CAPI_EXPORT void TF_ForEachPayload(const TF_Status* status, TF_PayloadVisitor visitor,
                                      void* capture);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_TF_STATUS_H_ */
