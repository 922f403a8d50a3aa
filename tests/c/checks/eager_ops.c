/* Describing eager ops, and what handles and functions do beyond the basics. */
#include "check_eager_more.h"

CHECK(an_op_describes_itself) {
  TFE_Context* ctx = context();
  TFE_TensorHandle* x = handle(f32("", "2"));
  TFE_Op* op = eager_op(ctx, "Neg", x, NULL);
  STREQ(TFE_OpGetName(op, s), "Neg");
  EXPECT(TFE_OpGetContext(op, s) == ctx);
  EXPECT(TFE_OpGetFlatInputCount(op, s) == 1 && TFE_OpGetFlatInput(op, 0, s) == x);
  STREQ(TFE_OpGetDevice(op, s), "");
  TFE_OpSetDevice(op, "/cpu:0", s);
  STREQ(TFE_OpGetDevice(op, s), "/device:CPU:0");
  TFE_OpSetDevice(op, "/job:localhost/cpu:0", s);
  STREQ(TFE_OpGetDevice(op, s), "/job:localhost/device:CPU:0");
  TFE_OpSetDevice(op, "/nonsense", s);
  ERROR(TF_INVALID_ARGUMENT, "nonsense");
  unsigned char is_list = 1;
  EXPECT(TFE_OpGetAttrType(op, "T", &is_list, s) == TF_ATTR_TYPE && !is_list);
  TFE_OpGetAttrType(op, "colour", &is_list, s);
  ERROR(TF_INVALID_ARGUMENT, "colour");
}

CHECK(an_op_can_be_used_again) {
  TFE_TensorHandle *x = handle(f32("", "3")), *y;
  TFE_Op* op = eager_op(context(), "Neg", x, NULL);
  int count = 1;
  TFE_Execute(op, &y, &count, s);
  STREQ(TFE_OpGetDevice(op, s), CPU0);
  EQ(TFE_OpGetFlatInputCount(op, s), 0);
  TFE_OpAddInput(op, y, s);
  TFE_Execute(op, &y, &count, s);
  TENSOR(value(y), "", "3");
  TFE_OpReset(op, "Square", NULL, s);
  TFE_OpAddInput(op, x, s);
  TENSOR(value(execute(op)), "", "9");
  TENSOR(value(x), "", "3");
}

CHECK(list_lengths_follow_from_the_inputs) {
  TFE_TensorHandle* mixed[2] = {handle(f32("", "1")), handle(i32("1", "2"))};
  TFE_Op* op = eager_op(context(), "IdentityN", NULL, NULL);
  EQ(TFE_OpGetInputLength(op, "input", s), -1);
  EXPECT(TF_GetCode(s) != TF_OK);
  TFE_OpAddInputList(op, mixed, 2, s);
  EQ(TFE_OpGetOutputLength(op, "output", s), 2);
  EQ(TFE_OpGetInputLength(op, "cheese", s), -1);
  ERROR(TF_INVALID_ARGUMENT, "cheese");
  EXPECT(!execute(op));  // There is room for one output only.
  ERROR(TF_INVALID_ARGUMENT, "");
}

CHECK(attributes_are_copied_and_serialized) {
  TFE_Context* ctx = context();
  TFE_TensorHandle* m = handle(f32("2 2", "1 2 3 4"));
  TFE_Op *source = eager_op(ctx, "MatMul", m, m), *target = eager_op(ctx, "MatMul", m, m);
  TFE_OpSetAttrBool(source, "transpose_a", 1);
  TFE_OpSetAttrValueProto(source, "transpose_b", "\x28\x01", 2, s);
  TFE_OpSetAttrBool(target, "transpose_a", 0);
  TFE_OpAddAttrs(target, TFE_OpGetAttrs(source));
  TENSOR(value(execute(target)), "2 2", "5 11 11 25");
  TF_Buffer* list = TF_NewBuffer();
  TFE_OpAttrsSerialize(TFE_OpGetAttrs(source), list, s);
  EXPECT(field_is(field(bytes_of(list), 1), "MatMul"));
  EQ(field(field(entry(bytes_of(list), 2, "T"), 2), 6).number, TF_FLOAT);
  TFE_OpSetAttrValueProto(source, "transpose_b", "\xff", 1, s);
  ERROR(TF_INVALID_ARGUMENT, "");
}

