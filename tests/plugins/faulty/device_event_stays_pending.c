// Finding: device/events: on HOSTSIM:0: get_event_status gives 2 after block_host_for_event
#include "device.h"

static SE_EventStatus pending(Dev d, SP_Event event) { return SE_EVENT_PENDING; }

static void spoil(SP_Platform* platform, SP_StreamExecutor* executor) {
  executor->get_event_status = pending;
}
