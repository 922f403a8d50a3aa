/* What Runnel adds to TensorFlow's C API. */
#ifndef RUNNEL_RUNNEL_H_
#define RUNNEL_RUNNEL_H_

#include "runnel/version.h"
#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the library that is loaded, in the form of RNL_VERSION_STRING. Do not free it. */
TF_CAPI_EXPORT const char* RNL_Version(void);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_RUNNEL_H_ */
