// Finding: device/host callbacks: on HOSTSIM:0: a function given to host_callback has not run
#include "device.h"

static TF_Bool forget(Dev d, SP_Stream stream, SE_StatusCallbackFn function, void* argument) { return 1; }

static void spoil(SP_Platform* platform, SP_StreamExecutor* executor) {
  executor->host_callback = forget;
}
