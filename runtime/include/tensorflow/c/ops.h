/* Defining a custom op. kernels.h gives it kernels. */
#ifndef RUNNEL_TENSORFLOW_C_OPS_H_
#define RUNNEL_TENSORFLOW_C_OPS_H_

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_DimensionHandle TF_DimensionHandle;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_ShapeHandle TF_ShapeHandle;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;

/* ---- The definition ---- */

TF_CAPI_EXPORT TF_OpDefinitionBuilder* TF_NewOpDefinitionBuilder(const char* op_name);

/* Frees the builder, even on failure. A malformed spec is TF_INVALID_ARGUMENT, and a name that is
 * in use TF_ALREADY_EXISTS. */
TF_CAPI_EXPORT void TF_RegisterOpDefinition(TF_OpDefinitionBuilder* builder, TF_Status* status);

/* For a builder that will not be registered. */
TF_CAPI_EXPORT void TF_DeleteOpDefinitionBuilder(TF_OpDefinitionBuilder* builder);

/* Such as "T: {float, int32} = DT_FLOAT", "mode: {'up', 'down'}" or "sizes: list(int) >= 1 = [2]".
 * A default is in protobuf's text format. */
TF_CAPI_EXPORT void TF_OpDefinitionBuilderAddAttr(
    TF_OpDefinitionBuilder* builder, const char* spec);

/* Such as "x: float", "x: T", "xs: N * T" or "x: Ref(T)". */
TF_CAPI_EXPORT void TF_OpDefinitionBuilderAddInput(
    TF_OpDefinitionBuilder* builder, const char* spec);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderAddOutput(
    TF_OpDefinitionBuilder* builder, const char* spec);

/* The optimizer never merges or drops a stateful op. One that takes or gives a resource is one. */
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetIsStateful(
    TF_OpDefinitionBuilder* builder, bool is_stateful);

/* These are recorded in the OpDef, and have no other effect. */
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetIsCommutative(
    TF_OpDefinitionBuilder* builder, bool is_commutative);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetIsAggregate(
    TF_OpDefinitionBuilder* builder, bool is_aggregate);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetAllowsUninitializedInput(
    TF_OpDefinitionBuilder* builder, bool allows);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderDeprecated(
    TF_OpDefinitionBuilder* builder, int version, const char* explanation);

/* Without one, the outputs' shapes are unknown. It may be called many times, from any thread. */
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetShapeInferenceFunction(
    TF_OpDefinitionBuilder* builder, void (*infer)(TF_ShapeInferenceContext* ctx,
    TF_Status* status));

/* ---- Inside a shape function ---- */

/* The caller deletes each handle. The first and the last start as unknown. */
TF_CAPI_EXPORT TF_ShapeHandle* TF_NewShapeHandle(void);
TF_CAPI_EXPORT TF_ShapeHandle* TF_ShapeInferenceContextScalar(TF_ShapeInferenceContext* ctx);
TF_CAPI_EXPORT TF_ShapeHandle* TF_ShapeInferenceContextVectorFromSize(
    TF_ShapeInferenceContext* ctx, size_t size);
TF_CAPI_EXPORT TF_DimensionHandle* TF_NewDimensionHandle(void);
TF_CAPI_EXPORT void TF_DeleteShapeHandle(TF_ShapeHandle* handle);
TF_CAPI_EXPORT void TF_DeleteDimensionHandle(TF_DimensionHandle* handle);

TF_CAPI_EXPORT int64_t TF_ShapeInferenceContextNumInputs(TF_ShapeInferenceContext* ctx);
TF_CAPI_EXPORT void TF_ShapeInferenceContextGetInput(
    TF_ShapeInferenceContext* ctx, int i, TF_ShapeHandle* handle, TF_Status* status);
TF_CAPI_EXPORT void TF_ShapeInferenceContext_GetAttrType(
    TF_ShapeInferenceContext* ctx, const char* name, TF_DataType* value, TF_Status* status);
TF_CAPI_EXPORT void TF_ShapeInferenceContextSetOutput(
    TF_ShapeInferenceContext* ctx, int i, TF_ShapeHandle* handle, TF_Status* status);

/* Makes every output unknown. */
TF_CAPI_EXPORT void TF_ShapeInferenceContextSetUnknownShape(
    TF_ShapeInferenceContext* ctx, TF_Status* status);

/* An unknown rank or size is -1. */
TF_CAPI_EXPORT int64_t TF_ShapeInferenceContextRank(
    TF_ShapeInferenceContext* ctx, TF_ShapeHandle* handle);
TF_CAPI_EXPORT int TF_ShapeInferenceContextRankKnown(
    TF_ShapeInferenceContext* ctx, TF_ShapeHandle* handle);
TF_CAPI_EXPORT int64_t TF_DimensionHandleValue(TF_DimensionHandle* handle);
TF_CAPI_EXPORT int TF_DimensionHandleValueKnown(TF_DimensionHandle* handle);

/* These fail if the rank is known and is not as asked. */
TF_CAPI_EXPORT void TF_ShapeInferenceContextWithRank(
    TF_ShapeInferenceContext* ctx, TF_ShapeHandle* handle, int64_t rank, TF_ShapeHandle* result,
    TF_Status* status);
TF_CAPI_EXPORT void TF_ShapeInferenceContextWithRankAtLeast(
    TF_ShapeInferenceContext* ctx, TF_ShapeHandle* handle, int64_t rank, TF_ShapeHandle* result,
    TF_Status* status);
TF_CAPI_EXPORT void TF_ShapeInferenceContextWithRankAtMost(
    TF_ShapeInferenceContext* ctx, TF_ShapeHandle* handle, int64_t rank, TF_ShapeHandle* result,
    TF_Status* status);

/* A negative position counts from the end. `end` is not included. */
TF_CAPI_EXPORT void TF_ShapeInferenceContextDim(
    TF_ShapeInferenceContext* ctx, TF_ShapeHandle* handle, int64_t i, TF_DimensionHandle* result);
TF_CAPI_EXPORT void TF_ShapeInferenceContextSubshape(
    TF_ShapeInferenceContext* ctx, TF_ShapeHandle* handle, int64_t start, int64_t end,
    TF_ShapeHandle* result, TF_Status* status);

TF_CAPI_EXPORT void TF_ShapeInferenceContextConcatenateShapes(
    TF_ShapeInferenceContext* ctx, TF_ShapeHandle* first, TF_ShapeHandle* second,
    TF_ShapeHandle* result, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_OPS_H_ */
