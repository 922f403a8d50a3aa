/* Devices in a plugin. It fills the SP_ structs, and the runtime the SE_ ones. Both set
 * struct_size, and nothing past it is read. See docs/devices.md. */
#ifndef RUNNEL_TENSORFLOW_C_EXPERIMENTAL_STREAM_EXECUTOR_STREAM_EXECUTOR_H_
#define RUNNEL_TENSORFLOW_C_EXPERIMENTAL_STREAM_EXECUTOR_STREAM_EXECUTOR_H_

#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define SE_MAJOR 0
#define SE_MINOR 0
#define SE_PATCH 1

typedef struct SP_Stream_st* SP_Stream;
typedef struct SP_Event_st* SP_Event;
typedef struct SP_Timer_st* SP_Timer;
typedef void (*SE_StatusCallbackFn)(void* argument, TF_Status* status);

typedef enum SE_EventStatus {
  SE_EVENT_UNKNOWN,
  SE_EVENT_ERROR,
  SE_EVENT_PENDING,
  SE_EVENT_COMPLETE
} SE_EventStatus;

typedef struct SP_StreamOptions {
  size_t struct_size;
  void* ext;
  TF_Bool has_priority;
  int priority;
} SP_StreamOptions;
#define SP_STREAM_OPTIONS_STRUCT_SIZE TF_OFFSET_OF_END(SP_StreamOptions, priority)

typedef struct SP_TimerFns {
  size_t struct_size;
  void* ext;
  uint64_t (*nanoseconds)(SP_Timer timer);
} SP_TimerFns;
#define SP_TIMER_FNS_STRUCT_SIZE TF_OFFSET_OF_END(SP_TimerFns, nanoseconds)

typedef struct SP_AllocatorStats {
  size_t struct_size;
  int64_t num_allocs;
  int64_t bytes_in_use;
  int64_t peak_bytes_in_use;
  int64_t largest_alloc_size;
  int8_t has_bytes_limit;
  int64_t bytes_limit;
  int64_t bytes_reserved;
  int64_t peak_bytes_reserved;
  int8_t has_bytes_reservable_limit;
  int64_t bytes_reservable_limit;
  int64_t largest_free_block_bytes;
} SP_AllocatorStats;
#define SP_ALLOCATORSTATS_STRUCT_SIZE TF_OFFSET_OF_END(SP_AllocatorStats, largest_free_block_bytes)

typedef struct SP_DeviceMemoryBase {
  size_t struct_size;
  void* ext;
  void* opaque; /* What TF_TensorData gives a kernel. NULL if the allocation failed. */
  uint64_t size;
  uint64_t payload; /* For the plugin's own use. */
} SP_DeviceMemoryBase;
#define SP_DEVICE_MEMORY_BASE_STRUCT_SIZE TF_OFFSET_OF_END(SP_DeviceMemoryBase, payload)

/* The three strings may be NULL. */
typedef struct SP_Device {
  size_t struct_size;
  void* ext;
  int32_t ordinal;
  void* device_handle;
  const char* hardware_name;
  const char* device_vendor;
  const char* pci_bus_id;
} SP_Device;
#define SP_DEVICE_STRUCT_SIZE TF_OFFSET_OF_END(SP_Device, pci_bus_id)

typedef struct SE_CreateDeviceParams {
  size_t struct_size;
  void* ext;
  int32_t ordinal;
  SP_Device* device;
} SE_CreateDeviceParams;
#define SE_CREATE_DEVICE_PARAMS_STRUCT_SIZE TF_OFFSET_OF_END(SE_CreateDeviceParams, device)

/* All are optional. */
typedef struct SP_DeviceFns {
  size_t struct_size;
  void* ext;
  int32_t (*get_numa_node)(const SP_Device* device);
  int64_t (*get_memory_bandwidth)(const SP_Device* device);
  double (*get_gflops)(const SP_Device* device);
} SP_DeviceFns;
#define SP_DEVICE_FNS_STRUCT_SIZE TF_OFFSET_OF_END(SP_DeviceFns, get_gflops)

