/* Importing graphs and looking at them. TensorFlow 2.22 passes these checks too. */
#include "graph_def.h"

/* Every check starts with the polynomial in the graph, and may import it again. */
static TF_Graph* graph;
static TF_Buffer* graph_def;
static TF_ImportGraphDefOptions* options;

static TF_Operation* find(const char* name) { return output_of(graph, name, 0).oper; }

static int count_operations(void) {
  int count = 0;
  for (size_t position = 0; TF_GraphNextOperation(graph, &position);) count++;
  return count;
}

static TF_Operation* source_of(const char* name, int index) {
  return TF_OperationInput((TF_Input){find(name), index}).oper;
}

static TF_Operation* only_control_input(const char* name) {
  TF_Operation* control;
  EXPECT(TF_OperationGetControlInputs(find(name), &control, 1) == 1);
  return control;
}

static void operations_describe_themselves(void) {
  TF_Operation* y = find("y");
  EXPECT_TEXT(TF_OperationName(y), "y");
  EXPECT_TEXT(TF_OperationOpType(y), "Sub");
  EXPECT_TEXT(TF_OperationDevice(y), "");
  EXPECT(TF_OperationNumInputs(y) == 2 && TF_OperationNumOutputs(y) == 1);
  EXPECT(TF_OperationNumOutputs(find("gate")) == 0);
  EXPECT(TF_OperationInputType((TF_Input){y, 1}) == TF_FLOAT);
  EXPECT(TF_OperationOutputType((TF_Output){y, 0}) == TF_FLOAT);
  EXPECT(TF_OperationInputListLength(y, "x", status) == 1);
  EXPECT(TF_OperationOutputListLength(y, "z", status) == 1);
  EXPECT(TF_OperationOutputListLength(y, "absent", status) == -1);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "absent");
  EXPECT(!TF_GraphOperationByName(graph, "y:0") && count_operations() == 4);
}

static void edges_can_be_followed_both_ways(void) {
  TF_Output sources[2], x = output_of(graph, "x", 0);
  TF_OperationAllInputs(find("y"), sources, 2);
  EXPECT(sources[0].oper == find("square") && sources[1].oper == x.oper && sources[1].index == 0);

  TF_Input consumers[3] = {{NULL, 0}};
  EXPECT(TF_OperationOutputNumConsumers(x) == 3);
  EXPECT(TF_OperationOutputConsumers(x, consumers, 1) == 3 && !consumers[1].oper);
  TF_OperationOutputConsumers(x, consumers, 3);
  for (int i = 0; i < 3; i++) EXPECT(TF_OperationInput(consumers[i]).oper == x.oper);

  TF_Operation* waiting;
  EXPECT(TF_OperationNumControlInputs(find("y")) == 1 && only_control_input("y") == find("gate"));
  EXPECT(TF_OperationNumControlOutputs(find("gate")) == 1);
  EXPECT(TF_OperationGetControlOutputs(find("gate"), &waiting, 1) == 1 && waiting == find("y"));
}

static void shapes_are_known_before_a_run(void) {
  EXPECT(TF_GraphGetTensorNumDims(graph, output_of(graph, "y", 0), status) == -1);
  EXPECT_OK();
  TF_Graph* model = TF_NewGraph();
  TF_DeleteSession(load_model("keras3_mlp", model, NULL), status);
  TF_Output scores = output_of(model, "StatefulPartitionedCall_1", 0);
  int64_t dims[3];
  EXPECT(TF_GraphGetTensorNumDims(model, scores, status) == 2);
  TF_GraphGetTensorShape(model, scores, dims, 2, status);
  EXPECT_OK();
  EXPECT(dims[0] == -1 && dims[1] == 5);
  TF_GraphGetTensorShape(model, scores, dims, 3, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "");
  TF_DeleteGraph(model);
}

static void mappings_join_an_import_to_the_graph(void) {
  TF_Output x = output_of(graph, "x", 0), y = output_of(graph, "y", 0), returned[2];
  EXPECT(TF_OperationOutputNumConsumers(y) == 0);
  TF_ImportGraphDefOptionsSetPrefix(options, "outer");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, y);
  TF_ImportGraphDefOptionsRemapControlDependency(options, "gate", find("square"));
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "x", 0);
  TF_GraphImportGraphDefWithReturnOutputs(graph, graph_def, options, returned, 1, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "");
  TF_GraphImportGraphDefWithReturnOutputs(graph, graph_def, options, returned, 2, status);
  EXPECT_OK();
  EXPECT(returned[0].oper == find("outer/y") && returned[1].oper == y.oper);
  EXPECT(only_control_input("outer/y") == find("square"));
  EXPECT(TF_OperationOutputNumConsumers(y) == 3);
  TF_Session* session = new_session(graph);
  EXPECT(take_scalar(run(session, x, scalar(3), returned[0])) == 30);
  TF_DeleteSession(session, status);
}

