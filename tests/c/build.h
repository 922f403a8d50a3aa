/* Builds graphs op by op, and looks into what they export. */
#ifndef BUILD_H_
#define BUILD_H_

#include "graph_def.h"

/* Every check starts with an empty graph and an empty buffer. */
static TF_Graph* graph;
static TF_Buffer* buffer;

static inline TF_Output add(TF_OperationDescription* desc) {
  TF_Output output = {TF_FinishOperation(desc, status), 0};
  EXPECT_OK();
  return output;
}

static inline TF_Output input(TF_Graph* in, const char* name, TF_DataType type) {
  TF_OperationDescription* desc = TF_NewOperation(in, "Placeholder", name);
  TF_SetAttrType(desc, "dtype", type);
  return add(desc);
}

static inline TF_Output number(TF_Graph* in, const char* name, float value) {
  TF_OperationDescription* desc = TF_NewOperation(in, "Const", name);
  TF_Tensor* tensor = scalar(value);
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_SetAttrTensor(desc, "value", tensor, status);
  *(float*)TF_TensorData(tensor) = -99; /* The attribute must be a copy. */
  TF_DeleteTensor(tensor);
  return add(desc);
}

static inline TF_OperationDescription* reading(TF_Graph* in, const char* op, const char* name,
                                               TF_Output a) {
  TF_OperationDescription* desc = TF_NewOperation(in, op, name);
  TF_AddInput(desc, a);
  return desc;
}

static inline TF_Output unary(TF_Graph* in, const char* op, const char* name, TF_Output a) {
  return add(reading(in, op, name, a));
}

static inline TF_Output binary(TF_Graph* in, const char* op, const char* name, TF_Output a,
                               TF_Output b) {
  TF_OperationDescription* desc = reading(in, op, name, a);
  TF_AddInput(desc, b);
  return add(desc);
}

/* In a new session. */
static inline float evaluate(TF_Output fetch, TF_Output feed, float value) {
  TF_Session* session = new_session(graph);
  TF_Tensor* result = run(session, feed, scalar(value), fetch);
  EXPECT_OK();
  TF_DeleteSession(session, status);
  return take_scalar(result);
}

static inline TF_Buffer* emptied_buffer(void) {
  TF_DeleteBuffer(buffer);
  return buffer = TF_NewBuffer();
}

static inline int buffer_has(const char* bytes, size_t size) {
  for (size_t at = 0; at + size <= buffer->length; at++) {
    if (!memcmp((const char*)buffer->data + at, bytes, size)) return 1;
  }
  return 0;
}

/* Each takes a string literal, which may hold NULs. */
#define BYTES(literal) literal, sizeof literal - 1
#define HAS(literal) buffer_has(BYTES(literal))
#define IS(literal) (buffer->length == sizeof literal - 1 && HAS(literal))

static inline int run_on_new_graphs(int argc, char** argv, const Check* checks, size_t count) {
  graph = TF_NewGraph();
  buffer = TF_NewBuffer();
  int exit_status = run_checks(argc, argv, checks, count);
  TF_DeleteBuffer(buffer);
  TF_DeleteGraph(graph);
  return exit_status;
}

#endif /* BUILD_H_ */
