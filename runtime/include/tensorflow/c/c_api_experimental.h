/* The parts of TensorFlow's experimental C API that Runnel has. c_api.h states the general
 * rules. */
#ifndef RUNNEL_TENSORFLOW_C_C_API_EXPERIMENTAL_H_
#define RUNNEL_TENSORFLOW_C_C_API_EXPERIMENTAL_H_

#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Options ---- */

/* A serialized ConfigProto for TF_SetConfig, and RunOptions. The caller deletes each buffer. */
TF_CAPI_EXPORT TF_Buffer* TF_CreateConfig(
    unsigned char enable_xla, unsigned char gpu_memory_allow_growth, unsigned int num_cpu_devices);
TF_CAPI_EXPORT TF_Buffer* TF_CreateRunOptions(unsigned char enable_full_trace);

/* Turns the fusion of elementwise ops off or on, until a later TF_SetConfig. It is on by default,
 * and is Runnel's own: there is no XLA. */
TF_CAPI_EXPORT void TF_EnableXLACompilation(TF_SessionOptions* options, unsigned char enable);

/* ---- Ops and handles ---- */

/* Whether the op reads or changes something other than its inputs and outputs. */
TF_CAPI_EXPORT int TF_OpIsStateful(const char* name, TF_Status* status);

/* Copies one number, which has `len` bytes. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandleFromScalar(
    TF_DataType dtype, void* data, size_t len, TF_Status* status);

/* ---- Debugging ---- */

/* The GraphDef or FunctionDef in text format, and its length without the NUL. Give it to free(). */
TF_CAPI_EXPORT const char* TF_GraphDebugString(TF_Graph* graph, size_t* len);
TF_CAPI_EXPORT char* TF_FunctionDebugString(TF_Function* function, size_t* len);

/* ---- Reading a checkpoint ---- */

typedef struct TF_CheckpointReader TF_CheckpointReader;

/* `prefix` is the index file's path without ".index". NULL on failure. */
TF_CAPI_EXPORT TF_CheckpointReader* TF_NewCheckpointReader(const char* prefix, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteCheckpointReader(TF_CheckpointReader* reader);

/* The number of tensors, and their names in order, which the reader owns. NULL for a bad index. */
TF_CAPI_EXPORT int TF_CheckpointReaderSize(TF_CheckpointReader* reader);
TF_CAPI_EXPORT const char* TF_CheckpointReaderGetVariable(TF_CheckpointReader* reader, int index);

/* For an unknown name these give 0, 0 and -1. */
TF_CAPI_EXPORT int TF_CheckpointReaderHasTensor(TF_CheckpointReader* reader, const char* name);
TF_CAPI_EXPORT TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader* reader,
                                                                  const char* name);
TF_CAPI_EXPORT int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader* reader,
                                                         const char* name);

/* `num_dims` must be the rank. */
TF_CAPI_EXPORT void TF_CheckpointReaderGetVariableShape(
    TF_CheckpointReader* reader, const char* name, int64_t* dims, int num_dims, TF_Status* status);

/* The whole tensor, even if it was saved in slices. The caller deletes it. */
TF_CAPI_EXPORT TF_Tensor* TF_CheckpointReaderGetTensor(TF_CheckpointReader* reader,
                                                       const char* name, TF_Status* status);

/* ---- Plugins ---- */

/* Loads a device, kernel or optimizer plugin, and calls whichever it defines of SE_InitPlugin,
 * TFNPD_InitPlugin, GetPjrtApi, TF_InitKernel and TF_InitGraph, in that order. Loading it again
 * calls nothing and gives the same status. NULL on failure. */
TF_CAPI_EXPORT TF_Library* TF_LoadPluggableDeviceLibrary(const char* path, TF_Status* status);

/* Frees the handle. The plugin stays loaded. */
TF_CAPI_EXPORT void TF_DeletePluggableDeviceLibraryHandle(TF_Library* library);

/* ---- Clusters ---- */

/* These give TF_UNIMPLEMENTED. */
TF_CAPI_EXPORT void TFE_AbortCollectiveOps(TFE_Context* ctx, TF_Status* status);
TF_CAPI_EXPORT void TFE_CollectiveOpsCheckPeerHealth(
    TFE_Context* ctx, const char* task, int64_t timeout_in_ms, TF_Status* status);
TF_CAPI_EXPORT void TFE_EnableCollectiveOps(
    TFE_Context* ctx, const void* proto, size_t proto_len, TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TFE_GetServerDef(const char* text_proto, TF_Status* status);

/* Gives -1: there is no server to take a port. */
TF_CAPI_EXPORT int TF_PickUnusedPortOrDie(void);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_C_API_EXPERIMENTAL_H_ */
