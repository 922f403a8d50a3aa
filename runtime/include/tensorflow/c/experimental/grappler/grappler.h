/* Graph optimizer plugins. A plugin defines TF_InitGraph, and TF_LoadPluggableDeviceLibrary loads
 * it. docs/optimizer.md says when it is called and what it must keep. */
#ifndef RUNNEL_TENSORFLOW_C_EXPERIMENTAL_GRAPPLER_GRAPPLER_H_
#define RUNNEL_TENSORFLOW_C_EXPERIMENTAL_GRAPPLER_GRAPPLER_H_

#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_status.h"

/* The version of this interface. */
#define GO_MAJOR 0
#define GO_MINOR 0
#define GO_PATCH 1

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Registration ----
 * The plugin sets each struct_size to the macro after the struct. Nothing past it is read. */

typedef enum TF_TriState { TF_TriState_Default = 0, TF_TriState_Off, TF_TriState_On } TF_TriState;

/* What the plugin wants of the built-in passes. A pass runs unless the session's config or some
 * plugin turns it off. Fields marked "ignored" are for passes that Runnel does not have. */
typedef struct TP_OptimizerConfigs {
  size_t struct_size;
  void* ext;
  TF_TriState disable_model_pruning;   /* On turns pruning off. */
  TF_TriState implementation_selector; /* Ignored. */
  TF_TriState function_optimization;
  TF_TriState common_subgraph_elimination;
  TF_TriState arithmetic_optimization;
  TF_TriState debug_stripper; /* Ignored. */
  TF_TriState constant_folding;
  TF_TriState shape_optimization;                   /* Ignored. */
  TF_TriState auto_mixed_precision;                 /* Ignored. */
  TF_TriState auto_mixed_precision_onednn_bfloat16; /* Ignored. */
  TF_TriState auto_mixed_precision_mkl;             /* Ignored. */
  TF_TriState pin_to_host_optimization;             /* Ignored. */
  TF_TriState layout_optimizer;                     /* Ignored. */
  TF_TriState remapping;
  TF_TriState loop_optimization;
  TF_TriState dependency_optimization;
  TF_TriState auto_parallel;       /* Ignored. */
  TF_TriState memory_optimization; /* Ignored. */
  TF_TriState scoped_allocator_optimization;
} TP_OptimizerConfigs;
#define TP_OPTIMIZER_CONFIGS_STRUCT_SIZE \
  TF_OFFSET_OF_END(TP_OptimizerConfigs, scoped_allocator_optimization)

/* Describes the graph of one call of optimize_func, and lasts as long as that call. */
typedef struct TF_GrapplerItem TF_GrapplerItem;

/* The three are called in this order for each graph, perhaps on several threads at once. */
typedef struct TP_Optimizer {
  size_t struct_size;
  void* ext;
  /* Optional. Makes the state that the other two are given. */
  void* (*create_func)(void);
  /* Reads a serialized GraphDef, and puts another in the empty buffer `optimized`, whose
   * data_deallocator is called when the library is done with it. */
  void (*optimize_func)(void* state, const TF_Buffer* graph, const TF_GrapplerItem* item,
                        TF_Buffer* optimized, TF_Status* status);
  /* Optional. */
  void (*destroy_func)(void* state);
} TP_Optimizer;
#define TP_OPTIMIZER_STRUCT_SIZE TF_OFFSET_OF_END(TP_Optimizer, destroy_func)

typedef struct TP_OptimizerRegistrationParams {
  size_t struct_size;
  void* ext;
  /* The library's GO_MAJOR, GO_MINOR and GO_PATCH. */
  int32_t major_version;
  int32_t minor_version;
  int32_t patch_version;
  /* Required. The optimizer sees graphs that have a node on this type of device, such as "CPU". */
  const char* device_type;
  /* The library's structs, for the plugin to fill. */
  TP_OptimizerConfigs* optimizer_configs;
  TP_Optimizer* optimizer;
} TP_OptimizerRegistrationParams;
#define TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE \
  TF_OFFSET_OF_END(TP_OptimizerRegistrationParams, optimizer)

