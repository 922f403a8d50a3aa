// Finding: device/registration: SP_StreamExecutor lacks record_event
#include "device.h"

static void spoil(SP_Platform* platform, SP_StreamExecutor* executor) {
  executor->record_event = NULL;
}
