/* host_device.c, for a plugin to spoil(). */
#define SE_InitPlugin init_well
#include "host_device.c"
#undef SE_InitPlugin

static void spoil(SP_Platform* platform, SP_StreamExecutor* executor);

static SP_StreamExecutor spoiled;

static void new_spoiled_executor(const SP_Platform* platform, SE_CreateStreamExecutorParams* params,
                                 TF_Status* status) {
  *params->stream_executor = spoiled;
}

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status) {
  init_well(params, status);
  new_executor(params->platform, &(SE_CreateStreamExecutorParams){.stream_executor = &spoiled}, status);
  spoil(params->platform, &spoiled);
  params->platform_fns->create_stream_executor = new_spoiled_executor;
}