/* The plugin defines this. */
TF_CAPI_EXPORT void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status* status);

/* ---- Names ----
 * Each ...Size function gives the number of names and their total length. Its partner copies the
 * first `num_values` of them into `storage`, without terminators, and points `values` at them. It
 * fails with TF_INVALID_ARGUMENT if they do not fit. */

/* The nodes that are fed, fetched or targets. They must keep their names and types. */
TF_CAPI_EXPORT void TF_GetNodesToPreserveListSize(const TF_GrapplerItem* item, int* num_values,
                                                  size_t* storage_size, TF_Status* status);
TF_CAPI_EXPORT void TF_GetNodesToPreserveList(const TF_GrapplerItem* item, char** values,
                                              size_t* lengths, int num_values, void* storage,
                                              size_t storage_size, TF_Status* status);

/* The fetched tensors, as "node:index", and then the targets. */
TF_CAPI_EXPORT void TF_GetFetchNodesListSize(const TF_GrapplerItem* item, int* num_values,
                                             size_t* storage_size, TF_Status* status);
TF_CAPI_EXPORT void TF_GetFetchNodesList(const TF_GrapplerItem* item, char** values,
                                         size_t* lengths, int num_values, void* storage,
                                         size_t storage_size, TF_Status* status);

/* ---- Types, shapes and values ---- */

typedef struct TF_GraphProperties TF_GraphProperties;

/* It knows no node until TF_InferStatically. */
TF_CAPI_EXPORT TF_GraphProperties* TF_NewGraphProperties(const TF_GrapplerItem* item);
TF_CAPI_EXPORT void TF_DeleteGraphProperties(TF_GraphProperties* properties);

/* Without assume_valid_feeds, the shapes of feeds are unknown. The last two flags ask for the
 * values of constant tensors. aggressive_shape_inference changes nothing. */
TF_CAPI_EXPORT void TF_InferStatically(TF_GraphProperties* properties, TF_Bool assume_valid_feeds,
                                       TF_Bool aggressive_shape_inference,
                                       TF_Bool include_input_tensor_values,
                                       TF_Bool include_output_tensor_values, TF_Status* status);

/* How many inputs or outputs the node called `name` has: 0 if there is no such node. */
TF_CAPI_EXPORT void TF_GetInputPropertiesListSize(TF_GraphProperties* properties, const char* name,
                                                  int* num_values, TF_Status* status);
TF_CAPI_EXPORT void TF_GetOutputPropertiesListSize(TF_GraphProperties* properties, const char* name,
                                                   int* num_values, TF_Status* status);

/* Puts a serialized OpInfo.TensorProperties in each of the caller's empty buffers. */
TF_CAPI_EXPORT void TF_GetInputPropertiesList(TF_GraphProperties* properties, const char* name,
                                              TF_Buffer** buffers, int num_values,
                                              TF_Status* status);
TF_CAPI_EXPORT void TF_GetOutputPropertiesList(TF_GraphProperties* properties, const char* name,
                                               TF_Buffer** buffers, int num_values,
                                               TF_Status* status);

/* ---- Ops and functions ---- */

typedef struct TF_FunctionLibraryDefinition TF_FunctionLibraryDefinition;

/* Reads the functions of a serialized GraphDef. Returns NULL on failure. */
TF_CAPI_EXPORT TF_FunctionLibraryDefinition* TF_NewFunctionLibraryDefinition(
    const TF_Buffer* graph_def, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteFunctionLibraryDefinition(TF_FunctionLibraryDefinition* library);

/* Puts the serialized OpDef of a function or an op in an empty buffer, or gives TF_NOT_FOUND. */
TF_CAPI_EXPORT void TF_LookUpOpDef(TF_FunctionLibraryDefinition* library, const char* name,
                                   TF_Buffer* op_def, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_EXPERIMENTAL_GRAPPLER_GRAPPLER_H_ */
