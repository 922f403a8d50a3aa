/* What Runnel adds to TensorFlow's C API. */
#ifndef RUNNEL_RUNNEL_H_
#define RUNNEL_RUNNEL_H_

#include "runnel/version.h"
#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the library that is loaded, in the form of RNL_VERSION_STRING. Do not free it. */
TF_CAPI_EXPORT const char* RNL_Version(void);

/* Sets the two thread counts of the options' ConfigProto, and keeps its other fields. A later
 * TF_SetConfig replaces them. 0 means the default; with 1 and 1, a session starts no thread. */
TF_CAPI_EXPORT void RNL_SetThreadCounts(TF_SessionOptions* options, int intra_op, int inter_op,
                                        TF_Status* status);

/* Registers a graph optimizer as loading a plugin does, with `init` as its TF_InitGraph: see
 * grappler.h. It lasts as long as the process. Registering one `init` again does nothing. */
struct TP_OptimizerRegistrationParams;
TF_CAPI_EXPORT void RNL_RegisterGraphOptimizer(
    void (*init)(struct TP_OptimizerRegistrationParams* params, TF_Status* status),
    TF_Status* status);

/* Gives an option, as a buffer, to the filesystem plugin that serves `scheme`. */
TF_CAPI_EXPORT void RNL_SetFilesystemOption(const char* scheme, const char* name, const char* value,
                                            TF_Status* status);

/* Looks for CUDA, even if no session has asked for it, and tells what was found and where it looked,
 * as a JSON object with no final NUL. The caller deletes the buffer. Returns NULL on failure. */
TF_CAPI_EXPORT TF_Buffer* RNL_DescribeCuda(TF_Status* status);

/* The signatures of a SavedModel, sorted by name. It never changes, so threads may share it.
 * Every pointer that is reached through it lasts until it is deleted. */
typedef struct RNL_SignatureList RNL_SignatureList;
typedef struct RNL_Signature RNL_Signature;

/* An input or an output of a signature. Only the library makes these, and may add to their end. */
typedef struct RNL_TensorSpec {
  const char* name;           /* Within the signature, such as "image". */
  const char* tensor_name;    /* "operation:index", or "" for a sparse or ragged tensor. */
  const char* operation_name; /* For TF_GraphOperationByName. */
  int output_index;           /* With that operation, this makes a TF_Output. */
  TF_DataType dtype;          /* 0 if the model does not say. */
  int num_dims;               /* -1 if the rank is unknown. */
  const int64_t* dims;        /* -1 for an axis of any size. */
} RNL_TensorSpec;

/* Reads the buffer that TF_LoadSessionFromSavedModel filled, which may then be deleted. Leaves out
 * the signatures that TensorFlow adds for its own use. Returns NULL on failure. */
TF_CAPI_EXPORT RNL_SignatureList* RNL_NewSignatureList(const TF_Buffer* meta_graph_def,
                                                       TF_Status* status);
TF_CAPI_EXPORT void RNL_DeleteSignatureList(RNL_SignatureList* list);

/* Each function that takes an index returns NULL if it is out of range. */
TF_CAPI_EXPORT int RNL_SignatureListCount(const RNL_SignatureList* list);
TF_CAPI_EXPORT const RNL_Signature* RNL_SignatureListGet(const RNL_SignatureList* list, int index);

/* If there is no such signature, returns NULL with TF_NOT_FOUND and the names that there are. */
TF_CAPI_EXPORT const RNL_Signature* RNL_SignatureListFind(const RNL_SignatureList* list,
                                                          const char* name, TF_Status* status);

/* Inputs and outputs are sorted by name. */
TF_CAPI_EXPORT const char* RNL_SignatureName(const RNL_Signature* signature);
TF_CAPI_EXPORT int RNL_SignatureNumInputs(const RNL_Signature* signature);
TF_CAPI_EXPORT int RNL_SignatureNumOutputs(const RNL_Signature* signature);
TF_CAPI_EXPORT const RNL_TensorSpec* RNL_SignatureInput(const RNL_Signature* signature, int index);
TF_CAPI_EXPORT const RNL_TensorSpec* RNL_SignatureOutput(const RNL_Signature* signature, int index);

/* A handle's FullTypeDef: the one that it was given, or else a tensor of its type. Resources and
 * variants have none of their own, and give an empty message. A handle can be given one, once. */
TF_CAPI_EXPORT void RNL_TensorHandleFullType(
    TFE_TensorHandle* handle, TF_Buffer* output, TF_Status* status);
TF_CAPI_EXPORT void RNL_TensorHandleSetFullType(
    TFE_TensorHandle* handle, const TF_Buffer* full_type, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_RUNNEL_H_ */
