/* TensorFlow's C API, as far as Runnel implements it: import a graph or load a SavedModel, look
 * at its operations, and run it.
 *
 * The caller owns what a TF_New function returns, and gives it to the matching TF_Delete function,
 * which accepts NULL. Arguments are only borrowed for the call, unless a comment says otherwise.
 * Any number of threads may use a graph or a session at once. A null or invalid argument gives an
 * error in the status, or a blank result where there is no status. */
#ifndef RUNNEL_TENSORFLOW_C_C_API_H_
#define RUNNEL_TENSORFLOW_C_C_API_H_

#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_attrtype.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/c/tf_tstring.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The TensorFlow version whose ABI this is, then "+runnel." and Runnel's own. Do not free it. */
TF_CAPI_EXPORT const char* TF_Version(void);

/* Bytes that belong to someone else, and need not end with a NUL. */
typedef struct TF_StringView {
  const char* data;
  size_t len;
} TF_StringView;

/* ---- Graphs ---- */

typedef struct TF_Graph TF_Graph;

/* A node. Its graph owns it, and the strings that it returns. */
typedef struct TF_Operation TF_Operation;

/* One of the tensors that an operation takes. */
typedef struct TF_Input {
  TF_Operation* oper;
  int index;
} TF_Input;

/* One of the tensors that an operation makes. */
typedef struct TF_Output {
  TF_Operation* oper;
  int index;
} TF_Output;

TF_CAPI_EXPORT TF_Graph* TF_NewGraph(void);

/* The graph and its operations live on until its last session is deleted too. */
TF_CAPI_EXPORT void TF_DeleteGraph(TF_Graph* graph);

/* NULL if there is none. An operation's name has no ":0" at the end. */
TF_CAPI_EXPORT TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name);

/* Visits every operation, then returns NULL. Set `*position` to 0 before the first call. */
TF_CAPI_EXPORT TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position);

/* The rank that `output` is known to have before any run, or -1. */
TF_CAPI_EXPORT int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status);

/* Writes the sizes, with -1 for an unknown one. `num_dims` must be the rank. */
TF_CAPI_EXPORT void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims,
                                           int num_dims, TF_Status* status);

/* ---- Operations ---- */

TF_CAPI_EXPORT const char* TF_OperationName(TF_Operation* oper);
TF_CAPI_EXPORT const char* TF_OperationOpType(TF_Operation* oper);

/* The device that the graph's author asked for; often empty. */
TF_CAPI_EXPORT const char* TF_OperationDevice(TF_Operation* oper);

TF_CAPI_EXPORT int TF_OperationNumInputs(TF_Operation* oper);
TF_CAPI_EXPORT int TF_OperationNumOutputs(TF_Operation* oper);

/* 0 for a bad index. A reference to a TensorFlow 1 variable has its type's number plus 100. */
TF_CAPI_EXPORT TF_DataType TF_OperationInputType(TF_Input input);
TF_CAPI_EXPORT TF_DataType TF_OperationOutputType(TF_Output output);

/* How many tensors the op's argument of this name stands for; -1 on failure. */
TF_CAPI_EXPORT int TF_OperationInputListLength(TF_Operation* oper, const char* arg_name,
                                               TF_Status* status);
TF_CAPI_EXPORT int TF_OperationOutputListLength(TF_Operation* oper, const char* arg_name,
                                                TF_Status* status);

/* Where an input comes from; {NULL, -1} for a bad index. */
TF_CAPI_EXPORT TF_Output TF_OperationInput(TF_Input input);

/* Writes where each input comes from, stopping at `max_inputs`. */
TF_CAPI_EXPORT void TF_OperationAllInputs(TF_Operation* oper, TF_Output* inputs, int max_inputs);

/* In each of the next three pairs, both functions return the full count. The second also writes
 * as many items as there is room for. */

/* The inputs that read an output. */
TF_CAPI_EXPORT int TF_OperationOutputNumConsumers(TF_Output output);
TF_CAPI_EXPORT int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers,
                                               int max_consumers);

