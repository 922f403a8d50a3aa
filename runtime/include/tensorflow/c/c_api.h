/* TensorFlow's C API: build a graph, import one or load a SavedModel, look at its operations, and
 * run it.
 *
 * The caller owns what a TF_New function returns, and gives it to the matching TF_Delete function,
 * which accepts NULL. Arguments are only borrowed for the call, unless a comment says otherwise.
 * A TF_Buffer called `output` must be empty, and receives a serialized protocol buffer.
 * Any number of threads may use a graph or a session at once. A null or invalid argument gives an
 * error in the status, or a blank result where there is no status. */
#ifndef RUNNEL_TENSORFLOW_C_C_API_H_
#define RUNNEL_TENSORFLOW_C_C_API_H_

#include <stdbool.h>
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

/* Replaces the type, shape and contents of `to` with those of a serialized TensorProto. */
TF_CAPI_EXPORT void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status);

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

/* Adds to what is known of a shape, for operations that are added later. -1 is an unknown size, or
 * as `num_dims` an unknown rank. It is an error to contradict what is known. */
TF_CAPI_EXPORT void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims,
                                           const int num_dims, TF_Status* status);

/* If `output` is the same in every run, returns 1 and a tensor that the caller deletes. Otherwise
 * it returns 0, which is not an error. */
TF_CAPI_EXPORT unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output,
                                                    TF_Tensor** result, TF_Status* status);

/* The shape and type behind a resource or variant, as a serialized HandleData. The caller deletes
 * the buffer; it is NULL if nothing is known. */
TF_CAPI_EXPORT TF_Buffer* TF_GetHandleShapeAndType(TF_Graph* graph, TF_Output output);
TF_CAPI_EXPORT void TF_SetHandleShapeAndType(TF_Graph* graph, TF_Output output, const void* proto,
                                             size_t proto_len, TF_Status* status);

/* Has no effect: an op without a shape function is always accepted. */
TF_CAPI_EXPORT void TF_SetRequireShapeInferenceFns(TF_Graph* graph, bool require);

/* The GraphDef, with the fields of imported ones that Runnel does not read; and its VersionDef. */
TF_CAPI_EXPORT void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* output, TF_Status* status);
TF_CAPI_EXPORT void TF_GraphVersions(TF_Graph* graph, TF_Buffer* output, TF_Status* status);

/* ---- Adding an operation ---- */

/* For one thread at a time. A bad argument to a function without a status is reported by
 * TF_FinishOperation. All values are copied. */
typedef struct TF_OperationDescription TF_OperationDescription;

/* `op_type` names an op, or a function of the graph. */
TF_CAPI_EXPORT TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type,
                                                        const char* oper_name);

/* Checks the operation, infers its shapes and adds it; on failure it adds nothing and returns NULL.
 * It always deletes `desc`. */
TF_CAPI_EXPORT TF_Operation* TF_FinishOperation(TF_OperationDescription* desc, TF_Status* status);

/* The same as the two above. */
TF_CAPI_EXPORT TF_OperationDescription* TF_NewOperationLocked(TF_Graph* graph, const char* op_type,
                                                              const char* oper_name);
TF_CAPI_EXPORT TF_Operation* TF_FinishOperationLocked(TF_OperationDescription* desc,
                                                      TF_Status* status);

/* One call for each of the op's arguments, in order. Type and count attributes follow from them. */
TF_CAPI_EXPORT void TF_AddInput(TF_OperationDescription* desc, TF_Output input);
TF_CAPI_EXPORT void TF_AddInputList(TF_OperationDescription* desc, const TF_Output* inputs,
                                    int num_inputs);

TF_CAPI_EXPORT void TF_AddControlInput(TF_OperationDescription* desc, TF_Operation* input);
TF_CAPI_EXPORT void TF_SetDevice(TF_OperationDescription* desc, const char* device);

/* Records `oper` in the "_class" attribute. */
TF_CAPI_EXPORT void TF_ColocateWith(TF_OperationDescription* desc, TF_Operation* oper);

/* An attribute may be set again only to the same value. */
TF_CAPI_EXPORT void TF_SetAttrString(TF_OperationDescription* desc, const char* attr_name,
                                     const void* value, size_t length);
TF_CAPI_EXPORT void TF_SetAttrStringList(TF_OperationDescription* desc, const char* attr_name,
                                         const void* const* values, const size_t* lengths,
                                         int num_values);
TF_CAPI_EXPORT void TF_SetAttrInt(TF_OperationDescription* desc, const char* attr_name,
                                  int64_t value);
