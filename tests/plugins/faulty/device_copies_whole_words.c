// Finding: device/copies on a stream: on HOSTSIM:0: after memcpy_htod, byte 0 of 1
#include "device.h"

static void copy_words(Dev d, SP_Stream stream, Mem* to, const void* from, uint64_t n, TF_Status* status) {
  to_device(d, to, from, n / 4 * 4, status);
}

static void spoil(SP_Platform* platform, SP_StreamExecutor* executor) {
  executor->memcpy_htod = copy_words;
}
