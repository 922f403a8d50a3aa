/* Writes small GraphDefs, and runs them on scalars. */
#ifndef GRAPH_DEF_H_
#define GRAPH_DEF_H_

#include "check.h"

/* `type` goes in the attribute "dtype" of a Placeholder, and "T" of any other op; 0 is none. */
typedef struct {
  const char* name;
  const char* op;
  TF_DataType type;
  const char* inputs[4];
} Node;

typedef struct {
  unsigned char bytes[1024];
  size_t size;
} Message;

/* Fields are kept short enough for their length to take one byte. */
static inline void put_field(Message* message, int number, const void* bytes, size_t size) {
  EXPECT(size < 128 && message->size + size + 2 <= sizeof message->bytes);
  message->bytes[message->size++] = (unsigned char)(number << 3 | 2);
  message->bytes[message->size++] = (unsigned char)size;
  memcpy(message->bytes + message->size, bytes, size);
  message->size += size;
}

static inline void put_text(Message* message, int number, const char* text) {
  put_field(message, number, text, strlen(text));
}

static inline TF_Buffer* encode(const Node* nodes, size_t count) {
  Message graph = {{0}, 0};
  for (const Node* node = nodes; node < nodes + count; node++) {
    Message def = {{0}, 0}, attribute = {{0}, 0};
    put_text(&def, 1, node->name);
    put_text(&def, 2, node->op);
    for (const char* const* input = node->inputs; *input; input++) put_text(&def, 3, *input);
    if (node->type) {
      const unsigned char value[] = {6 << 3, (unsigned char)node->type};
      put_text(&attribute, 1, strcmp(node->op, "Placeholder") ? "T" : "dtype");
      put_field(&attribute, 2, value, sizeof value);
      put_field(&def, 5, attribute.bytes, attribute.size);
    }
    put_field(&graph, 1, def.bytes, def.size);
  }
  return TF_NewBufferFromString(graph.bytes, graph.size);
}

/* y = x * x - x, once `gate` has run. */
static inline TF_Buffer* polynomial(void) {
  const Node nodes[] = {
      {"x", "Placeholder", TF_FLOAT, {NULL}},
      {"gate", "NoOp", 0, {NULL}},
      {"square", "Mul", TF_FLOAT, {"x", "x"}},
      {"y", "Sub", TF_FLOAT, {"square", "x", "^gate"}},
  };
  return encode(nodes, COUNT(nodes));
}

/* Deletes `graph_def`. */
static inline TF_Graph* graph_of(TF_Buffer* graph_def) {
  TF_Graph* graph = TF_NewGraph();
  import_into(graph, graph_def);
  EXPECT_OK();
  return graph;
}

static inline TF_Tensor* scalar(float value) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof value);
  memcpy(TF_TensorData(tensor), &value, sizeof value);
  return tensor;
}

/* Deletes `tensor`. */
static inline float take_scalar(TF_Tensor* tensor) {
  EXPECT(tensor && TF_TensorType(tensor) == TF_FLOAT && TF_NumDims(tensor) == 0);
  float value = *(float*)TF_TensorData(tensor);
  TF_DeleteTensor(tensor);
  return value;
}

/* Deletes `value`. */
static inline TF_Tensor* run(TF_Session* session, TF_Output feed, TF_Tensor* value,
                             TF_Output fetch) {
  TF_Tensor* result = value; /* A run that fails must overwrite this with NULL. */
  TF_SessionRun(session, NULL, &feed, &value, 1, &fetch, &result, 1, NULL, 0, NULL, status);
  TF_DeleteTensor(value);
  return result;
}

#endif /* GRAPH_DEF_H_ */
