/* What Runnel promises of building a graph, and TensorFlow does not. */
#include "build.h"
#include "tensorflow/c/eager/c_api_experimental.h"

static void a_setters_mistake_is_reported_at_the_end(void) {
  TF_Graph* other = TF_NewGraph();
  EXPECT(!TF_FinishOperation(reading(graph, "Neg", "y", input(other, "x", TF_FLOAT)), status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "another graph");
  TF_DeleteGraph(other);
  TF_OperationDescription* desc = TF_NewOperation(graph, "NoOp", "a");
  TF_SetAttrIntList(desc, "_sizes", NULL, 2);
  EXPECT(!TF_FinishOperation(desc, status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "_sizes");
  EXPECT(!TF_FinishOperation(TF_NewOperation(graph, "NoOp", NULL), status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "`name` is null");
  desc = TF_NewOperation(NULL, "NoOp", "a");
  TF_SetAttrInt(desc, "_size", 1);
  EXPECT(!TF_FinishOperation(desc, status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "`desc` is null");
}

static void a_run_refuses_what_edits_broke(void) {
  TF_Output x = input(graph, "x", TF_FLOAT), a = unary(graph, "Neg", "a", x);
  TF_Output b = unary(graph, "Neg", "b", a), c = unary(graph, "Neg", "c", x);
  TF_UpdateEdge(graph, b, (TF_Input){a.oper, 0}, status);
  TF_Buffer* float64 = TF_NewBufferFromString(BYTES("\x30\x02"));
  TF_SetAttr(graph, c.oper, "T", float64, status);
  TF_DeleteBuffer(float64);
  TF_Session* session = new_session(graph);
  EXPECT(!run(session, x, scalar(1), b));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "cycle");
  EXPECT(!run(session, x, scalar(1), c));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "must be double");
  TF_DeleteSession(session, status);
  TF_ClearAttr(graph, c.oper, "T", status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "'T' is missing");
}

static void a_missing_op_stops_only_what_needs_it(void) {
  TF_Output x = input(graph, "x", TF_FLOAT), missing = unary(graph, "CollectivePermute", "m", x);
  TF_Output sum = binary(graph, "AddV2", "sum", missing, x), gradient;
  EXPECT(!TF_FinishOperation(reading(graph, "Neg", "untyped", missing), status));
  EXPECT_STATUS(TF_UNIMPLEMENTED, "CollectivePermute");
  TF_AddGradients(graph, &sum, 1, &x, 1, NULL, status, &gradient);
  EXPECT_STATUS(TF_UNIMPLEMENTED, "CollectivePermute");
  EXPECT(evaluate(unary(graph, "Neg", "y", x), x, 1) == -1);
}

static void a_failed_loop_adds_nothing(void) {
  TF_Output x = input(graph, "x", TF_BOOL), result;
  TF_WhileParams params = TF_NewWhile(graph, &x, 1, status);
  params.name = "loop";
  params.cond_output = params.cond_inputs[0];
  params.body_outputs[0] = number(params.body_graph, "one", 1);
  TF_FinishWhile(&params, status, &result);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "must be bool");
  size_t position = 1;
  EXPECT(!TF_GraphNextOperation(graph, &position));
}

static void export_keeps_the_graphs_own_unknown_fields(void) {
  /* Field 1001 in the library, and field 1000 beside it. */
  import_into(graph, TF_NewBufferFromString(BYTES("\x12\x03\xc8\x3e\x05\xc0\x3e\x07")));
  EXPECT_OK();
  TF_GraphToGraphDef(graph, buffer, status);
  EXPECT(HAS("\x12\x03\xc8\x3e\x05") && HAS("\xc0\x3e\x07"));
}

static void what_cannot_work_says_so(void) {
  EXPECT(!TF_NewServer("", 0, status));
  EXPECT_STATUS(TF_UNIMPLEMENTED, "server");
  TF_ServerStart(NULL, status);
  EXPECT_STATUS(TF_UNIMPLEMENTED, "server");
  TFE_ContextSetServerDefWithTimeoutAndRetries(NULL, 0, "", 0, 0, 0, status, true);
  EXPECT_STATUS(TF_UNIMPLEMENTED, "server");
  EXPECT(!TF_GraphImportGraphDefWithResultsNoSerialization(graph, buffer, NULL, status));
  EXPECT_STATUS(TF_UNIMPLEMENTED, "C++");
}

int main(int argc, char** argv) {
  const Check checks[] = {
      CHECK(a_setters_mistake_is_reported_at_the_end),
      CHECK(a_run_refuses_what_edits_broke),
      CHECK(a_missing_op_stops_only_what_needs_it),
      CHECK(a_failed_loop_adds_nothing),
      CHECK(export_keeps_the_graphs_own_unknown_fields),
      CHECK(what_cannot_work_says_so),
  };
  return run_on_new_graphs(argc, argv, checks, COUNT(checks));
}
