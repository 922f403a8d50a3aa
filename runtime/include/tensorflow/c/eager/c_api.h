/* Runnel has no eager execution. Of that API it declares only the cluster functions, which
 * cannot work in one process and give TF_UNIMPLEMENTED. */
#ifndef RUNNEL_TENSORFLOW_C_EAGER_C_API_H_
#define RUNNEL_TENSORFLOW_C_EAGER_C_API_H_

#include <stddef.h>

#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TFE_Context TFE_Context;

TF_CAPI_EXPORT void TFE_ContextSetServerDef(
    TFE_Context* ctx, int keep_alive_secs, const void* proto, size_t proto_len, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_EAGER_C_API_H_ */
