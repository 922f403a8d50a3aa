/* What language bindings rely on. */
#include "check.h"
#include "tensorflow/c/c_api_experimental.h"

CHECK(a_run_leaves_its_feed_unchanged_and_its_metadata_readable) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL), y = op1(g, "Neg", "y", x);
  TF_Tensor *fed = f32("2", "1 2"), *result;
  TF_Buffer* metadata = TF_NewBuffer();
  TF_SessionRun(session(g), NULL, &x, &fed, 1, &y, &result, 1, NULL, 0, metadata, s);
  TENSOR(result, "2", "-1 -2");
  TENSOR(fed, "2", "1 2");
  EXPECT(metadata->data);
}

CHECK(indices_have_no_gradient) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL), dx;
  TF_Output y = op2(g, "ArgMax", "y", x, constant(g, "axis", i32("", "0")));
  TF_AddGradients(g, &y, 1, &x, 1, NULL, s, &dx);
  ERROR(TF_NOT_FOUND, "ArgMax");
}

CHECK(an_op_says_whether_it_has_state) {
  EXPECT(TF_OpIsStateful("RandomUniform", s) && !TF_OpIsStateful("Neg", s));
  EQ(TF_OpIsStateful("NoSuchOp", s), 0);
  ERROR(TF_NOT_FOUND, "NoSuchOp");
}

CHECK(a_scalar_becomes_a_handle) {
  float number = 3;
  TFE_TensorHandle* h = TFE_NewTensorHandleFromScalar(TF_FLOAT, &number, sizeof number, s);
  number = 4;
  TENSOR(TFE_TensorHandleResolve(h, s), "", "3");
}
