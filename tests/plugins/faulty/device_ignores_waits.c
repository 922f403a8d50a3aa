// Finding: device/dependencies between streams: on HOSTSIM:0: after wait_for_event, a stream does not see
#include "device.h"

/* An upload waits until the host asks for it, and no other stream waits with it. */
static struct {
  Mem* to;
  const void* from;
  uint64_t size;
} pending;

static void postpone(Dev d, SP_Stream stream, Mem* to, const void* from, uint64_t n, TF_Status* status) {
  pending.to = to, pending.from = from, pending.size = n;
}

static void catch_up(Dev d, SP_Stream stream, TF_Status* status) {
  if (pending.to) to_device(d, pending.to, pending.from, pending.size, status);
  pending.to = NULL;
}

static void spoil(SP_Platform* platform, SP_StreamExecutor* executor) {
  executor->memcpy_htod = postpone;
  executor->block_host_until_done = catch_up;
}
