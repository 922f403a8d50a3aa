/* String elements, for languages that cannot call the inline functions of ctstring.h. */
#ifndef RUNNEL_TENSORFLOW_C_TF_TSTRING_H_
#define RUNNEL_TENSORFLOW_C_TF_TSTRING_H_

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/core/platform/ctstring.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes an empty string out of uninitialized memory. Every other function needs this done. */
TF_CAPI_EXPORT void TF_StringInit(TF_TString* string);

/* Releases what the string holds, and leaves it empty. */
TF_CAPI_EXPORT void TF_StringDealloc(TF_TString* string);

/* Gives the string its own copy of the bytes. If memory runs out, it stays as it was. */
TF_CAPI_EXPORT void TF_StringCopy(TF_TString* string, const char* data, size_t size);

/* Points the string at bytes that the caller keeps alive. */
TF_CAPI_EXPORT void TF_StringAssignView(TF_TString* string, const char* data, size_t size);

/* The bytes last until the string changes or moves. Only a copy is sure to end with a NUL. */
TF_CAPI_EXPORT const char* TF_StringGetDataPointer(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetSize(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetCapacity(const TF_TString* string);
TF_CAPI_EXPORT TF_TString_Type TF_StringGetType(const TF_TString* string);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_TF_TSTRING_H_ */