TF_CAPI_EXPORT void TF_SetAttrIntList(TF_OperationDescription* desc, const char* attr_name,
                                      const int64_t* values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrFloat(TF_OperationDescription* desc, const char* attr_name,
                                    float value);
TF_CAPI_EXPORT void TF_SetAttrFloatList(TF_OperationDescription* desc, const char* attr_name,
                                        const float* values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrBool(TF_OperationDescription* desc, const char* attr_name,
                                   unsigned char value);
TF_CAPI_EXPORT void TF_SetAttrBoolList(TF_OperationDescription* desc, const char* attr_name,
                                       const unsigned char* values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrType(TF_OperationDescription* desc, const char* attr_name,
                                   TF_DataType value);
TF_CAPI_EXPORT void TF_SetAttrTypeList(TF_OperationDescription* desc, const char* attr_name,
                                       const TF_DataType* values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrFuncName(TF_OperationDescription* desc, const char* attr_name,
                                       const char* value, size_t length);
TF_CAPI_EXPORT void TF_SetAttrTensor(TF_OperationDescription* desc, const char* attr_name,
                                     TF_Tensor* value, TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrTensorList(TF_OperationDescription* desc, const char* attr_name,
                                         TF_Tensor* const* values, int num_values,
                                         TF_Status* status);

/* -1 is an unknown size, or as a number of dimensions an unknown rank. */
TF_CAPI_EXPORT void TF_SetAttrShape(TF_OperationDescription* desc, const char* attr_name,
                                    const int64_t* dims, int num_dims);
TF_CAPI_EXPORT void TF_SetAttrShapeList(TF_OperationDescription* desc, const char* attr_name,
                                        const int64_t* const* dims, const int* num_dims,
                                        int num_shapes);

/* From serialized TensorShapeProtos, and from a serialized AttrValue. */
TF_CAPI_EXPORT void TF_SetAttrTensorShapeProto(TF_OperationDescription* desc, const char* attr_name,
                                               const void* proto, size_t proto_len,
                                               TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrTensorShapeProtoList(
    TF_OperationDescription* desc, const char* attr_name, const void* const* protos,
    const size_t* proto_lens, int num_shapes, TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrValueProto(TF_OperationDescription* desc, const char* attr_name,
                                         const void* proto, size_t proto_len, TF_Status* status);

/* For a function's body: the value is that of the function's attribute `placeholder`. */
TF_CAPI_EXPORT void TF_SetAttrPlaceholder(TF_OperationDescription* desc, const char* attr_name,
                                          const char* placeholder);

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

TF_CAPI_EXPORT void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* output, TF_Status* status);

/* ---- Reading attributes ---- */

typedef struct TF_AttrMetadata {
  unsigned char is_list;
  /* -1 unless it is a list. */
  int64_t list_size;
  TF_AttrType type;
  /* The bytes in all its strings, or the dimensions in all its shapes. -1 for other types, and
   * for one shape of unknown rank. */
  int64_t total_size;
} TF_AttrMetadata;

/* How much room the getters need. */
TF_CAPI_EXPORT TF_AttrMetadata TF_OperationGetAttrMetadata(
    TF_Operation* oper, const char* attr_name, TF_Status* status);

/* Attributes are in order of name, and include defaults. The length is -1 for a bad index, and no
 * NUL is written after the name. */
TF_CAPI_EXPORT int TF_OperationGetNumAttrs(TF_Operation* oper);
TF_CAPI_EXPORT int TF_OperationGetAttrNameLength(TF_Operation* oper, int index);
TF_CAPI_EXPORT void TF_OperationGetAttrName(TF_Operation* oper, int index, char* name,
                                            TF_Status* status);

/* Each getter writes as much as there is room for, and adds no NUL to a string. */
TF_CAPI_EXPORT void TF_OperationGetAttrString(TF_Operation* oper, const char* attr_name,
                                              void* value, size_t max_length, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrInt(TF_Operation* oper, const char* attr_name,
                                           int64_t* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrIntList(TF_Operation* oper, const char* attr_name,
                                               int64_t* values, int max_values, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrFloat(TF_Operation* oper, const char* attr_name,
                                             float* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrFloatList(TF_Operation* oper, const char* attr_name,
                                                 float* values, int max_values, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrBool(TF_Operation* oper, const char* attr_name,
                                            unsigned char* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrBoolList(TF_Operation* oper, const char* attr_name,
                                                unsigned char* values, int max_values,
                                                TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrType(TF_Operation* oper, const char* attr_name,
                                            TF_DataType* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTypeList(TF_Operation* oper, const char* attr_name,
                                                TF_DataType* values, int max_values,
                                                TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrShape(TF_Operation* oper, const char* attr_name,
                                             int64_t* dims, int num_dims, TF_Status* status);

/* These put the items in `storage`, which must have room for them, and point to each one there. */
TF_CAPI_EXPORT void TF_OperationGetAttrStringList(
    TF_Operation* oper, const char* attr_name, void** values, size_t* lengths, int max_values,
    void* storage, size_t storage_size, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrShapeList(
    TF_Operation* oper, const char* attr_name, int64_t** dims, int* num_dims, int max_shapes,
    int64_t* storage, int storage_size, TF_Status* status);

/* The caller deletes each tensor or buffer. */
TF_CAPI_EXPORT void TF_OperationGetAttrTensor(TF_Operation* oper, const char* attr_name,
                                              TF_Tensor** value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorList(TF_Operation* oper, const char* attr_name,
                                                  TF_Tensor** values, int max_values,
                                                  TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorShapeProtoList(
    TF_Operation* oper, const char* attr_name, TF_Buffer** values, int max_values,
    TF_Status* status);

TF_CAPI_EXPORT void TF_OperationGetAttrTensorShapeProto(TF_Operation* oper, const char* attr_name,
                                                        TF_Buffer* output, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* attr_name,
                                                  TF_Buffer* output, TF_Status* status);

/* ---- Changing an operation ---- */

/* Shapes are not inferred again. Make a new session afterwards: one that has run the operation may
 * go on running it as it was. */

/* Makes `dst` read `new_src`, whose type and shape must suit it. */
TF_CAPI_EXPORT void TF_UpdateEdge(TF_Graph* graph, TF_Output new_src, TF_Input dst,
                                  TF_Status* status);

/* Gives a While one more input. Its attributes must be changed to match. */
TF_CAPI_EXPORT void TF_AddWhileInputHack(TF_Graph* graph, TF_Output new_src, TF_Operation* dst,
                                         TF_Status* status);

TF_CAPI_EXPORT void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation* oper,
                                                TF_Operation* input);
TF_CAPI_EXPORT void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation* oper);
TF_CAPI_EXPORT void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation* oper, const char* device);

/* `value` is a serialized AttrValue. A cleared attribute takes its default, and needs one if the op
 * declares it. */
TF_CAPI_EXPORT void TF_SetAttr(TF_Graph* graph, TF_Operation* oper, const char* attr_name,
                               TF_Buffer* value, TF_Status* status);
TF_CAPI_EXPORT void TF_ClearAttr(TF_Graph* graph, TF_Operation* oper, const char* attr_name,
                                 TF_Status* status);

/* Stores a serialized FullTypeDef, which is only exported. */
TF_CAPI_EXPORT void TF_SetFullType(TF_Graph* graph, TF_Operation* oper, const TF_Buffer* full_type);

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

/* Always TF_UNIMPLEMENTED, since it takes a C++ object of TensorFlow's. */
TF_CAPI_EXPORT TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResultsNoSerialization(
    TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
    TF_Status* status);

/* What the options asked for, in the same order. */
TF_CAPI_EXPORT void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results,
                                                          int* count, TF_Output** outputs);
TF_CAPI_EXPORT void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results,
                                                             int* count, TF_Operation*** opers);

/* The mappings whose source the GraphDef neither defines nor reads. Index -1 is a control edge. */
TF_CAPI_EXPORT void TF_ImportGraphDefResultsMissingUnusedInputMappings(
    TF_ImportGraphDefResults* results, int* count, const char*** src_names, int** src_indexes);

/* ---- Functions ---- */

typedef struct TF_Function TF_Function;

/* There are no options: pass NULL. */
typedef struct TF_FunctionOptions TF_FunctionOptions;

/* Makes a function of `opers`, or if `num_opers` is -1 of every operation but those of the inputs.
 * All that they read must be among them or the inputs. The names and the description may be NULL.
 * The caller deletes the function; it is NULL on failure. */
TF_CAPI_EXPORT TF_Function* TF_GraphToFunction(
    const TF_Graph* graph, const char* name, unsigned char append_hash, int num_opers,
    const TF_Operation* const* opers, int num_inputs, const TF_Output* inputs, int num_outputs,
    const TF_Output* outputs, const char* const* output_names, const TF_FunctionOptions* options,
    const char* description, TF_Status* status);

/* Also names operations that every call runs. */
TF_CAPI_EXPORT TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph* graph, const char* name, unsigned char append_hash, int num_opers,
    const TF_Operation* const* opers, int num_inputs, const TF_Output* inputs, int num_outputs,
    const TF_Output* outputs, const char* const* output_names, int num_control_outputs,
    const TF_Operation* const* control_outputs, const char* const* control_output_names,
    const TF_FunctionOptions* options, const char* description, TF_Status* status);

TF_CAPI_EXPORT void TF_DeleteFunction(TF_Function* function);

/* The function owns the string. */
TF_CAPI_EXPORT const char* TF_FunctionName(TF_Function* function);

/* From and to a serialized FunctionDef. */
TF_CAPI_EXPORT TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t proto_len,
                                                         TF_Status* status);
TF_CAPI_EXPORT void TF_FunctionToFunctionDef(TF_Function* function, TF_Buffer* output,
                                             TF_Status* status);

/* The function's own attributes, as serialized AttrValues. */
TF_CAPI_EXPORT void TF_FunctionSetAttrValueProto(TF_Function* function, const char* attr_name,
                                                 const void* proto, size_t proto_len,
                                                 TF_Status* status);
TF_CAPI_EXPORT void TF_FunctionGetAttrValueProto(TF_Function* function, const char* attr_name,
                                                 TF_Buffer* output, TF_Status* status);

/* Lets the graph's operations call a copy of `function`. `gradient` may be NULL; if not, it is
 * copied too, and recorded for export. The graph may have the same already, but not a different
 * one. */
TF_CAPI_EXPORT void TF_GraphCopyFunction(TF_Graph* graph, const TF_Function* function,
                                         const TF_Function* gradient, TF_Status* status);

TF_CAPI_EXPORT int TF_GraphNumFunctions(TF_Graph* graph);

/* Writes copies that the caller deletes, and returns how many it wrote. */
TF_CAPI_EXPORT int TF_GraphGetFunctions(TF_Graph* graph, TF_Function** functions, int max_functions,
                                        TF_Status* status);

/* ---- While loops ---- */

/* The caller builds the condition and the body in the two graphs, from the inputs given here, and
 * sets `cond_output` (a bool scalar), each of `body_outputs`, and `name`. */
typedef struct TF_WhileParams {
  const int ninputs;
  TF_Graph* const cond_graph;
  const TF_Output* const cond_inputs;
  TF_Output cond_output;
  TF_Graph* const body_graph;
  const TF_Output* const body_inputs;
  TF_Output* const body_outputs;
  const char* name;
} TF_WhileParams;

/* `inputs` are the first values of the loop's variables. Unless this fails, give the result to one
 * of the next two functions, which free all that it points to. */
TF_CAPI_EXPORT TF_WhileParams TF_NewWhile(TF_Graph* graph, TF_Output* inputs, int ninputs,
                                          TF_Status* status);

/* Adds the loop, or on failure nothing, and writes the variables' last values to `outputs`. */
TF_CAPI_EXPORT void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status,
                                   TF_Output* outputs);
TF_CAPI_EXPORT void TF_AbortWhile(const TF_WhileParams* params);

/* ---- Gradients ---- */

/* Adds the gradient of the sum of `y` with respect to each `x`, and writes it to `gradients`; it is
 * {NULL, -1} where none flows. `seeds` has the gradient that reaches each `y`, or is NULL for ones.
 * An op on the way that has no gradient gives TF_NOT_FOUND, and nothing is added. */
TF_CAPI_EXPORT void TF_AddGradients(TF_Graph* graph, TF_Output* y, int ny, TF_Output* x, int nx,
                                    TF_Output* seeds, TF_Status* status, TF_Output* gradients);

/* Names the new operations "prefix/...", which must be unused, rather than "gradients/...". */
TF_CAPI_EXPORT void TF_AddGradientsWithPrefix(TF_Graph* graph, const char* prefix, TF_Output* y,
                                              int ny, TF_Output* x, int nx, TF_Output* seeds,
                                              TF_Status* status, TF_Output* gradients);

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

/* Does nothing, since a session always sees its graph's new operations. */
TF_CAPI_EXPORT void TF_ExtendSession(TF_Session* session, TF_Status* status);

/* Closes every session of the process, whichever containers are named. */
TF_CAPI_EXPORT void TF_Reset(const TF_SessionOptions* options, const char** containers,
                             int num_containers, TF_Status* status);

/* ---- The older session API ---- */

/* It has a graph of its own, and names tensors "operation:index". In all else each function is like
 * its counterpart above. */
typedef struct TF_DeprecatedSession TF_DeprecatedSession;

TF_CAPI_EXPORT TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions* options,
                                                             TF_Status* status);
TF_CAPI_EXPORT void TF_CloseDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
TF_CAPI_EXPORT TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession* session,
                                                              TF_Status* status);

/* Adds the nodes of a serialized GraphDef, which may read those added before. */
TF_CAPI_EXPORT void TF_ExtendGraph(TF_DeprecatedSession* session, const void* proto,
                                   size_t proto_len, TF_Status* status);

TF_CAPI_EXPORT void TF_Run(TF_DeprecatedSession* session, const TF_Buffer* run_options,
                           const char** input_names, TF_Tensor** inputs, int num_inputs,
                           const char** output_names, TF_Tensor** outputs, int num_outputs,
                           const char** target_names, int num_targets, TF_Buffer* run_metadata,
                           TF_Status* status);
TF_CAPI_EXPORT void TF_PRunSetup(TF_DeprecatedSession* session, const char** input_names,
                                 int num_inputs, const char** output_names, int num_outputs,
                                 const char** target_names, int num_targets, const char** handle,
                                 TF_Status* status);
TF_CAPI_EXPORT void TF_PRun(TF_DeprecatedSession* session, const char* handle,
                            const char** input_names, TF_Tensor** inputs, int num_inputs,
                            const char** output_names, TF_Tensor** outputs, int num_outputs,
                            const char** target_names, int num_targets, TF_Status* status);

/* ---- Op definitions and kernels ---- */

/* The OpDef of an op that Runnel has, or of a function of the graph. */
TF_CAPI_EXPORT void TF_GraphGetOpDef(TF_Graph* graph, const char* op_name, TF_Buffer* output,
                                     TF_Status* status);

/* A serialized OpList, and KernelLists. The caller deletes each buffer. */
TF_CAPI_EXPORT TF_Buffer* TF_GetAllOpList(void);
TF_CAPI_EXPORT TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TF_GetRegisteredKernelsForOp(const char* op_name, TF_Status* status);

/* How bindings should name and document the ops of a serialized OpList. For one thread at a
 * time. */
typedef struct TF_ApiDefMap TF_ApiDefMap;

TF_CAPI_EXPORT TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer* op_list, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteApiDefMap(TF_ApiDefMap* map);

/* Applies ApiDefs in text format. It fails after the first TF_ApiDefMapGet. */
TF_CAPI_EXPORT void TF_ApiDefMapPut(TF_ApiDefMap* map, const char* text, size_t text_len,
                                    TF_Status* status);

/* A serialized ApiDef that the caller deletes, or NULL if the list had no such op. */
TF_CAPI_EXPORT TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap* map, const char* name, size_t name_len,
                                          TF_Status* status);

/* ---- Libraries and listeners ---- */

typedef struct TF_Library TF_Library;

/* Loads a shared library, for good, and runs its constructors. NULL on failure. */
TF_CAPI_EXPORT TF_Library* TF_LoadLibrary(const char* path, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteLibraryHandle(TF_Library* library);

/* The OpList of what the library registered, which lasts as long as the handle. */
TF_CAPI_EXPORT TF_Buffer TF_GetOpList(TF_Library* library);

/* Loads a library with a TF_InitPlugin, and serves its schemes from then on. Gives
 * TF_ALREADY_EXISTS for a scheme that is taken, and TF_FAILED_PRECONDITION for faulty tables. */
TF_CAPI_EXPORT void TF_RegisterFilesystemPlugin(const char* path, TF_Status* status);

/* What PrintV2 operations print goes to every listener, and no longer to a stream. */
TF_CAPI_EXPORT void TF_RegisterLogListener(void (*listener)(const char*));

/* ---- Servers ---- */

/* None can be made: each function that has a status gives TF_UNIMPLEMENTED. */
typedef struct TF_Server TF_Server;

TF_CAPI_EXPORT TF_Server* TF_NewServer(const void* proto, size_t proto_len, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerStart(TF_Server* server, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerStop(TF_Server* server, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerJoin(TF_Server* server, TF_Status* status);
TF_CAPI_EXPORT const char* TF_ServerTarget(TF_Server* server);
TF_CAPI_EXPORT void TF_DeleteServer(TF_Server* server);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_C_API_H_ */