/* The operations that `oper` waits for, though it takes no tensor from them. */
TF_CAPI_EXPORT int TF_OperationNumControlInputs(TF_Operation* oper);
TF_CAPI_EXPORT int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** inputs,
                                                int max_inputs);

/* The operations that wait for `oper` in that way. */
TF_CAPI_EXPORT int TF_OperationNumControlOutputs(TF_Operation* oper);
TF_CAPI_EXPORT int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** outputs,
                                                 int max_outputs);

/* ---- Importing a GraphDef ---- */

/* The setters copy their strings. A bad argument to one is reported by the import. */
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;

TF_CAPI_EXPORT TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void);
TF_CAPI_EXPORT void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options);

/* Names each new operation "prefix/name". */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options,
                                                      const char* prefix);

/* The device of each new operation that names none. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
                                                             const char* device);

/* Whether a name, or the prefix, gets "_1" or the next free number if the graph uses it. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options,
                                                             unsigned char uniquify);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options,
                                                              unsigned char uniquify);

/* Whatever reads "src_name:src_index" in the GraphDef reads `dst` of the graph instead. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options,
                                                            const char* src_name, int src_index,
                                                            TF_Output dst);

/* Whatever waits for `src_name` in the GraphDef waits for `dst` of the graph instead. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsRemapControlDependency(
    TF_ImportGraphDefOptions* options, const char* src_name, TF_Operation* dst);

/* No new operation runs before `oper` of the graph has. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options,
                                                                 TF_Operation* oper);

/* Asks for an output among the results, by its name in the GraphDef. Mappings apply to it. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options,
                                                            const char* oper_name, int index);
TF_CAPI_EXPORT int TF_ImportGraphDefOptionsNumReturnOutputs(
    const TF_ImportGraphDefOptions* options);

/* Asks for an operation among the results, by its name in the GraphDef. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options,
                                                               const char* oper_name);
TF_CAPI_EXPORT int TF_ImportGraphDefOptionsNumReturnOperations(
    const TF_ImportGraphDefOptions* options);

/* Adds the operations and functions of a binary GraphDef. On failure nothing is added. */
TF_CAPI_EXPORT void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                                           const TF_ImportGraphDefOptions* options,
                                           TF_Status* status);

/* Imports, and writes the outputs that the options ask for. `num_outputs` must be their number. */
TF_CAPI_EXPORT void TF_GraphImportGraphDefWithReturnOutputs(
    TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
    TF_Output* outputs, int num_outputs, TF_Status* status);

/* It owns the arrays and strings that its functions point the caller to. */
typedef struct TF_ImportGraphDefResults TF_ImportGraphDefResults;

/* Imports, and returns results that the caller deletes, or NULL on failure. */
TF_CAPI_EXPORT TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(
    TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
    TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results);

/* What the options asked for, in the same order. */
TF_CAPI_EXPORT void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results,
                                                          int* count, TF_Output** outputs);
TF_CAPI_EXPORT void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results,
                                                             int* count, TF_Operation*** opers);

/* The mappings whose source the GraphDef neither defines nor reads. Index -1 is a control edge. */
TF_CAPI_EXPORT void TF_ImportGraphDefResultsMissingUnusedInputMappings(
    TF_ImportGraphDefResults* results, int* count, const char*** src_names, int** src_indexes);

/* ---- Sessions ---- */

typedef struct TF_SessionOptions TF_SessionOptions;

TF_CAPI_EXPORT TF_SessionOptions* TF_NewSessionOptions(void);
TF_CAPI_EXPORT void TF_DeleteSessionOptions(TF_SessionOptions* options);

/* Replaces the configuration with a serialized ConfigProto. */
TF_CAPI_EXPORT void TF_SetConfig(TF_SessionOptions* options, const void* proto, size_t proto_len,
                                 TF_Status* status);

/* Only the empty target, this process, can be used: with any other, making a session gives
 * TF_UNIMPLEMENTED. */
TF_CAPI_EXPORT void TF_SetTarget(TF_SessionOptions* options, const char* target);

/* Runs parts of a graph, and holds the values of its variables. */
typedef struct TF_Session TF_Session;

