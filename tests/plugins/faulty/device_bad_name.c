// Finding: device/registration: SP_Platform.name is 'Host 1'
#include "device.h"

static void spoil(SP_Platform* platform, SP_StreamExecutor* executor) {
  platform->name = "Host 1";
}
