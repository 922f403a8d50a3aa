/* One set of functions that either runs ops at once or traces them into a function. */
#ifndef TENSORFLOW_C_EAGER_C_API_UNIFIED_EXPERIMENTAL_H_
#define TENSORFLOW_C_EAGER_C_API_UNIFIED_EXPERIMENTAL_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_ExecutionContext TF_ExecutionContext;
/* An eager tensor, or the stand-in for one in a trace. */
typedef struct TF_AbstractTensor TF_AbstractTensor;
typedef struct TF_AbstractOp TF_AbstractOp;
typedef struct TF_AbstractFunction TF_AbstractFunction;
/* It does not own its tensors. NULL in it stands for an output that a model does not have. */
typedef struct TF_OutputList TF_OutputList;

typedef struct TF_Shape {
  int num_dims;       /* -1 if the rank is unknown. */
  int64_t* dim_sizes; /* -1 for an axis of any size. */
} TF_Shape;

/* Accepts "graphdef" and "mlir". There is one tracer, whichever is asked for. */
TF_CAPI_EXPORT void TF_SetTracingImplementation(const char* name, TF_Status* status);

/* A context that traces. TF_FinalizeFunction ends it. */
TF_CAPI_EXPORT TF_ExecutionContext* TF_CreateFunction(const char* fn_name, TF_Status* status);
/* A context that runs ops at once. */
TF_CAPI_EXPORT TF_ExecutionContext* TF_NewEagerExecutionContext(TFE_ContextOptions* options,
                                                                TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteExecutionContext(TF_ExecutionContext* ctx);
/* Borrowed from an eager `ctx`. A tape on it sees the ops of TF_ExecuteOperation. */
TF_CAPI_EXPORT TFE_Context* TF_ExecutionContextGetTFEContext(TF_ExecutionContext* ctx,
                                                             TF_Status* status);

/* The shape serves the checks while tracing; calls are not held to it. */
TF_CAPI_EXPORT TF_AbstractTensor* TF_AddFunctionParameter(TF_ExecutionContext* ctx,
                                                          TF_DataType dtype, TF_Shape shape,
                                                          TF_Status* status);

/* The result is the same object under another type: delete it once, through either. */
TF_CAPI_EXPORT TF_AbstractTensor* TF_CreateAbstractTensorFromEagerTensor(TFE_TensorHandle* handle,
                                                                         TF_Status* status);
/* Likewise. A traced tensor gives NULL and TF_INVALID_ARGUMENT. */
TF_CAPI_EXPORT TFE_TensorHandle* TF_AbstractTensorGetEagerTensor(TF_AbstractTensor* tensor,
                                                                 TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteAbstractTensor(TF_AbstractTensor* tensor);

TF_CAPI_EXPORT TF_AbstractOp* TF_NewAbstractOp(TF_ExecutionContext* ctx);
TF_CAPI_EXPORT void TF_DeleteAbstractOp(TF_AbstractOp* op);
/* Comes first. The type is the name of an op, or of a function that the context has. */
TF_CAPI_EXPORT void TF_AbstractOpSetOpType(TF_AbstractOp* op, const char* op_type,
                                           TF_Status* status);
/* Only in a trace, and once. A name that is in use gets a number, and the default is the type. */
TF_CAPI_EXPORT void TF_AbstractOpSetOpName(TF_AbstractOp* op, const char* op_name,
                                           TF_Status* status);
/* In a trace, this comes after the name. Types that follow from the inputs need not be set. */
TF_CAPI_EXPORT void TF_AbstractOpSetAttrType(TF_AbstractOp* op, const char* attr_name,
                                             TF_DataType value, TF_Status* status);

/* Runs or traces `op`, and puts its outputs, which the caller deletes, in `outputs`. Every input
 * must be of the op's own kind: eager, or from the same trace. The inputs of an op that takes a
 * list are given one after another. */
TF_CAPI_EXPORT void TF_ExecuteOperation(TF_AbstractOp* op, int num_inputs,
                                        TF_AbstractTensor* const* inputs, TF_OutputList* outputs,
                                        TF_Status* status);

TF_CAPI_EXPORT TF_OutputList* TF_NewOutputList(void);
TF_CAPI_EXPORT void TF_DeleteOutputList(TF_OutputList* list);
/* Fills the list with that many NULLs. An eager op with more outputs is then refused. */
TF_CAPI_EXPORT void TF_OutputListSetNumOutputs(TF_OutputList* list, int num_outputs,
                                               TF_Status* status);
TF_CAPI_EXPORT int TF_OutputListNumOutputs(TF_OutputList* list);
/* NULL if the index is out of range. */
TF_CAPI_EXPORT TF_AbstractTensor* TF_OutputListGet(TF_OutputList* list, int index);
TF_CAPI_EXPORT void TF_OutputListPushBack(TF_OutputList* list, TF_AbstractTensor* tensor,
                                          TF_Status* status);

/* Deletes the tracing `ctx`, even on failure, and returns its function. That has no result for a
 * NULL in `outputs`, but TF_ExecuteOperation gives NULL there again when it calls the function. */
TF_CAPI_EXPORT TF_AbstractFunction* TF_FinalizeFunction(TF_ExecutionContext* ctx,
                                                        TF_OutputList* outputs, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteAbstractFunction(TF_AbstractFunction* function);
/* Gives a context of either kind a copy of `function`, and of those that its trace had. */
TF_CAPI_EXPORT void TF_ExecutionContextRegisterFunction(TF_ExecutionContext* ctx,
                                                        TF_AbstractFunction* function,
                                                        TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* TENSORFLOW_C_EAGER_C_API_UNIFIED_EXPERIMENTAL_H_ */