/* NULL on failure. The session keeps the graph alive, and sees operations that are added later. */
TF_CAPI_EXPORT TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options,
                                         TF_Status* status);

/* Loads the graph that has exactly these tags into `graph`, which must be empty, and restores its
 * variables. Returns a session that the caller deletes, or NULL on failure.
 * `run_options` may be NULL. `meta_graph_def` may be NULL, or an empty buffer that receives the
 * serialized MetaGraphDef, which has the model's signatures. */
TF_CAPI_EXPORT TF_Session* TF_LoadSessionFromSavedModel(
    const TF_SessionOptions* options, const TF_Buffer* run_options, const char* export_dir,
    const char* const* tags, int num_tags, TF_Graph* graph, TF_Buffer* meta_graph_def,
    TF_Status* status);

/* Feeds `input_values` to `inputs`, computes `outputs`, and runs `targets` for their effects.
 * The caller keeps the input tensors, and owns each tensor written to `output_values`; on failure
 * those are all NULL. `run_options` may be NULL. `run_metadata` may be NULL, or an empty buffer,
 * which receives a serialized RunMetadata with step statistics if the options set a trace level.
 * A run that outlasts its timeout stops between two ops, with TF_DEADLINE_EXCEEDED. */
TF_CAPI_EXPORT void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options,
                                  const TF_Output* inputs, TF_Tensor* const* input_values,
                                  int num_inputs, const TF_Output* outputs,
                                  TF_Tensor** output_values, int num_outputs,
                                  const TF_Operation* const* targets, int num_targets,
                                  TF_Buffer* run_metadata, TF_Status* status);

/* Begins a run whose feeds and fetches are spread over calls to TF_SessionPRun; name them all
 * here. `*handle` receives a string for TF_DeletePRunHandle, or NULL on failure. */
TF_CAPI_EXPORT void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs,
                                        int num_inputs, const TF_Output* outputs, int num_outputs,
                                        const TF_Operation* const* targets, int num_targets,
                                        const char** handle, TF_Status* status);

/* Like TF_SessionRun, but no node runs twice, and each tensor is fed or fetched once. The call
 * that leaves nothing to feed or fetch runs the remaining targets and ends the run. */
TF_CAPI_EXPORT void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs,
                                   TF_Tensor* const* input_values, int num_inputs,
                                   const TF_Output* outputs, TF_Tensor** output_values,
                                   int num_outputs, const TF_Operation* const* targets,
                                   int num_targets, TF_Status* status);

/* Frees the string. An unfinished run keeps its tensors until the session is deleted. */
TF_CAPI_EXPORT void TF_DeletePRunHandle(const char* handle);

/* A session's devices. The list owns the strings that it returns, and outlives the session. */
typedef struct TF_DeviceList TF_DeviceList;

TF_CAPI_EXPORT TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteDeviceList(TF_DeviceList* list);
TF_CAPI_EXPORT int TF_DeviceListCount(const TF_DeviceList* list);

/* Such as "/job:localhost/replica:0/task:0/device:CPU:0", and "CPU". NULL for a bad index. */
TF_CAPI_EXPORT const char* TF_DeviceListName(const TF_DeviceList* list, int index,
                                             TF_Status* status);
TF_CAPI_EXPORT const char* TF_DeviceListType(const TF_DeviceList* list, int index,
                                             TF_Status* status);

/* TensorFlow's nominal figure for a CPU, which limits nothing. -1 for a bad index. */
TF_CAPI_EXPORT int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index,
                                                TF_Status* status);

/* A random number that stays the same for as long as the device lives. 0 for a bad index. */
TF_CAPI_EXPORT uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index,
                                                 TF_Status* status);

/* Makes current and later runs fail with TF_CANCELLED. Closing before deleting is optional. */
TF_CAPI_EXPORT void TF_CloseSession(TF_Session* session, TF_Status* status);

/* No run may be in progress. Tensors that the session returned stay valid. */
TF_CAPI_EXPORT void TF_DeleteSession(TF_Session* session, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_C_API_H_ */
