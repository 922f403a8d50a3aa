/* Trains a small convolutional network to tell which way a bar lies, and prints each step's loss.
 *
 *   train_classifier
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runnel/tape.h"

enum { BATCH = 24, SIDE = 8, FILTERS = 4, FEATURES = SIDE * SIDE / 4 * FILTERS, CLASSES = 3 };
enum { STEPS = 40 };
enum { FILTER, FILTER_BIAS, WEIGHTS, BIAS, VARIABLES };

typedef TFE_TensorHandle* Handle;

static TFE_Context* context;
static TF_Status* status;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "error: %s\n", TF_Message(status));
  exit(1);
}

/* The handles that a step makes are deleted together at its end. */
static Handle temporaries[64];
static int temporary_count;

static Handle temporary(Handle handle) { return temporaries[temporary_count++] = handle; }

static void delete_temporaries(void) {
  while (temporary_count > 0) TFE_DeleteTensorHandle(temporaries[--temporary_count]);
}

/* In [0, 1), and the same on every machine. */
static float random_number(void) {
  static uint32_t state = 1;
  state = state * 1664525u + 1013904223u;
  return (float)(state >> 8) / (1 << 24);
}

/* For float and int32, whose elements both take four bytes. */
static Handle tensor(TF_DataType dtype, int rank, const int64_t* dims, const void* elements) {
  size_t size = 4;
  for (int axis = 0; axis < rank; axis++) size *= (size_t)dims[axis];
  TF_Tensor* values = TF_AllocateTensor(dtype, dims, rank, size);
  memcpy(TF_TensorData(values), elements, size);
  Handle handle = TFE_NewTensorHandle(values, status);
  check();
  TF_DeleteTensor(values);
  return temporary(handle);
}

/* An op with the inputs that come before the first NULL. */
static TFE_Op* op(const char* name, Handle a, Handle b, Handle c) {
  TFE_Op* made = TFE_NewOp(context, name, status);
  check();
  Handle inputs[] = {a, b, c, NULL};
  for (Handle* input = inputs; *input; input++) {
    TFE_OpAddInput(made, *input, status);
    check();
  }
  return made;
}

/* Executes and deletes an op, and returns its first output, if it has any. */
static Handle run(TFE_Op* made) {
  Handle outputs[2] = {NULL};
  int count = 2;
  TFE_Execute(made, outputs, &count, status);
  check();
  TFE_DeleteOp(made);
  for (int index = 0; index < count; index++) temporary(outputs[index]);
  return outputs[0];
}

