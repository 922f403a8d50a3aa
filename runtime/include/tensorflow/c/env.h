/* Files on any filesystem, clocks, threads and shared libraries. */
#ifndef RUNNEL_TENSORFLOW_C_ENV_H_
#define RUNNEL_TENSORFLOW_C_ENV_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_file_statistics.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Lists of names ---- */

typedef struct TF_StringStream TF_StringStream;

/* Returns false at the end. Each name lasts until TF_StringStreamDone deletes the stream. */
TF_CAPI_EXPORT bool TF_StringStreamNext(TF_StringStream* stream, const char** result);
TF_CAPI_EXPORT void TF_StringStreamDone(TF_StringStream* stream);

/* ---- Folders and files. A path with a scheme that nothing serves gives TF_UNIMPLEMENTED. ---- */

/* The folder above it must exist. */
TF_CAPI_EXPORT void TF_CreateDir(const char* path, TF_Status* status);

/* The folder must be empty. */
TF_CAPI_EXPORT void TF_DeleteDir(const char* path, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteFile(const char* path, TF_Status* status);

/* Deletes all that it can, counts the rest, and reports the first failure. */
TF_CAPI_EXPORT void TF_DeleteRecursively(const char* path, int64_t* undeleted_file_count,
                                         int64_t* undeleted_dir_count, TF_Status* status);

TF_CAPI_EXPORT void TF_FileStat(const char* path, TF_FileStatistics* stats, TF_Status* status);

/* The names in a folder, sorted. On failure the stream is empty, and must still be deleted. */
TF_CAPI_EXPORT TF_StringStream* TF_GetChildren(const char* path, TF_Status* status);

/* The first folder that exists among $TEST_TMPDIR, $TMPDIR, $TMP and /tmp. */
TF_CAPI_EXPORT TF_StringStream* TF_GetLocalTempDirectories(void);

/* Creates an empty file there, and returns its name for the caller to free(), or NULL. */
TF_CAPI_EXPORT char* TF_GetTempFileName(const char* extension);

/* A file that is open for writing, by one thread at a time. */
typedef struct TF_WritableFileHandle TF_WritableFileHandle;

/* Creates a file, or empties it. */
TF_CAPI_EXPORT void TF_NewWritableFile(const char* path, TF_WritableFileHandle** file,
                                       TF_Status* status);
TF_CAPI_EXPORT void TF_AppendWritableFile(TF_WritableFileHandle* file, const char* data,
                                          size_t length, TF_Status* status);

/* Flushing hands the bytes to the filesystem; syncing also waits until they are stored. */
TF_CAPI_EXPORT void TF_FlushWritableFile(TF_WritableFileHandle* file, TF_Status* status);
TF_CAPI_EXPORT void TF_SyncWritableFile(TF_WritableFileHandle* file, TF_Status* status);

/* Deletes the handle, even on failure. */
TF_CAPI_EXPORT void TF_CloseWritableFile(TF_WritableFileHandle* file, TF_Status* status);

/* ---- The time since the Unix epoch ---- */

TF_CAPI_EXPORT uint64_t TF_NowNanos(void);
TF_CAPI_EXPORT uint64_t TF_NowMicros(void);
TF_CAPI_EXPORT uint64_t TF_NowSeconds(void);

/* ---- Threads ---- */

typedef struct TF_Thread TF_Thread;

typedef struct TF_ThreadOptions {
  size_t stack_size; /* In bytes; 0 means 8 MiB. */
  size_t guard_size; /* Has no effect. */
  int numa_node;     /* Has no effect. */
} TF_ThreadOptions;

TF_CAPI_EXPORT void TF_DefaultThreadOptions(TF_ThreadOptions* options);

/* Runs work(argument) on a new thread. Returns NULL if none can be started. */
TF_CAPI_EXPORT TF_Thread* TF_StartThread(const TF_ThreadOptions* options, const char* name,
                                         void (*work)(void*), void* argument);

/* Waits for the thread to end, and deletes the handle. */
TF_CAPI_EXPORT void TF_JoinThread(TF_Thread* thread);

/* ---- Shared libraries, which are never unloaded. Both give NULL and TF_NOT_FOUND. ---- */

TF_CAPI_EXPORT void* TF_LoadSharedLibrary(const char* path, TF_Status* status);
TF_CAPI_EXPORT void* TF_GetSymbolFromLibrary(void* library, const char* name, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_ENV_H_ */
