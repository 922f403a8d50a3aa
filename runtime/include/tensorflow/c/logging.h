/* Messages from plugins, formatted as by printf and written to stderr. */
#ifndef RUNNEL_TENSORFLOW_C_LOGGING_H_
#define RUNNEL_TENSORFLOW_C_LOGGING_H_

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum TF_LogLevel { TF_INFO = 0, TF_WARNING = 1, TF_ERROR = 2, TF_FATAL = 3 } TF_LogLevel;

/* Silent below TF_CPP_MIN_LOG_LEVEL. TF_FATAL does not end the process. */
TF_CAPI_EXPORT void TF_Log(TF_LogLevel level, const char* format, ...);

/* Both log at TF_INFO, and are silent above TF_CPP_MAX_VLOG_LEVEL. */
TF_CAPI_EXPORT void TF_VLog(int level, const char* format, ...);
TF_CAPI_EXPORT void TF_DVLog(int level, const char* format, ...);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_LOGGING_H_ */