typedef struct SE_CreateDeviceFnsParams {
  size_t struct_size;
  void* ext;
  SP_DeviceFns* device_fns;
} SE_CreateDeviceFnsParams;
#define SE_CREATE_DEVICE_FNS_PARAMS_STRUCT_SIZE \
  TF_OFFSET_OF_END(SE_CreateDeviceFnsParams, device_fns)

/* Each function is required unless it says otherwise. */
typedef struct SP_StreamExecutor {
  size_t struct_size;
  void* ext;

  void (*allocate)(
      const SP_Device* device, uint64_t size, int64_t memory_space, SP_DeviceMemoryBase* memory);
  void (*deallocate)(const SP_Device* device, SP_DeviceMemoryBase* memory);
  void* (*host_memory_allocate)(const SP_Device* device, uint64_t size);
  void (*host_memory_deallocate)(const SP_Device* device, void* memory);
  /* Needed only if the platform supports unified memory. */
  void* (*unified_memory_allocate)(const SP_Device* device, uint64_t size);
  void (*unified_memory_deallocate)(const SP_Device* device, void* memory);
  /* These return false if they do not know. */
  TF_Bool (*get_allocator_stats)(const SP_Device* device, SP_AllocatorStats* stats);
  TF_Bool (*device_memory_usage)(const SP_Device* device, int64_t* unused, int64_t* total);

  void (*create_stream)(const SP_Device* device, SP_Stream* stream, TF_Status* status);
  void (*destroy_stream)(const SP_Device* device, SP_Stream stream);
  void (*create_stream_dependency)(
      const SP_Device* device, SP_Stream dependent, SP_Stream other, TF_Status* status);
  void (*get_stream_status)(const SP_Device* device, SP_Stream stream, TF_Status* status);

  void (*create_event)(const SP_Device* device, SP_Event* event, TF_Status* status);
  void (*destroy_event)(const SP_Device* device, SP_Event event);
  SE_EventStatus (*get_event_status)(const SP_Device* device, SP_Event event);
  void (*record_event)(
      const SP_Device* device, SP_Stream stream, SP_Event event, TF_Status* status);
  void (*wait_for_event)(
      const SP_Device* device, SP_Stream stream, SP_Event event, TF_Status* status);

  /* Optional. */
  void (*create_timer)(const SP_Device* device, SP_Timer* timer, TF_Status* status);
  void (*destroy_timer)(const SP_Device* device, SP_Timer timer);
  void (*start_timer)(const SP_Device* device, SP_Stream stream, SP_Timer timer, TF_Status* status);
  void (*stop_timer)(const SP_Device* device, SP_Stream stream, SP_Timer timer, TF_Status* status);

  /* Copies from device to host, host to device and, optionally, device to device: queued, and then
   * at once. */
  void (*memcpy_dtoh)(
      const SP_Device* device, SP_Stream stream, void* target, const SP_DeviceMemoryBase* source,
      uint64_t size, TF_Status* status);
  void (*memcpy_htod)(
      const SP_Device* device, SP_Stream stream, SP_DeviceMemoryBase* target, const void* source,
      uint64_t size, TF_Status* status);
  void (*memcpy_dtod)(
      const SP_Device* device, SP_Stream stream, SP_DeviceMemoryBase* target,
      const SP_DeviceMemoryBase* source, uint64_t size, TF_Status* status);
  void (*sync_memcpy_dtoh)(
      const SP_Device* device, void* target, const SP_DeviceMemoryBase* source, uint64_t size,
      TF_Status* status);
  void (*sync_memcpy_htod)(
      const SP_Device* device, SP_DeviceMemoryBase* target, const void* source, uint64_t size,
      TF_Status* status);
  void (*sync_memcpy_dtod)(
      const SP_Device* device, SP_DeviceMemoryBase* target, const SP_DeviceMemoryBase* source,
      uint64_t size, TF_Status* status);

  void (*block_host_for_event)(const SP_Device* device, SP_Event event, TF_Status* status);
  /* Optional: without it, the runtime records an event and waits for that. */
  void (*block_host_until_done)(const SP_Device* device, SP_Stream stream, TF_Status* status);
  void (*synchronize_all_activity)(const SP_Device* device, TF_Status* status);

  void (*mem_zero)(
      const SP_Device* device, SP_Stream stream, SP_DeviceMemoryBase* memory, uint64_t size,
      TF_Status* status);
  void (*memset)(
      const SP_Device* device, SP_Stream stream, SP_DeviceMemoryBase* memory, uint8_t pattern,
      uint64_t size, TF_Status* status);
  void (*memset32)(
      const SP_Device* device, SP_Stream stream, SP_DeviceMemoryBase* memory, uint32_t pattern,
      uint64_t size, TF_Status* status);
  TF_Bool (*host_callback)(
      const SP_Device* device, SP_Stream stream, SE_StatusCallbackFn callback, void* argument);

  /* Optional. */
  void (*create_stream_with_options)(
      const SP_Device* device, const SP_StreamOptions* options, SP_Stream* stream,
      TF_Status* status);
} SP_StreamExecutor;
#define SP_STREAMEXECUTOR_STRUCT_SIZE \
  TF_OFFSET_OF_END(SP_StreamExecutor, create_stream_with_options)

