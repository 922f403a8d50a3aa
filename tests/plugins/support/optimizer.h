/* An optimizer that changes nothing, for a plugin to spoil(). */
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/experimental/grappler/grappler.h"

static void spoil(TP_OptimizerRegistrationParams* params, TF_Status* status);

static void release(void* data, size_t size) { free(data); }

static void copy(void* state, const TF_Buffer* in, const TF_GrapplerItem* item, TF_Buffer* out,
                 TF_Status* status) {
  out->data = memcpy(malloc(in->length), in->data, in->length);
  out->length = in->length;
  out->data_deallocator = release;
}

/* Defines an optimize_func that swaps one string of bytes for another of the same length. */
#define REPLACER(name, from, to)                                                                \
  static void name(void* state, const TF_Buffer* in, const TF_GrapplerItem* item, TF_Buffer* out, \
                   TF_Status* status) {                                                         \
    copy(state, in, item, out, status);                                                         \
    for (char* at = (char*)out->data; at + sizeof from - 1 <= (char*)out->data + out->length; at++) \
      if (!memcmp(at, from, sizeof from - 1)) memcpy(at, to, sizeof from - 1);                  \
  }

void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->device_type = "CPU";
  params->optimizer->optimize_func = copy;
  spoil(params, status);
}
