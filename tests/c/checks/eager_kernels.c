/* Ops that language bindings use, and the recorded cases lack. */
#include "check_eager_more.h"

CHECK(truncating_division_rounds_towards_zero) {
  TFE_Context* ctx = context();
  TENSOR(value(call(ctx, "TruncateDiv", handle(i32("2", "-7 7")), handle(i32("", "2")))), "2", "-3 3");
  TENSOR(value(call(ctx, "TruncateDiv", handle(f32("2", "-7 7")), handle(f32("", "2")))), "2", "-3 3");
}

CHECK(approximate_equality_has_a_tolerance_and_does_not_broadcast) {
  TFE_Context* ctx = context();
  TFE_TensorHandle* x = handle(f32("3", "1 1 1"));
  TFE_Op* op = eager_op(ctx, "ApproximateEqual", x, handle(f32("3", "0.75 1.5 2")));
  TFE_OpSetAttrFloat(op, "tolerance", 0.5);
  EXPECT(!memcmp(TF_TensorData(value(execute(op))), "\1\1\0", 3));
  EXPECT(!call(ctx, "ApproximateEqual", x, handle(f32("", "1"))));
  ERROR(TF_INVALID_ARGUMENT, "");
}

CHECK(adadelta_changes_all_three_variables) {
  TFE_Context* ctx = context();
  TFE_TensorHandle* state[] = {variable(ctx, "", "x", "10"), variable(ctx, "", "square", "14"), variable(ctx, "", "past", "3")};
  const char* rate_rho_epsilon_gradient[] = {"2", "0.5", "1", "4"};
  TFE_Op* op = eager_op(ctx, "ResourceApplyAdadelta", state[0], state[1]);
  TFE_OpAddInput(op, state[2], s);
  for (int i = 0; i < 4; i++) TFE_OpAddInput(op, handle(f32("", rate_rho_epsilon_gradient[i])), s);
  execute(op);
  const char* expected[] = {"6", "15", "3.5"};
  for (int i = 0; i < 3; i++) TENSOR(value(read_variable(ctx, "", state[i])), "", expected[i]);
}
