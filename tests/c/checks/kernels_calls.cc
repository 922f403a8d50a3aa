// What shape functions and kernels may call.
#include <thread>

#include "check_kernels.h"

static void* read_attributes(TF_OpKernelConstruction* ctx) {
  if (!s) s = TF_NewStatus();
  int32_t count, total, ints[3] = {0, 0, 0};
  int64_t dims[2];
  TF_DataType types[2];
  TF_Bool flags[2];
  TF_Tensor* tensor;
  char *words[2], storage[8];
  size_t lengths[2];
  TF_OpKernelConstruction_GetAttrInt32List(ctx, "ints", ints, 2, s);
  EXPECT(ints[0] == 1 && ints[1] == -2 && ints[2] == 0);
  TF_OpKernelConstruction_GetAttrTypeList(ctx, "types", types, 2, s);
  EXPECT(types[0] == TF_HALF && types[1] == TF_INT64);
  TF_OpKernelConstruction_GetAttrBoolList(ctx, "flags", flags, 2, s);
  EXPECT(flags[0] && !flags[1]);
  TF_OpKernelConstruction_GetAttrSize(ctx, "words", &count, &total, s);
  EXPECT(count == 2 && total == 5);
  TF_OpKernelConstruction_GetAttrStringList(ctx, "words", words, lengths, 2, storage, sizeof storage, s);
  EXPECT(std::string(words[0], lengths[0]) == "a,b" && std::string(words[1], lengths[1]) == "c'");
  TF_OpKernelConstruction_GetAttrSize(ctx, "outline", &count, &total, s);
  EXPECT(count == -1 && total == 2);
  TF_OpKernelConstruction_GetAttrTensorShape(ctx, "outline", dims, 2, s);
  EXPECT(dims[0] == 2 && dims[1] == 3);
  TF_OpKernelConstruction_GetAttrTensor(ctx, "table", &tensor, s);
  TENSOR(tensor, "", "5");
  EXPECT(TF_OpKernelConstruction_HasAttr(ctx, "big", s) && !TF_OpKernelConstruction_HasAttr(ctx, "absent", s));
  EXPECT(field_is(field(bytes_of(TF_OpKernelConstruction_GetNodeDef(ctx, s)), 2), "Settings"));
  TF_OpKernelConstruction_GetAttrInt32(ctx, "big", ints, s);
  ERROR(TF_INVALID_ARGUMENT, "int32");
  TF_OpKernelConstruction_GetAttrInt32(ctx, "absent", ints, s);
  ERROR(TF_NOT_FOUND, "absent");
  return storage[0] == 'a' ? ctx : NULL;
}

CHECK(defaults_of_every_kind_reach_the_kernel) {
  define("Settings",
         {"<x:float", ">y : float", "@ints: list(int) >= 2 = [1, -2, 3]", "@big: int>=-1=5000000000",
          "@types: list({numbertype, bool}) = [DT_HALF, DT_INT64]", "@flags: list(bool) = [true, false]",
          "@words: list({'a,b', \"c'\"}) = ['a,b', \"c'\"]", "@outline: shape = { dim { size: 2 } dim { size: 3 } }",
          "@table: tensor = { dtype: DT_INT32 int_val: 5 }", "@none: list(float) = []"},
         KERNEL(EXPECT(state); TF_SetOutput(ctx, 0, input(ctx, 0), s);), read_attributes);
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL);
  TENSOR(run(session(g), x, f32("", "1"), op1(g, "Settings", "y", x)), "", "1");
}

// Moves the last dimension to the front.
static void rotate(TF_ShapeInferenceContext* ctx, TF_Status* status) {
  TF_ShapeHandle* shape = TF_NewShapeHandle();
  TF_DimensionHandle* last = TF_NewDimensionHandle();
  TF_ShapeInferenceContextGetInput(ctx, 0, shape, status);
  if (!TF_ShapeInferenceContextRankKnown(ctx, shape)) return TF_ShapeInferenceContextSetUnknownShape(ctx, status);
  TF_ShapeInferenceContextWithRankAtLeast(ctx, shape, 1, shape, status);
  if (TF_GetCode(status) == TF_OK) TF_ShapeInferenceContextWithRankAtMost(ctx, shape, 3, shape, status);
  if (TF_GetCode(status) != TF_OK) return;
  TF_ShapeInferenceContextDim(ctx, shape, -1, last);
  TF_ShapeInferenceContextSubshape(ctx, shape, 0, -1, shape, status);
  TF_ShapeHandle* front = TF_ShapeInferenceContextVectorFromSize(ctx, TF_DimensionHandleValue(last));
  TF_ShapeInferenceContextConcatenateShapes(ctx, front, shape, front, status);
  TF_ShapeInferenceContextSetOutput(ctx, 0, front, status);
}

CHECK(shape_function_takes_shapes_apart) {
  TF_OpDefinitionBuilder* op = describe("Rotate", {"<x: float", ">y: float"}, rotate);
  TF_OpDefinitionBuilderSetIsCommutative(op, true);
  TF_RegisterOpDefinition(op, s);
  EQ(field(entry(bytes_of(TF_GetAllOpList()), 1, "Rotate"), 18).number, 1);
  TF_Graph* g = TF_NewGraph();
  STREQ(shape_of(g, op1(g, "Rotate", "a", placeholder(g, "x", TF_FLOAT, "2 -1 5"))), "5 2 -1");
  STREQ(shape_of(g, op1(g, "Rotate", "b", placeholder(g, "y", TF_FLOAT, "2 -1"))), "-1 2");
  EXPECT(!TF_FinishOperation(begin1(g, "Rotate", "c", placeholder(g, "z", TF_FLOAT, "1 1 1 1")), s));
  ERROR(TF_INVALID_ARGUMENT, "rank");
}

