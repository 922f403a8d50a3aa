/* Functions, loops and gradients. TensorFlow 2.22 passes these checks too. */
#include "build.h"

static TF_Function* function_of(const char* name, int num_inputs, const TF_Output* inputs,
                                TF_Output output) {
  return TF_GraphToFunction(graph, name, 0, -1, NULL, num_inputs, inputs, 1, &output, NULL, NULL,
                            NULL, status);
}

static void a_function_has_tensorflows_bytes(void) {
  TF_Output x = input(graph, "1/My-X", TF_FLOAT), y = unary(graph, "Neg", "y", x);
  const TF_Operation* gate = add(TF_NewOperation(graph, "NoOp", "gate")).oper;
  TF_Function* function = TF_GraphToFunctionWithControlOutputs(
      graph, "F", 0, -1, NULL, 1, &x, 1, &y, (const char*[]){"out"}, 1, &gate,
      (const char*[]){"done"}, NULL, "Negates", status);
  EXPECT_OK();
  TF_FunctionToFunctionDef(function, buffer, status);
  EXPECT(HAS("\x0a\x01\x46\x12\x08\x0a\x04my_x\x18\x01\x1a\x07\x0a\x03out\x18\x01\x32\x07Negates"));
  EXPECT(HAS("\x0a\x03out\x12\x05y:y:0") && HAS("\x0a\x04\x64one\x12\x04gate"));

  TF_FunctionSetAttrValueProto(function, "_noinline", BYTES("\x28\x01"), status);
  TF_FunctionGetAttrValueProto(function, "_noinline", emptied_buffer(), status);
  EXPECT(IS("\x28\x01"));
  TF_FunctionGetAttrValueProto(function, "absent", emptied_buffer(), status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "absent");
  TF_DeleteFunction(function);
}

