/* The entry point that gives a PJRT plugin its type of device. */
#ifndef RUNNEL_TENSORFLOW_CORE_COMMON_RUNTIME_NEXT_PLUGGABLE_DEVICE_C_PLUGIN_C_API_H_
#define RUNNEL_TENSORFLOW_CORE_COMMON_RUNTIME_NEXT_PLUGGABLE_DEVICE_C_PLUGIN_C_API_H_

#include <stdbool.h>

#include "tensorflow/c/c_api.h"
#include "xla/pjrt/c/pjrt_c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TFNPD_MAJOR 0
#define TFNPD_MINOR 0
#define TFNPD_PATCH 1

typedef struct TFNPD_Api {
  size_t struct_size;
  void* priv;
  void (*unused[18])(void); /* Events, allocators and copies, all of which PJRT provides. */
  /* Not called: the client lists its devices. */
  int32_t (*TFNPD_GetDeviceCount)(TF_Status* status);
  /* Optional. It may create a client. */
  void (*TFNPD_InitPluginInternalDeviceStates)(TF_Status* status);
} TFNPD_Api;
#define TFNPD_Api_STRUCT_SIZE TF_OFFSET_OF_END(TFNPD_Api, TFNPD_InitPluginInternalDeviceStates)

typedef struct TFNPD_PluginParams {
  size_t struct_size;
  void* ext;
  const char* device_type; /* Must match [A-Z][A-Z_]*. */
  const char* compilation_device_name;
  int32_t priority; /* The CPU has 0. A plugin that leaves it 0 gets 220. */
  bool is_pluggable_device;
  bool use_pjrt_on_demand_compile;
} TFNPD_PluginParams;
#define TFNPD_PLUGIN_PARAMS_STRUCT_SIZE TF_OFFSET_OF_END(TFNPD_PluginParams, is_pluggable_device)

/* The plugin defines this, and fills `params`. */
const TFNPD_Api* TFNPD_InitPlugin(TFNPD_PluginParams* params, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_CORE_COMMON_RUNTIME_NEXT_PLUGGABLE_DEVICE_C_PLUGIN_C_API_H_ */