CHECK(kernel_finds_its_inputs_and_its_place) {
  static int64_t steps[2], runs;
  define("Last", {"<scale: float", "<parts: N * float", ">y: float", "@N: int"}, KERNEL(
    TF_InputRange_Args range = {TF_InputRange_Args_STRUCT_SIZE, NULL, 0, 0, s};
    TF_InputRange(ctx, "parts", &range);
    EXPECT(range.start == 1 && range.stop == 3 && TF_NumInputs(ctx) == 3 && TF_NumOutputs(ctx) == 1);
    EXPECT(text(TF_GetOpKernelName(ctx)) == "y" && text(TF_GetDeviceName(ctx)) == CPU0);
    EXPECT(TF_InputDatatype(ctx, 2) == TF_FLOAT && !TF_IsRefInput(ctx, 0, s));
    TF_Tensor *scale, *none;
    TF_GetInput(ctx, 3, &none, s);
    ERROR(TF_OUT_OF_RANGE, "out of range");
    TF_GetInputByName(ctx, "scale", &scale, s);
    TF_Tensor* result = TF_AllocateTemp(ctx, TF_FLOAT, NULL, 0, NULL, s);
    *floats(result) = *floats(scale) * *floats(input(ctx, 2));
    TF_SetOutput(ctx, 0, result, s);
    steps[runs++] = TF_StepId(ctx);));
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL), parts[] = {x, constant(g, "three", f32("", "3"))};
  TF_OperationDescription* d = begin1(g, "Last", "y", x);
  TF_AddInputList(d, parts, 2);
  TF_Output y = finish(d);
  TF_Session* sess = session(g);
  for (int i = 0; i < 2; i++) TENSOR(run(sess, x, f32("", "2"), y), "", "6");
  EXPECT(steps[0] != steps[1]);
}

CHECK(only_an_input_that_nobody_else_sees_is_reused) {
  static int forwarded;
  define("Increment", {"<x: float", ">y: float"}, KERNEL(
    int candidate = 0;
    int64_t length = 1;
    TF_Tensor* y = TF_ForwardInputOrAllocateOutput(ctx, &candidate, 1, 0, &length, 1, &forwarded, s);
    TF_Tensor* x = input(ctx, 0);
    *floats(y) = *floats(x) + 1;
    TF_DeleteTensor(x), TF_DeleteTensor(y);));
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL), once = op1(g, "Increment", "once", x);
  TF_Tensor* feed = f32("1", "1");
  TENSOR(run(session(g), x, feed, once), "1", "2");
  EQ(forwarded, -1);
  TENSOR(run(session(g), x, f32("1", "1"), op1(g, "Increment", "twice", once)), "1", "3");
  EQ(forwarded, 0);
}

CHECK(asynchronous_kernel_finishes_on_another_thread) {
  TF_RegisterOpDefinition(describe("Later", {"<x: string", ">y: string"}), s);
  add_kernel(TF_NewAsyncKernelBuilder("Later", "CPU", NULL, [](void*, TF_OpKernelContext* ctx, TF_AsyncOpKernelDoneCallback* done) {
    std::thread([=] {
      s = TF_NewStatus();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      TF_SetOutput(ctx, 0, input(ctx, 0), s);
      TF_RunAsyncOpKernelDoneCallback(done);
    }).detach();
  }, NULL));
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_STRING, NULL);
  TF_Tensor* result = run(session(g), x, text_tensor("word", 4), op1(g, "Later", "y", x));
  OK();
  EXPECT(text_is(result, 0, "word", 4));
}

CHECK(priority_and_label_choose_among_kernels) {
  TF_RegisterOpDefinition(describe("Which", {"<x: float", ">y: float"}), s);
  TF_KernelBuilder* high = TF_NewKernelBuilder("Which", "CPU", NULL, KERNEL(TF_SetOutput(ctx, 0, f32("", "1"), s);), NULL);
  TF_KernelBuilder* low = TF_NewKernelBuilder("Which", "CPU", NULL, KERNEL(TF_SetOutput(ctx, 0, f32("", "2"), s);), NULL);
  TF_KernelBuilder* odd = TF_NewKernelBuilder("Which", "CPU", NULL, KERNEL(TF_SetOutput(ctx, 0, f32("", "3"), s);), NULL);
  TF_KernelBuilder_Priority(high, 5), TF_KernelBuilder_Label(odd, "odd");
  add_kernel(high), add_kernel(low), add_kernel(odd);
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL);
  TF_OperationDescription* d = begin1(g, "Which", "labelled", x);
  TF_SetAttrString(d, "_kernel", "odd", 3);
  TF_Output labelled = finish(d), plain = op1(g, "Which", "plain", x);
  TENSOR(run(session(g), x, f32("", "0"), plain), "", "1");
  TENSOR(run(session(g), x, f32("", "0"), labelled), "", "3");
}
