/* runnel/runnel.h. Names and shapes are those that TensorFlow saved. */
#include <dirent.h>

#include "check.h"
#include "runnel/runnel.h"

static RNL_SignatureList* load_signatures(const char* name, TF_Graph* graph) {
  TF_Buffer* meta_graph = TF_NewBuffer();
  TF_Session* session = load_model(name, graph, meta_graph);
  EXPECT_OK();
  RNL_SignatureList* list = RNL_NewSignatureList(meta_graph, status);
  EXPECT_OK();
  TF_DeleteBuffer(meta_graph);
  TF_DeleteSession(session, status);
  return list;
}

static void signatures_are_listed(void) {
  TF_Graph* graph = TF_NewGraph();
  RNL_SignatureList* list = load_signatures("module_signatures", graph);
  EXPECT(RNL_SignatureListCount(list) == 3);
  EXPECT_TEXT(RNL_SignatureName(RNL_SignatureListGet(list, 2)), "weights");
  EXPECT(!RNL_SignatureListGet(list, 3) && !RNL_SignatureListGet(list, -1));

  const RNL_Signature* compare = RNL_SignatureListFind(list, "compare", status);
  EXPECT_OK();
  EXPECT(RNL_SignatureNumInputs(compare) == 2 && RNL_SignatureNumOutputs(compare) == 2);
  EXPECT(!RNL_SignatureInput(compare, 2) && !RNL_SignatureOutput(compare, -1));
  const RNL_TensorSpec* b = RNL_SignatureInput(compare, 1);
  EXPECT_TEXT(b->name, "b");
  EXPECT_TEXT(b->tensor_name, "compare_b:0");
  EXPECT(b->dtype == TF_FLOAT && b->num_dims == 2 && b->dims[0] == -1 && b->dims[1] == 6);
  const RNL_TensorSpec* last = RNL_SignatureOutput(compare, 1);
  EXPECT(last->output_index == 1 && last->dtype == TF_INT32);
  EXPECT(TF_OperationOutputType(output_of(graph, last->operation_name, 1)) == TF_INT32);

  EXPECT(!RNL_SignatureListFind(list, "predict", status));
  EXPECT_STATUS(TF_NOT_FOUND, "compare, serving_default, weights");
  RNL_DeleteSignatureList(list);
  TF_DeleteGraph(graph);
}

static void bad_arguments_are_refused(void) {
  TF_Buffer empty = {NULL, 0, NULL}, garbage = {"\xff\xff", 2, NULL};
  EXPECT(!RNL_NewSignatureList(NULL, status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "`meta_graph_def` is null");
  EXPECT(!RNL_NewSignatureList(&empty, status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "is empty");
  EXPECT(!RNL_NewSignatureList(&garbage, status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "not a valid MetaGraphDef");
  EXPECT(!RNL_SignatureListCount(NULL) && !*RNL_SignatureName(NULL) && !RNL_SignatureInput(NULL, 0));
  RNL_DeleteSignatureList(NULL);
  RNL_SetThreadCounts(NULL, 1, -2, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "cannot be -2");
}

static int count_threads(void) {
  DIR* tasks = opendir("/proc/self/task");
  int count = 0;
  EXPECT(tasks);
  for (struct dirent* task; (task = readdir(tasks));) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

/* How many threads there are after a run with enough work to share. */
static int threads_in_a_session(int intra_op) {
  const char* tag = "serve";
  TF_SessionOptions* options = TF_NewSessionOptions();
  RNL_SetThreadCounts(options, intra_op, 1, status);
  EXPECT_OK();
  TF_Graph* graph = TF_NewGraph();
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, model_path("keras3_mlp"), &tag,
                                                     1, graph, NULL, status);
  EXPECT_OK();
  TF_Output input = output_of(graph, "serving_default_x", 0);
  TF_Output output = output_of(graph, "StatefulPartitionedCall_1", 0);
  size_t size = 20000 * 12 * sizeof(float);
  TF_Tensor *x = TF_AllocateTensor(TF_FLOAT, (int64_t[]){20000, 12}, 2, size), *y = NULL;
  memset(TF_TensorData(x), 0, size);
  TF_SessionRun(session, NULL, &input, &x, 1, &output, &y, 1, NULL, 0, NULL, status);
  EXPECT_OK();
  int count = count_threads();
  TF_DeleteTensor(x);
  TF_DeleteTensor(y);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
  TF_DeleteSessionOptions(options);
  return count;
}

static void thread_counts_take_effect(void) {
  int before = count_threads();
  EXPECT(threads_in_a_session(1) == before);
  EXPECT(threads_in_a_session(3) == before + 2);
}

static void the_wrong_file_is_explained(void) {
  TF_Graph* graph = TF_NewGraph();
  EXPECT(!load_model("keras3_mlp/saved_model.pb", graph, NULL));
  EXPECT_STATUS(TF_NOT_FOUND, "give its folder");
  import_into(graph, TF_NewBufferFromString("\x1c\0\0\0TFL3", 8));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "TensorFlow Lite");
  TF_DeleteGraph(graph);
}

int main(int argc, char** argv) {
  const Check checks[] = {
      CHECK(signatures_are_listed),
      CHECK(bad_arguments_are_refused),
      CHECK(thread_counts_take_effect),
      CHECK(the_wrong_file_is_explained),
  };
  return run_checks(argc, argv, checks, COUNT(checks));
}