CHECK(a_constant_takes_a_tensor_attribute) {
  TFE_Context* ctx = context();
  const char* values[] = {"1 2", "3 4"};
  for (int i = 0; i < 2; i++) {
    TFE_Op* op = eager_op(ctx, "Const", NULL, NULL);
    TFE_OpSetAttrType(op, "dtype", TF_INT32);
    TFE_OpSetAttrTensor(op, "value", i32("2", values[i]), s);
    TENSOR(value(execute(op)), "2", values[i]);
  }
}

static void count_release(void* data, size_t len, void* count) { ++*(int*)count; }

CHECK(a_handle_shows_and_takes_over_memory) {
  _Alignas(64) static float data[2] = {1, 2};
  TFE_Context* ctx = context();
  int64_t dims[] = {2};
  int releases = 0;
  TFE_TensorHandle* h =
      TFE_NewTensorHandleFromDeviceMemory(ctx, CPU0, TF_FLOAT, dims, 1, data, 8, count_release, &releases, s);
  EXPECT(TFE_TensorHandleDevicePointer(h, s) == data && TFE_TensorHandleDeviceMemorySize(h, s) == 8);
  STREQ(TFE_TensorHandleDeviceType(h, s), "CPU");
  TFE_TensorDebugInfo* info = TFE_TensorHandleTensorDebugInfo(h, s);
  EXPECT(TFE_TensorDebugInfoOnDeviceNumDims(info) == 1 && TFE_TensorDebugInfoOnDeviceDim(info, 0) == 2);
  TFE_DeleteTensorDebugInfo(info);
  TFE_TensorHandle* shared = TFE_TensorHandleCopySharingTensor(h, s);
  TFE_DeleteTensorHandle(h);
  TFE_Op* op = eager_op(ctx, "Neg", shared, NULL);
  TFE_DeleteTensorHandle(shared);
  EQ(releases, 0);
  TENSOR(value(execute(op)), "2", "-1 -2");
  EXPECT(releases == 1 && data[0] == 1);
  EXPECT(!TFE_NewTensorHandleFromDeviceMemory(ctx, CPU1, TF_FLOAT, dims, 1, data, 8, count_release, &releases, s));
  ERROR(TF_INVALID_ARGUMENT, "CPU:1");
  EQ(releases, 2);

  TF_Tensor* t = TFE_AllocateHostTensor(ctx, TF_FLOAT, dims, 1, s);
  memcpy(TF_TensorData(t), data, 8);
  TENSOR(value(TFE_NewTensorHandleFromTensor(ctx, t, s)), "2", "1 2");
}

CHECK(a_resolved_tensor_keeps_its_values) {
  TFE_Context* ctx = context();
  TFE_TensorHandle* h = call(ctx, "Neg", handle(f32("2", "1 2")), NULL);
  TF_Tensor* seen = value(h);
  TFE_Op* op = eager_op(ctx, "Square", h, NULL);
  TFE_DeleteTensorHandle(h);
  TENSOR(value(execute(op)), "2", "1 4");
  TENSOR(seen, "2", "-1 -2");
}

CHECK(a_resource_survives_being_resolved) {
  TFE_Context* ctx = context();
  TF_Tensor* t = value(variable(ctx, "", "v", "5"));
  EXPECT(t && TF_TensorType(t) == TF_RESOURCE && TF_NumDims(t) == 0);
  TENSOR(value(read_variable(ctx, "", handle(t))), "", "5");
}

