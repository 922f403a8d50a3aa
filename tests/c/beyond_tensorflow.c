/* What Runnel promises and TensorFlow does not: above all, that a mistake is never a crash. */
#include "graph_def.h"
#include "runnel/runnel.h"

static void both_versions_match_the_header(void) {
  EXPECT_TEXT(RNL_Version(), RNL_VERSION_STRING);
  EXPECT_TEXT(TF_Version(), "2.22.0+runnel." RNL_VERSION_STRING);
}

static void null_handles_give_errors(void) {
  TF_Output nothing = {NULL, 0};
  TF_SetConfig(NULL, "", 0, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "`options` is null");
  TF_GraphImportGraphDef(NULL, NULL, NULL, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "`graph` is null");
  EXPECT(TF_GraphGetTensorNumDims(NULL, nothing, status) == -1);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "`graph` is null");
  EXPECT(!TF_NewSession(NULL, NULL, status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "`graph` is null");
  EXPECT(!TF_LoadSessionFromSavedModel(NULL, NULL, NULL, NULL, 1, NULL, NULL, status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "`tags` is null");
  EXPECT(!run(NULL, nothing, scalar(1), nothing));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "`session` is null");
  TF_CloseSession(NULL, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "`session` is null");
  TF_TensorBitcastFrom(NULL, TF_FLOAT, NULL, NULL, 0, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "`from` is null");
}

static void null_handles_give_blank_results(void) {
  int count = 7;
  EXPECT(TF_GetCode(NULL) == TF_INVALID_ARGUMENT && !TF_NewSession(NULL, NULL, NULL));
  EXPECT(!TF_GetBuffer(NULL).data && !TF_NewBufferFromString(NULL, 1));
  EXPECT(TF_NumDims(NULL) == -1 && TF_Dim(NULL, 0) == -1 && !TF_TensorData(NULL));
  EXPECT(!TF_GraphOperationByName(NULL, NULL) && !TF_GraphNextOperation(NULL, NULL));
  EXPECT(!*TF_OperationName(NULL) && TF_OperationNumOutputs(NULL) == 0);
  EXPECT(TF_StringGetSize(NULL) == 0);
  TF_ImportGraphDefResultsReturnOutputs(NULL, &count, NULL);
  EXPECT(count == 0);
  TF_StringCopy(NULL, "a", 1);
  TF_SetShape(NULL, NULL, 0);
  TF_DeleteStatus(NULL);
  TF_DeleteBuffer(NULL);
  TF_DeleteTensor(NULL);
  TF_DeleteGraph(NULL);
  TF_DeleteSession(NULL, NULL);
}

static void impossible_tensors_are_refused(void) {
  EXPECT(!TF_AllocateTensor(TF_FLOAT, (int64_t[]){-1}, 1, 4));
  EXPECT(!TF_AllocateTensor(TF_FLOAT, (int64_t[]){INT64_MAX, 2}, 2, 4));
  EXPECT(!TF_AllocateTensor(TF_FLOAT, NULL, 1, 4) && !TF_AllocateTensor(TF_FLOAT, NULL, -1, 4));
  EXPECT(!TF_AllocateTensor((TF_DataType)0, NULL, 0, 4));
  EXPECT(!TF_AllocateTensor(TF_FLOAT, NULL, 0, SIZE_MAX));
  EXPECT(!TF_NewTensor(TF_FLOAT, NULL, 0, NULL, 4, NULL, NULL));
  TF_Tensor* tensor = scalar(1);
  TF_SetShape(tensor, (int64_t[]){2}, 1);
  EXPECT(TF_Dim(tensor, 0) == -1 && TF_Dim(tensor, -1) == -1 && take_scalar(tensor) == 1);
}

static void bad_feeds_and_fetches_are_named(void) {
  TF_Graph* graph = graph_of(polynomial());
  TF_Session* session = new_session(graph);
  TF_Output x = output_of(graph, "x", 0), y = output_of(graph, "y", 0);
  EXPECT(!run(session, x, scalar(1), (TF_Output){NULL, 0}));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "output 0: the operation is null");
  EXPECT(!run(session, x, scalar(1), (TF_Output){y.oper, -1}));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "'y' has no output -1");
  EXPECT(!run(session, x, scalar(1), (TF_Output){y.oper, 1}));
  EXPECT_STATUS(TF_OUT_OF_RANGE, "has no output 1");
  EXPECT(!run(session, x, NULL, y));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "input 0");
  EXPECT(!run(session, x, TF_AllocateTensor(TF_STRING, NULL, 0, 8), y));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "needs 24 bytes");
  EXPECT(!run(session, x, TF_AllocateTensor(TF_RESOURCE, NULL, 0, 8), y));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "must come from a fetch");
  TF_SessionRun(session, NULL, NULL, NULL, -1, NULL, NULL, 0, NULL, 0, NULL, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "length -1");
  EXPECT(!TF_OperationInput((TF_Input){y.oper, 2}).oper);
  EXPECT(TF_OperationOutputType((TF_Output){y.oper, -1}) == 0);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

static void the_import_reports_a_bad_option(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Buffer* graph_def = polynomial();
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, (TF_Output){NULL, 0});
  TF_GraphImportGraphDef(graph, graph_def, options, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "in the import options: `dst` is null");
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(graph_def);
  TF_DeleteGraph(graph);
}

static void only_the_local_target_exists(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetTarget(options, "elsewhere");
  EXPECT(!TF_NewSession(graph, options, status));
  EXPECT_STATUS(TF_UNIMPLEMENTED, "elsewhere");
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
}

static void a_result_shares_memory_with_nothing(void) {
  TF_Graph* graph = graph_of(polynomial());
  TF_Session* session = new_session(graph);
  TF_Output x = output_of(graph, "x", 0), y = output_of(graph, "y", 0), fetches[] = {x, y, y};
  TF_Tensor *value = scalar(3), *results[3];
  TF_SessionRun(session, NULL, &x, &value, 1, fetches, results, 3, NULL, 0, NULL, status);
  EXPECT_OK();
  *(float*)TF_TensorData(results[0]) += 1;
  *(float*)TF_TensorData(results[1]) += 1;
  EXPECT(take_scalar(value) == 3 && take_scalar(results[0]) == 4);
  EXPECT(take_scalar(results[1]) == 7 && take_scalar(results[2]) == 6);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

static void a_string_can_be_made_from_itself(void) {
  TF_TString string;
  TF_TString_Init(&string);
  TF_TString_Copy(&string, "0123456789abcdef", 16);
  TF_TString_Append(&string, &string);
  TF_StringCopy(&string, TF_StringGetDataPointer(&string) + 2, 28);
  TF_TString_Copy(&string, TF_TString_GetDataPointer(&string) + 12, 4);
  EXPECT(!TF_TString_ResizeUninitialized(&string, SIZE_MAX));
  EXPECT_TEXT(TF_TString_GetDataPointer(&string), "ef01");
}

int main(int argc, char** argv) {
  const Check checks[] = {
      CHECK(both_versions_match_the_header),
      CHECK(null_handles_give_errors),
      CHECK(null_handles_give_blank_results),
      CHECK(impossible_tensors_are_refused),
      CHECK(bad_feeds_and_fetches_are_named),
      CHECK(the_import_reports_a_bad_option),
      CHECK(only_the_local_target_exists),
      CHECK(a_result_shares_memory_with_nothing),
      CHECK(a_string_can_be_made_from_itself),
  };
  return run_checks(argc, argv, checks, COUNT(checks));
}