static void a_function_must_be_closed(void) {
  TF_Output x = input(graph, "x", TF_FLOAT), y = unary(graph, "Neg", "y", x);
  const TF_Operation* body = y.oper;
  EXPECT(!TF_GraphToFunction(graph, "F", 0, 1, &body, 0, NULL, 1, &y, NULL, NULL, NULL, status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "x:0");
  EXPECT(!TF_GraphToFunction(graph, "F", 0, 0, &body, 1, &x, 1, &y, NULL, NULL, NULL, status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "y:0");
  EXPECT(!function_of("F", 2, (TF_Output[]){x, x}, y));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "x:0");
  EXPECT(!function_of("F", 1, &x, (TF_Output){y.oper, 1}));
  EXPECT_STATUS(TF_OUT_OF_RANGE, "'y'");
}

static void a_hash_tells_definitions_apart(void) {
  TF_Output x = input(graph, "x", TF_FLOAT), results[] = {x, x, unary(graph, "Neg", "y", x)};
  TF_Function* made[3];
  for (int i = 0; i < 3; i++) {
    made[i] = TF_GraphToFunction(graph, "F", 1, -1, NULL, 1, &x, 1, results + i, NULL, NULL, NULL,
                                 status);
  }
  EXPECT(!strncmp(TF_FunctionName(made[0]), "F_", 2));
  EXPECT_TEXT(TF_FunctionName(made[0]), TF_FunctionName(made[1]));
  EXPECT(strcmp(TF_FunctionName(made[0]), TF_FunctionName(made[2])));
  for (int i = 0; i < 3; i++) TF_DeleteFunction(made[i]);
}

static void a_placeholder_becomes_the_functions_attribute(void) {
  TF_Output x = input(graph, "x", TF_FLOAT);
  TF_OperationDescription* desc = reading(graph, "LeakyRelu", "y", x);
  TF_SetAttrPlaceholder(desc, "alpha", "slope");
  TF_Output y = add(desc);
  EXPECT(TF_OperationGetAttrMetadata(y.oper, "alpha", status).type == TF_ATTR_PLACEHOLDER);
  TF_Function* function = function_of("Leaky", 1, &x, y);
  TF_DeleteGraph(graph);
  graph = TF_NewGraph();
  TF_GraphCopyFunction(graph, function, NULL, status);
  TF_DeleteFunction(function);
  x = input(graph, "x", TF_FLOAT);
  desc = reading(graph, "Leaky", "call", x);
  TF_SetAttrFloat(desc, "slope", 0.25f);
  EXPECT(evaluate(add(desc), x, -8) == -2);
}

static void a_library_records_gradients(void) {
  TF_Output x = input(graph, "x", TF_FLOAT), y = unary(graph, "Neg", "y", x);
  TF_Function* all[] = {function_of("F", 1, &x, y), function_of("G", 1, &x, y),
                        function_of("F", 1, &x, x), function_of("Neg", 1, &x, y), NULL, NULL};
  TF_GraphCopyFunction(graph, all[0], all[1], status);
  EXPECT_OK();
  TF_GraphCopyFunction(graph, all[0], all[0], status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "'G'");
  TF_GraphCopyFunction(graph, all[2], NULL, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "'F'");
  TF_GraphCopyFunction(graph, all[3], NULL, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "'Neg'");
  EXPECT(TF_GraphGetFunctions(graph, all + 4, 1, status) == 1 && all[4] && !all[5]);
  for (size_t i = 0; i < COUNT(all); i++) TF_DeleteFunction(all[i]);

  TF_Buffer* exported = TF_NewBuffer();
  TF_GraphToGraphDef(graph, exported, status);
  TF_DeleteGraph(graph);
  graph = graph_of(exported);
  TF_GraphToGraphDef(graph, buffer, status);
  EXPECT(TF_GraphNumFunctions(graph) == 2 && HAS("\x12\x06\x0a\x01\x46\x12\x01G"));
  TF_GraphGetOpDef(graph, "G", emptied_buffer(), status);
  EXPECT(HAS("\x0a\x01G\x12\x05\x0a\x01x\x18\x01"));
}

/* while (x < limit) x = step(x) */
static TF_Output loop(TF_Graph* in, const char* name, TF_Output x, float limit,
                      TF_Output (*step)(TF_Graph*, TF_Output)) {
  TF_WhileParams params = TF_NewWhile(in, &x, 1, status);
  EXPECT_OK();
  params.name = name;
  params.cond_output = binary(params.cond_graph, "Less", "less", params.cond_inputs[0],
                              number(params.cond_graph, "limit", limit));
  params.body_outputs[0] = step(params.body_graph, params.body_inputs[0]);
  TF_FinishWhile(&params, status, &x);
  EXPECT_OK();
  return x;
}

static TF_Output doubled(TF_Graph* in, TF_Output x) {
  return binary(in, "Mul", "doubled", x, number(in, "two", 2));
}

static TF_Output doubled_to_ten_plus_one(TF_Graph* in, TF_Output x) {
  return binary(in, "AddV2", "next", loop(in, "inner", x, 10, doubled), number(in, "one", 1));
}

static void loops_nest_and_follow_each_other(void) {
  TF_Output x = input(graph, "x", TF_FLOAT);
  TF_Output first = loop(graph, "first", x, 15, doubled_to_ten_plus_one);
  TF_Output second = loop(graph, "second", first, 50, doubled);
  EXPECT_TEXT(TF_OperationName(first.oper), "first/Exit");
  EXPECT(evaluate(first, x, 3) == 15 && evaluate(second, x, 1) == 68);
}

static void an_incomplete_loop_is_refused(void) {
  TF_Output x = input(graph, "x", TF_FLOAT), result;
  TF_NewWhile(graph, &x, 0, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "at least one");
  TF_WhileParams aborted = TF_NewWhile(graph, &x, 1, status);
  TF_AbortWhile(&aborted);

  TF_WhileParams unset = TF_NewWhile(graph, &x, 1, status);
  TF_FinishWhile(&unset, status, &result);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "cond_output");

  TF_WhileParams mistyped = TF_NewWhile(graph, &x, 1, status);
  mistyped.name = "loop";
  mistyped.cond_output = mistyped.cond_inputs[0];
  mistyped.body_outputs[0] = mistyped.body_inputs[0];
  TF_FinishWhile(&mistyped, status, &result);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "bool");
}

static void gradients_are_seeded_summed_and_named(void) {
  TF_Output x = input(graph, "x", TF_FLOAT), seed = number(graph, "seed", 10), dx, ddx;
  TF_Output y = binary(graph, "Mul", "cube", unary(graph, "Square", "square", x), x);
  TF_AddGradientsWithPrefix(graph, "d", &y, 1, &x, 1, &seed, status, &dx);
  EXPECT_OK();
  EXPECT(!strncmp(TF_OperationName(dx.oper), "d/", 2) && evaluate(dx, x, 2) == 120);
  TF_AddGradientsWithPrefix(graph, "d", &y, 1, &x, 1, NULL, status, &ddx);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "d");
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &dx);
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &ddx);
  EXPECT(!strncmp(TF_OperationName(ddx.oper), "gradients_1/", 12) && evaluate(ddx, x, 2) == 12);
}

int main(int argc, char** argv) {
  const Check checks[] = {
      CHECK(a_function_has_tensorflows_bytes),
      CHECK(a_function_must_be_closed),
      CHECK(a_hash_tells_definitions_apart),
      CHECK(a_placeholder_becomes_the_functions_attribute),
      CHECK(a_library_records_gradients),
      CHECK(loops_nest_and_follow_each_other),
      CHECK(an_incomplete_loop_is_refused),
      CHECK(gradients_are_seeded_summed_and_named),
  };
  return run_on_new_graphs(argc, argv, checks, COUNT(checks));
}