static float draw(TFE_Context* ctx) {
  TFE_Op* op = eager_op(ctx, "RandomUniform", handle(i32("1", "1")), NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrInt(op, "seed", 7);
  return *(float*)TF_TensorData(value(execute(op)));
}

CHECK(clearing_caches_restarts_random_ops_and_keeps_variables) {
  TFE_Context* ctx = context();
  TFE_TensorHandle* v = variable(ctx, "", "v", "5");
  float first = draw(ctx);
  TFE_ContextEnableRunMetadata(ctx);
  EXPECT(draw(ctx) != first);
  TFE_ContextClearCaches(ctx);
  EXPECT(draw(ctx) == first);
  TENSOR(value(read_variable(ctx, "", v)), "", "5");
}

CHECK(a_function_can_be_replaced_and_is_counted) {
  TFE_Context* ctx = context();
  TFE_TensorHandle* x = handle(f32("", "3"));
  add_unary_function(ctx, "F", "Neg");
  add_unary_function(ctx, "F", "Neg");
  TFE_ContextRemoveFunction(ctx, "F", s);
  TENSOR(value(call(ctx, "F", x, NULL)), "", "-3");
  TFE_ContextRemoveFunction(ctx, "F", s);
  EXPECT(!TFE_ContextGetFunction(ctx, "F", s));
  ERROR(TF_NOT_FOUND, "F");
  TFE_ContextRemoveFunction(ctx, "F", s);
  ERROR(TF_INVALID_ARGUMENT, "F");
  add_unary_function(ctx, "F", "Square");
  TENSOR(value(call(ctx, "F", x, NULL)), "", "9");
  STREQ(TF_FunctionName(TFE_ContextGetFunction(ctx, "F", s)), "F");
}

CHECK(functions_are_attributes_of_loops_and_cases) {
  TFE_Context* ctx = context();
  add_less_function(ctx, "Small", "100");
  add_unary_function(ctx, "Squared", "Square");
  add_unary_function(ctx, "Negated", "Neg");
  TFE_TensorHandle* x = handle(f32("", "2"));
  TENSOR(value(execute(while_op(ctx, "Small", "Squared", x))), "", "256");

  const TFE_Op* branches[] = {TFE_NewOp(ctx, "Squared", s), TFE_NewOp(ctx, "Negated", s)};
  TF_DataType result = TF_FLOAT;
  TFE_Op* op = eager_op(ctx, "Case", handle(i32("", "1")), NULL);
  TFE_OpAddInputList(op, &x, 1, s);
  TFE_OpSetAttrFunctionList(op, "branches", branches, 2);
  TFE_OpSetAttrTypeList(op, "Tout", &result, 1);
  TENSOR(value(execute(op)), "", "-2");
}

CHECK(a_function_changes_the_callers_variable) {
  TFE_Context* ctx = context();
  TF_Graph* g = TF_NewGraph();
  TF_Output v = placeholder(g, "v", TF_RESOURCE, NULL), one = constant(g, "one", f32("", "1"));
  TF_Output add = op2(g, "AssignAddVariableOp", "add", v, one);
  TF_OperationDescription* d = begin1(g, "ReadVariableOp", "read", v);
  TF_SetAttrType(d, "dtype", TF_FLOAT);
  TF_AddControlInput(d, add.oper);
  TFE_ContextAddFunction(ctx, function_of(g, "Bump", v, finish(d)), s);
  TFE_TensorHandle *a = variable(ctx, "", "a", "1"), *b = variable(ctx, "", "b", "10");
  TENSOR(value(call(ctx, "Bump", a, NULL)), "", "2");
  TENSOR(value(call(ctx, "Bump", b, NULL)), "", "11");
  TENSOR(value(call(ctx, "Bump", a, NULL)), "", "3");
  TENSOR(value(read_variable(ctx, "", b)), "", "11");
}

CHECK(an_attribute_keeps_its_first_value) {
  TFE_Op* op = eager_op(context(), "Cast", handle(f32("", "1.5")), NULL);
  TFE_OpSetAttrType(op, "SrcT", TF_DOUBLE);
  TFE_OpSetAttrType(op, "DstT", TF_INT32);
  TFE_OpSetAttrType(op, "DstT", TF_DOUBLE);
  TENSOR(value(execute(op)), "", "1");
}

CHECK(a_type_without_a_kernel_is_not_found) {
  TFE_Context* ctx = context();
  TFE_TensorHandle* one = handle(i32("", "1"));
  EXPECT(!call(ctx, "RealDiv", one, one));
  ERROR(TF_NOT_FOUND, "RealDiv");
  EXPECT(!call(ctx, "Sqrt", one, NULL));
  ERROR(TF_INVALID_ARGUMENT, "int32");
}