static Handle new_variable(const char* name, int rank, const int64_t* dims) {
  float values[FEATURES * CLASSES];
  int64_t count = 1;
  for (int axis = 0; axis < rank; axis++) count *= dims[axis];
  for (int64_t index = 0; index < count; index++) values[index] = (random_number() - 0.5f) / 2;

  TFE_Op* create = op("VarHandleOp", NULL, NULL, NULL);
  TFE_OpSetAttrType(create, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(create, "shape", dims, rank, status);
  TFE_OpSetAttrString(create, "shared_name", name, strlen(name));
  Handle variable = TFE_TensorHandleCopySharingTensor(run(create), status);
  run(op("AssignVariableOp", variable, tensor(TF_FLOAT, rank, dims, values), NULL));
  return variable;
}

static Handle value_of(Handle variable) {
  TFE_Op* read = op("ReadVariableOp", variable, NULL, NULL);
  TFE_OpSetAttrType(read, "dtype", TF_FLOAT);
  return run(read);
}

/* Noise, with a bar that lies across, down or along a diagonal. */
static void new_batch(Handle* images, Handle* labels) {
  float pixels[BATCH][SIDE][SIDE];
  int32_t classes[BATCH];
  for (int image = 0; image < BATCH; image++) {
    int kind = classes[image] = image % CLASSES, place = (int)(random_number() * SIDE);
    for (int y = 0; y < SIDE; y++) {
      for (int x = 0; x < SIDE; x++) {
        int line = kind == 0 ? y : kind == 1 ? x : (x + y) % SIDE;
        pixels[image][y][x] = random_number() / 4 + (line == place);
      }
    }
  }
  *images = tensor(TF_FLOAT, 4, (int64_t[]){BATCH, SIDE, SIDE, 1}, pixels);
  *labels = tensor(TF_INT32, 1, (int64_t[]){BATCH}, classes);
}

static Handle logits_of(const Handle* variables, Handle images) {
  TFE_Op* convolve = op("Conv2D", images, value_of(variables[FILTER]), NULL);
  TFE_OpSetAttrIntList(convolve, "strides", (int64_t[]){1, 1, 1, 1}, 4);
  TFE_OpSetAttrString(convolve, "padding", "SAME", 4);
  Handle x = run(op("BiasAdd", run(convolve), value_of(variables[FILTER_BIAS]), NULL));

  TFE_Op* pool = op("MaxPool", run(op("Relu", x, NULL, NULL)), NULL, NULL);
  TFE_OpSetAttrIntList(pool, "ksize", (int64_t[]){1, 2, 2, 1}, 4);
  TFE_OpSetAttrIntList(pool, "strides", (int64_t[]){1, 2, 2, 1}, 4);
  TFE_OpSetAttrString(pool, "padding", "VALID", 5);
  Handle flat = tensor(TF_INT32, 1, (int64_t[]){2}, (int32_t[]){BATCH, FEATURES});
  x = run(op("Reshape", run(pool), flat, NULL));

  x = run(op("MatMul", x, value_of(variables[WEIGHTS]), NULL));
  return run(op("BiasAdd", x, value_of(variables[BIAS]), NULL));
}

/* Takes one step of gradient descent, and returns the loss before it. */
static float train(const Handle* variables) {
  Handle images, labels, gradients[VARIABLES];
  new_batch(&images, &labels);

  RNL_Tape* tape = RNL_NewTape(context, 0, status);
  for (int index = 0; index < VARIABLES; index++) RNL_TapeWatch(tape, variables[index], status);
  check();
  Handle logits = logits_of(variables, images);
  Handle losses = run(op("SparseSoftmaxCrossEntropyWithLogits", logits, labels, NULL));
  Handle loss = run(op("Mean", losses, tensor(TF_INT32, 0, NULL, &(int32_t){0}), NULL));
  RNL_TapeGradient(tape, &loss, NULL, 1, variables, VARIABLES, gradients, NULL, status);
  check();
  RNL_DeleteTape(tape);

  Handle rate = tensor(TF_FLOAT, 0, NULL, &(float){0.25f});
  for (int index = 0; index < VARIABLES; index++) {
    run(op("ResourceApplyGradientDescent", variables[index], rate, temporary(gradients[index])));
  }

  TF_Tensor* resolved = TFE_TensorHandleResolve(loss, status);
  check();
  float value = *(float*)TF_TensorData(resolved);
  TF_DeleteTensor(resolved);
  delete_temporaries();
  return value;
}

int main(void) {
  status = TF_NewStatus();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  context = TFE_NewContext(options, status);
  check();
  TFE_DeleteContextOptions(options);

  Handle variables[VARIABLES];
  variables[FILTER] = new_variable("filter", 4, (int64_t[]){3, 3, 1, FILTERS});
  variables[FILTER_BIAS] = new_variable("filter_bias", 1, (int64_t[]){FILTERS});
  variables[WEIGHTS] = new_variable("weights", 2, (int64_t[]){FEATURES, CLASSES});
  variables[BIAS] = new_variable("bias", 1, (int64_t[]){CLASSES});

  for (int step = 1; step <= STEPS; step++) printf("step %d: loss %.6f\n", step, train(variables));

  for (int index = 0; index < VARIABLES; index++) TFE_DeleteTensorHandle(variables[index]);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  return 0;
}