static void results_list_what_was_asked_and_what_was_missing(void) {
  TF_ImportGraphDefOptionsSetPrefix(options, "copy/");
  TF_ImportGraphDefOptionsAddInputMapping(options, "y", 0, output_of(graph, "x", 0));
  TF_ImportGraphDefOptionsAddInputMapping(options, "y", 7, output_of(graph, "x", 0));
  TF_ImportGraphDefOptionsAddReturnOutput(options, "square", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "gate");
  EXPECT(TF_ImportGraphDefOptionsNumReturnOutputs(options) == 1);
  EXPECT(TF_ImportGraphDefOptionsNumReturnOperations(options) == 1);
  TF_ImportGraphDefResults* results =
      TF_GraphImportGraphDefWithResults(graph, graph_def, options, status);
  EXPECT_OK();
  int count, *indexes;
  const char** names;
  TF_Output* outputs;
  TF_Operation** operations;
  TF_ImportGraphDefResultsReturnOutputs(results, &count, &outputs);
  EXPECT(count == 1 && outputs[0].oper == find("copy/square"));
  TF_ImportGraphDefResultsReturnOperations(results, &count, &operations);
  EXPECT(count == 1 && operations[0] == find("copy/gate"));
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &names, &indexes);
  EXPECT(count == 1 && !strcmp(names[0], "y") && indexes[0] == 7);
  TF_DeleteImportGraphDefResults(results);
}

static void control_dependencies_go_to_the_first_nodes(void) {
  TF_ImportGraphDefOptionsSetPrefix(options, "late");
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/device:CPU:0");
  TF_ImportGraphDefOptionsAddControlDependency(options, find("y"));
  TF_GraphImportGraphDef(graph, graph_def, options, status);
  EXPECT_OK();
  EXPECT(only_control_input("late/x") == find("y") && only_control_input("late/gate") == find("y"));
  EXPECT(TF_OperationNumControlInputs(find("late/square")) == 0);
  EXPECT_TEXT(TF_OperationDevice(find("late/y")), "/device:CPU:0");
}

static void names_and_prefixes_can_be_made_unique(void) {
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  TF_GraphImportGraphDef(graph, graph_def, options, status);
  TF_GraphImportGraphDef(graph, graph_def, options, status);
  EXPECT_OK();
  EXPECT(source_of("y_1", 0) == find("square_1") && only_control_input("y_2") == find("gate_2"));
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 0);
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  TF_ImportGraphDefOptionsSetPrefix(options, "net");
  TF_GraphImportGraphDef(graph, graph_def, options, status);
  TF_GraphImportGraphDef(graph, graph_def, options, status);
  EXPECT_OK();
  EXPECT(source_of("net/y", 1) == find("net/x") && source_of("net_1/y", 1) == find("net_1/x"));
}

static void a_failed_import_adds_nothing(void) {
  TF_GraphImportGraphDef(graph, graph_def, options, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "'x'");
  TF_ImportGraphDefOptionsSetPrefix(options, "again");
  TF_ImportGraphDefOptionsAddReturnOperation(options, "absent");
  EXPECT(!TF_GraphImportGraphDefWithResults(graph, graph_def, options, status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "absent");
  /* Without a mapping, a GraphDef cannot read the graph's own nodes. */
  import_into(graph, encode(&(Node){"z", "Neg", TF_FLOAT, {"x"}}, 1));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "'x'");
  EXPECT(count_operations() == 4);
}

int main(int argc, char** argv) {
  const Check checks[] = {
      CHECK(operations_describe_themselves),
      CHECK(edges_can_be_followed_both_ways),
      CHECK(shapes_are_known_before_a_run),
      CHECK(mappings_join_an_import_to_the_graph),
      CHECK(results_list_what_was_asked_and_what_was_missing),
      CHECK(control_dependencies_go_to_the_first_nodes),
      CHECK(names_and_prefixes_can_be_made_unique),
      CHECK(a_failed_import_adds_nothing),
  };
  graph = TF_NewGraph();
  graph_def = polynomial();
  options = TF_NewImportGraphDefOptions();
  TF_Status* import_status = TF_NewStatus();
  TF_GraphImportGraphDef(graph, graph_def, options, import_status);
  EXPECT_TEXT(TF_Message(import_status), "");
  TF_DeleteStatus(import_status);

  int exit_status = run_checks(argc, argv, checks, COUNT(checks));
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(graph_def);
  TF_DeleteGraph(graph);
  return exit_status;
}
