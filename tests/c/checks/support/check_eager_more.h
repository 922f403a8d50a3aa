/* Helpers for the checks of eager execution's finer points. */
#ifndef CHECK_EAGER_MORE_H
#define CHECK_EAGER_MORE_H
#include "check_eager.h"
#include "tensorflow/c/eager/c_api_experimental.h"

static inline TFE_Context* context_with_two_cpus(void) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetConfig(options, "\x0a\x07\x0a\x03" "CPU\x10\x02", 9, s);
  return context_with(options);
}

static inline TFE_TensorHandle* call_on(TFE_Context* ctx, const char* device, const char* type, TFE_TensorHandle* a) {
  TFE_Op* op = eager_op(ctx, type, a, NULL);
  TFE_OpSetDevice(op, device, s);
  OK();
  return execute(op);
}

/* A float scalar. */
static inline TFE_TensorHandle* variable(TFE_Context* ctx, const char* device, const char* name, const char* initial) {
  TFE_Op* op = eager_op(ctx, "VarHandleOp", NULL, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(op, "shape", NULL, 0, s);
  TFE_OpSetAttrString(op, "shared_name", name, strlen(name));
  TFE_OpSetDevice(op, device, s);
  TFE_TensorHandle* v = execute(op);
  OK();
  call(ctx, "AssignVariableOp", v, handle(f32("", initial)));
  OK();
  return v;
}

static inline TFE_TensorHandle* read_variable(TFE_Context* ctx, const char* device, TFE_TensorHandle* v) {
  TFE_Op* op = eager_op(ctx, "ReadVariableOp", v, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetDevice(op, device, s);
  return execute(op);
}

/* Makes a function of a whole graph with one input and one output. */
static inline TF_Function* function_of(TF_Graph* g, const char* name, TF_Output input, TF_Output output) {
  TF_Function* f = TF_GraphToFunction(g, name, 0, -1, NULL, 1, &input, 1, &output, NULL, NULL, NULL, s);
  OK();
  return f;
}

/* Adds name(x) = type(x), on floats. */
static inline void add_unary_function(TFE_Context* ctx, const char* name, const char* type) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL);
  TFE_ContextAddFunction(ctx, function_of(g, name, x, op1(g, type, "y", x)), s);
  OK();
}

/* Adds name(x) = x < limit, on floats. */
static inline void add_less_function(TFE_Context* ctx, const char* name, const char* limit) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL);
  TF_Output less = op2(g, "Less", "y", x, constant(g, "limit", f32("", limit)));
  TFE_ContextAddFunction(ctx, function_of(g, name, x, less), s);
  OK();
}

static inline TFE_Op* while_op(TFE_Context* ctx, const char* cond, const char* body, TFE_TensorHandle* x) {
  TFE_Op* op = eager_op(ctx, "While", NULL, NULL);
  TFE_OpAddInputList(op, &x, 1, s);
  TFE_OpSetAttrFunctionName(op, "cond", cond, strlen(cond));
  TFE_OpSetAttrFunction(op, "body", TFE_NewOp(ctx, body, s));
  OK();
  return op;
}

static inline Field run_metadata(TFE_Context* ctx) {
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_ContextExportRunMetadata(ctx, buffer, s);
  OK();
  return bytes_of(buffer);
}

static inline int contains(Field bytes, const char* text) {
  for (size_t at = 0; at + strlen(text) <= bytes.size; at++)
    if (!memcmp(bytes.data + at, text, strlen(text))) return 1;
  return 0;
}
#endif
