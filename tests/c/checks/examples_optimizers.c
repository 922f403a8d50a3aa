/* The optimizers in examples/. */
#include "check_optimized.h"
#include "tensorflow/c/c_api_experimental.h"

CHECK(strip_checks_removes_both_kinds) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, "");
  TF_OperationDescription* d = begin1(g, "Assert", "positive", op2(g, "Greater", "test", x, constant(g, "zero", f32("", "0"))));
  TF_AddInputList(d, &x, 1);
  TF_Output positive = finish(d);
  d = begin1(g, "CheckNumerics", "finite", op1(g, "Log", "log", x));
  TF_SetAttrString(d, "message", "bad", 3);
  TF_AddControlInput(d, positive.oper);
  TF_Output y = op1(g, "Exp", "y", finish(d));
  EXPECT(!run(session(g), x, f32("", "0"), y));
  ERROR(TF_INVALID_ARGUMENT, "assertion failed");

  TF_LoadPluggableDeviceLibrary(plugin_path("strip_checks"), s);
  OK();
  TF_Tensor* result;
  Field graph = optimized_run(session(g), x, f32("", "0"), y, &result);
  TENSOR(result, "", "0");
  EQ(count_of(graph, "Assert") + count_of(graph, "CheckNumerics") + count_of(graph, "Greater"), 0);
}

CHECK(cheap_powers_replaces_only_the_powers_that_it_knows) {
  TF_LoadPluggableDeviceLibrary(plugin_path("cheap_powers"), s);
  OK();
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, "2");
  TF_Output y = op2(g, "Pow", "squared", x, constant(g, "two", f32("", "2")));
  y = op2(g, "Pow", "inverse", y, constant(g, "minus_one", f32("", "-1")));
  y = op2(g, "Pow", "each", y, constant(g, "mixed", f32("2", "2 1")));
  /* With arithmetic_optimization and the JIT off, only the plugin can change these nodes. */
  const char config[] = "\x52\x11\x52\x02\x38\x02\x1a\x0b\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
  TF_Tensor* result;
  Field graph = optimized_run(session_with(g, config, sizeof config - 1), x, f32("2", "2 4"), y, &result);
  TENSOR(result, "2", "0.0625 0.0625");
  EXPECT(count_of(graph, "Square") == 1 && count_of(graph, "Reciprocal") == 1 && count_of(graph, "Pow") == 1);
}
