/* Loads a SavedModel, feeds it one row of floats, and prints its prediction.
 *
 *   predict MODEL_FOLDER INPUT_OPERATION OUTPUT_OPERATION VALUE...
 */
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"

static void fail(const char* message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static void check(const TF_Status* status) {
  if (TF_GetCode(status) != TF_OK) fail(TF_Message(status));
}

int main(int argc, char** argv) {
  if (argc < 5) fail("usage: predict MODEL_FOLDER INPUT_OPERATION OUTPUT_OPERATION VALUE...");

  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tags[] = {"serve"};
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, argv[1], tags, 1, graph, NULL, status);
  check(status);

  TF_Output input = {TF_GraphOperationByName(graph, argv[2]), 0};
  TF_Output output = {TF_GraphOperationByName(graph, argv[3]), 0};
  if (!input.oper || !output.oper) fail("the model has no operation of that name");

  int count = argc - 4;
  int64_t shape[] = {1, count};
  TF_Tensor* row = TF_AllocateTensor(TF_FLOAT, shape, 2, count * sizeof(float));
  float* values = TF_TensorData(row);
  for (int i = 0; i < count; i++) {
    char* end;
    values[i] = strtof(argv[4 + i], &end);
    if (end == argv[4 + i] || *end) fail("each VALUE must be a number");
  }

  TF_Tensor* prediction;
  TF_SessionRun(session, NULL, &input, &row, 1, &output, &prediction, 1, NULL, 0, NULL, status);
  check(status);
  if (TF_TensorType(prediction) != TF_FLOAT) fail("the output is not a float tensor");

  const float* scores = TF_TensorData(prediction);
  printf("prediction:");
  for (int64_t i = 0; i < TF_TensorElementCount(prediction); i++) printf(" %.3f", scores[i]);
  printf("\n");

  TF_DeleteTensor(prediction);
  TF_DeleteTensor(row);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
