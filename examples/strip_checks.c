/* A graph optimizer that takes the debugging checks out of a model that is known to be good.
 * Assert becomes NoOp and CheckNumerics becomes Identity, so nothing computes their conditions.
 *
 *   cc -shared -fPIC -Iruntime/include examples/strip_checks.c -o strip_checks.so
 *
 * It edits the protobuf encoding directly, and copies each field that it does not know. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/experimental/grappler/grappler.h"

enum { GRAPH_NODE = 1, NODE_OP = 2, NODE_INPUT = 3, NODE_ATTR = 5, ATTR_NAME = 1 };
enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

typedef struct {
  const char* at;
  size_t size;
} Bytes;

typedef struct {
  uint64_t number;
  Bytes whole, payload;
} Field;

typedef struct {
  char* at;
  size_t size, room;
  bool is_out_of_memory;
} Output;

static Bytes text(const char* string) { return (Bytes){string, strlen(string)}; }

static bool is(Bytes bytes, const char* string) {
  return bytes.size == strlen(string) && memcmp(bytes.at, string, bytes.size) == 0;
}

static Bytes take(Bytes* from, uint64_t size) {
  Bytes taken = {from->at, size < from->size ? size : from->size};
  *from = (Bytes){from->at + taken.size, from->size - taken.size};
  return taken;
}

static uint64_t take_varint(Bytes* from) {
  uint64_t value = 0;
  for (int shift = 0; from->size > 0 && shift < 64; shift += 7) {
    unsigned char byte = (unsigned char)*take(from, 1).at;
    value |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) break;
  }
  return value;
}

static bool next_field(Bytes* message, Field* field) {
  if (message->size == 0) return false;
  const char* start = message->at;
  uint64_t key = take_varint(message), kind = key & 7;
  uint64_t size = kind == FIXED64 ? 8 : kind == FIXED32 ? 4 : take_varint(message);
  field->number = key >> 3;
  field->payload = take(message, kind == VARINT ? 0 : size);
  field->whole = (Bytes){start, (size_t)(message->at - start)};
  return true;
}

static Bytes find(Bytes message, uint64_t number) {
  for (Field field; next_field(&message, &field);)
    if (field.number == number) return field.payload;
  return text("");
}

static void put(Output* out, Bytes bytes) {
  if (out->size + bytes.size > out->room) {
    size_t room = 2 * (out->size + bytes.size);
    char* grown = realloc(out->at, room);
    if (!grown) {
      out->is_out_of_memory = true;
      return;
    }
    out->at = grown;
    out->room = room;
  }
  if (bytes.size > 0) memcpy(out->at + out->size, bytes.at, bytes.size);
  out->size += bytes.size;
}

static void put_varint(Output* out, uint64_t value) {
  do {
    unsigned char byte = (unsigned char)((value & 127) | (value > 127 ? 128 : 0));
    put(out, (Bytes){(const char*)&byte, 1});
  } while (value >>= 7);
}

static void put_field(Output* out, uint64_t number, const char* prefix, Bytes payload) {
  put_varint(out, number << 3 | DELIMITED);
  put_varint(out, strlen(prefix) + payload.size);
  put(out, text(prefix));
  put(out, payload);
}

/* The node in "node", "node:1" or "^node". */
static Bytes node_of(Bytes input) {
  if (input.size > 0 && input.at[0] == '^') take(&input, 1);
  const char* colon = memchr(input.at, ':', input.size);
  return colon ? take(&input, (uint64_t)(colon - input.at)) : input;
}

/* An Assert's inputs become control inputs, so that effects behind them keep their order. */
static void put_stripped(Output* graph, Bytes node, bool is_assert) {
  Output out = {0};
  for (Field field; next_field(&node, &field);) {
    if (field.number == NODE_OP) {
      put_field(&out, NODE_OP, "", text(is_assert ? "NoOp" : "Identity"));
    } else if (field.number == NODE_INPUT && is_assert) {
      put_field(&out, NODE_INPUT, "^", node_of(field.payload));
    } else if (field.number != NODE_ATTR || (!is_assert && is(find(field.payload, ATTR_NAME), "T"))) {
      put(&out, field.whole);
    }
  }
  put_field(graph, GRAPH_NODE, "", (Bytes){out.at, out.size});
  graph->is_out_of_memory |= out.is_out_of_memory;
  free(out.at);
}

static void release(void* data, size_t size) {
  (void)size;
  free(data);
}

/* Every node keeps its name and its outputs, so there is no need to ask which must be preserved. */
static void optimize(void* state, const TF_Buffer* graph, const TF_GrapplerItem* item,
                     TF_Buffer* optimized, TF_Status* status) {
  (void)state, (void)item;
  Bytes rest = {graph->data, graph->length};
  Output out = {0};
  for (Field field; next_field(&rest, &field);) {
    Bytes op = field.number == GRAPH_NODE ? find(field.payload, NODE_OP) : text("");
    if (is(op, "Assert") || is(op, "CheckNumerics")) {
      put_stripped(&out, field.payload, is(op, "Assert"));
    } else {
      put(&out, field.whole);
    }
  }
  *optimized = (TF_Buffer){out.at, out.size, release};
  if (out.is_out_of_memory) TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "out of memory");
}

void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  (void)status;
  params->struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->device_type = "CPU";
  params->optimizer_configs->struct_size = TP_OPTIMIZER_CONFIGS_STRUCT_SIZE;
  params->optimizer->struct_size = TP_OPTIMIZER_STRUCT_SIZE;
  params->optimizer->optimize_func = optimize;
}