typedef struct SE_CreateStreamExecutorParams {
  size_t struct_size;
  void* ext;
  SP_StreamExecutor* stream_executor;
} SE_CreateStreamExecutorParams;
#define SE_CREATE_STREAM_EXECUTOR_PARAMS_STRUCT_SIZE \
  TF_OFFSET_OF_END(SE_CreateStreamExecutorParams, stream_executor)

/* Both names must match [A-Z][A-Z_]*. */
typedef struct SP_Platform {
  size_t struct_size;
  void* ext;
  const char* name;
  const char* type; /* As in /device:TYPE:0. */
  TF_Bool supports_unified_memory;
  TF_Bool use_bfc_allocator; /* The runtime keeps freed memory for later runs. */
  TF_Bool force_memory_growth;
} SP_Platform;
#define SP_PLATFORM_STRUCT_SIZE TF_OFFSET_OF_END(SP_Platform, force_memory_growth)

/* All but the last two are required. What they create lasts as long as the process. */
typedef struct SP_PlatformFns {
  size_t struct_size;
  void* ext;
  void (*get_device_count)(const SP_Platform* platform, int* count, TF_Status* status);
  void (*create_device)(
      const SP_Platform* platform, SE_CreateDeviceParams* params, TF_Status* status);
  void (*destroy_device)(const SP_Platform* platform, SP_Device* device);
  void (*create_device_fns)(
      const SP_Platform* platform, SE_CreateDeviceFnsParams* params, TF_Status* status);
  void (*destroy_device_fns)(const SP_Platform* platform, SP_DeviceFns* device_fns);
  void (*create_stream_executor)(
      const SP_Platform* platform, SE_CreateStreamExecutorParams* params, TF_Status* status);
  void (*destroy_stream_executor)(const SP_Platform* platform, SP_StreamExecutor* stream_executor);
  void (*create_timer_fns)(const SP_Platform* platform, SP_TimerFns* timer_fns, TF_Status* status);
  void (*destroy_timer_fns)(const SP_Platform* platform, SP_TimerFns* timer_fns);
} SP_PlatformFns;
#define SP_PLATFORM_FNS_STRUCT_SIZE TF_OFFSET_OF_END(SP_PlatformFns, destroy_timer_fns)

typedef struct SE_PlatformRegistrationParams {
  size_t struct_size;
  void* ext;
  int32_t major_version;
  int32_t minor_version;
  int32_t patch_version;
  /* The plugin fills these two structs, and sets the two functions. */
  SP_Platform* platform;
  SP_PlatformFns* platform_fns;
  void (*destroy_platform)(SP_Platform* platform);
  void (*destroy_platform_fns)(SP_PlatformFns* platform_fns);
} SE_PlatformRegistrationParams;
#define SE_PLATFORM_REGISTRATION_PARAMS_STRUCT_SIZE \
  TF_OFFSET_OF_END(SE_PlatformRegistrationParams, destroy_platform_fns)

/* The plugin defines this. */
void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_EXPERIMENTAL_STREAM_EXECUTOR_STREAM_EXECUTOR_H_ */
