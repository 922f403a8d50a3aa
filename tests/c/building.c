/* Adding, reading and changing operations. TensorFlow 2.22 passes these checks too. */
#include "build.h"

static void inputs_must_suit_the_arguments(void) {
  TF_Output x = input(graph, "x", TF_FLOAT);
  EXPECT(!TF_FinishOperation(reading(graph, "AddN", "single", x), status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "inputs");
  TF_OperationDescription* desc = TF_NewOperation(graph, "Neg", "listed");
  TF_AddInputList(desc, &x, 1);
  EXPECT(!TF_FinishOperation(desc, status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "'x'");
  desc = reading(graph, "Neg", "mistyped", x);
  TF_SetAttrType(desc, "T", TF_DOUBLE);
  EXPECT(!TF_FinishOperation(desc, status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "'T'");
  x.index = 1;
  EXPECT(!TF_FinishOperation(reading(graph, "Neg", "beyond", x), status));
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "1");
}

static void the_other_kinds_of_attribute_read_back(void) {
  TF_Tensor *tensors[2] = {scalar(1), scalar(2)}, *copies[2];
  TF_OperationDescription* desc = TF_NewOperation(graph, "NoOp", "holder");
  TF_SetAttrFloatList(desc, "_floats", (float[]){0.5f, 1.5f}, 2);
  TF_SetAttrBool(desc, "_bool", 7);
  TF_SetAttrFuncName(desc, "_function", "f and more", 1);
  TF_SetAttrTensorList(desc, "_tensors", tensors, 2, status);
  TF_SetAttrTensorShapeProto(desc, "_shape", BYTES("\x12\x02\x08\x03"), status);
  TF_SetAttrTensorShapeProtoList(desc, "_shapes", (const void*[]){"", "\x18\x01"},
                                 (size_t[]){0, 2}, 2, status);
  TF_SetAttrValueProto(desc, "_junk", BYTES("\xff"), status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "AttrValue");
  TF_DeleteTensor(tensors[0]);
  TF_DeleteTensor(tensors[1]);
  TF_Operation* oper = add(desc).oper;

  float floats[2] = {0, -1};
  unsigned char flag;
  int64_t size;
  TF_Buffer* shapes[2];
  TF_OperationGetAttrFloatList(oper, "_floats", floats, 1, status);
  TF_OperationGetAttrBool(oper, "_bool", &flag, status);
  TF_OperationGetAttrShape(oper, "_shape", &size, 1, status);
  EXPECT(floats[0] == 0.5f && floats[1] == -1 && flag == 1 && size == 3);
  EXPECT(TF_OperationGetAttrMetadata(oper, "_function", status).type == TF_ATTR_FUNC);
  TF_OperationGetAttrTensorList(oper, "_tensors", copies, 2, status);
  EXPECT(take_scalar(copies[0]) == 1 && take_scalar(copies[1]) == 2);
  TF_OperationGetAttrTensorShapeProto(oper, "_shape", buffer, status);
  EXPECT(IS("\x12\x02\x08\x03"));
  TF_OperationGetAttrTensorShapeProtoList(oper, "_shapes", shapes, 2, status);
  EXPECT(shapes[0]->length == 0 && shapes[1]->length == 2);
  TF_DeleteBuffer(shapes[0]);
  TF_DeleteBuffer(shapes[1]);

  TF_OperationGetAttrInt(oper, "absent", &size, status);
  EXPECT_STATUS(TF_NOT_FOUND, "absent");
  TF_OperationGetAttrIntList(oper, "absent", &size, 1, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "absent");
  TF_OperationGetAttrShape(oper, "absent", &size, 1, status);
  EXPECT_STATUS(TF_NOT_FOUND, "absent");
  TF_OperationGetAttrTensor(oper, "absent", copies, status);
  EXPECT_STATUS(TF_NOT_FOUND, "absent");
}

static void attributes_can_be_listed(void) {
  TF_Operation* oper = unary(graph, "Neg", "y", input(graph, "x", TF_FLOAT)).oper;
  char name[] = "???";
  EXPECT(TF_OperationGetNumAttrs(oper) == 1);
  EXPECT(TF_OperationGetAttrNameLength(oper, 0) == 1);
  EXPECT(TF_OperationGetAttrNameLength(oper, 1) == -1);
  TF_OperationGetAttrName(oper, 0, name, status);
  EXPECT_TEXT(name, "T??");
  TF_OperationGetAttrName(oper, 1, name, status);
  EXPECT_STATUS(TF_OUT_OF_RANGE, "");
}

static void colocation_is_a_set_that_follows_a_prefix(void) {
  TF_Output a = input(graph, "a", TF_FLOAT), b = input(graph, "b", TF_FLOAT);
  TF_OperationDescription* desc = TF_NewOperation(graph, "NoOp", "near");
  TF_ColocateWith(desc, b.oper);
  TF_ColocateWith(desc, a.oper);
  TF_ColocateWith(desc, b.oper);
  TF_OperationGetAttrValueProto(add(desc).oper, "_class", buffer, status);
  EXPECT(IS("\x0a\x10\x12\x06loc:@a\x12\x06loc:@b"));

  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, "p");
  TF_GraphToGraphDef(graph, emptied_buffer(), status);
  TF_GraphImportGraphDef(graph, buffer, options, status);
  TF_DeleteImportGraphDefOptions(options);
  TF_OperationToNodeDef(output_of(graph, "p/near", 0).oper, emptied_buffer(), status);
  EXPECT(HAS("loc:@p/a") && HAS("loc:@p/b"));
}

static void an_edge_can_move_to_a_later_operation(void) {
  TF_Output x = input(graph, "x", TF_FLOAT), y = unary(graph, "Neg", "y", x);
  EXPECT(TF_OperationOutputNumConsumers(x) == 1);
  TF_Output square = unary(graph, "Square", "square", x);
  TF_UpdateEdge(graph, square, (TF_Input){y.oper, 0}, status);
  EXPECT_OK();
  EXPECT(TF_OperationOutputNumConsumers(x) == 1 && TF_OperationOutputNumConsumers(square) == 1);
  EXPECT(evaluate(y, x, 3) == -9);
  TF_UpdateEdge(graph, square, (TF_Input){y.oper, 1}, status);
  EXPECT_STATUS(TF_OUT_OF_RANGE, "");

  TF_Output vector = input(graph, "vector", TF_FLOAT), one = number(graph, "one", 1);
  TF_GraphSetTensorShape(graph, vector, (int64_t[]){2}, 1, status);
  TF_UpdateEdge(graph, vector, (TF_Input){unary(graph, "Neg", "z", one).oper, 0}, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "[2]");
}

static void devices_controls_and_attributes_can_change(void) {
  TF_Output x = input(graph, "x", TF_FLOAT), y = unary(graph, "LeakyRelu", "y", x);
  TF_Operation* gate = add(TF_NewOperation(graph, "NoOp", "gate")).oper;
  TF_Buffer* half = TF_NewBufferFromString(BYTES("\x25\0\0\0\x3f"));
  TF_Buffer* full_type = TF_NewBufferFromString(BYTES("\x08\x03"));
  TF_SetAttr(graph, y.oper, "alpha", half, status);
  TF_SetAttr(graph, y.oper, "_note", half, status);
  TF_ClearAttr(graph, y.oper, "_note", status);
  TF_SetFullType(graph, gate, full_type);
  TF_DeleteBuffer(half);
  TF_DeleteBuffer(full_type);
  TF_SetRequestedDevice(graph, y.oper, "/cpu:0");
  TF_AddOperationControlInput(graph, y.oper, gate);
  TF_AddOperationControlInput(graph, y.oper, gate);
  EXPECT_TEXT(TF_OperationDevice(y.oper), "/cpu:0");
  EXPECT(TF_OperationNumControlOutputs(gate) == 1 && TF_OperationGetNumAttrs(y.oper) == 2);
  EXPECT(evaluate(y, x, -4) == -2);
  TF_RemoveAllControlInputs(graph, y.oper);
  EXPECT(TF_OperationNumControlOutputs(gate) == 0);
  TF_OperationToNodeDef(gate, buffer, status);
  EXPECT(IS("\x0a\x04gate\x12\x04NoOp\x3a\x02\x08\x03"));
  TF_AddWhileInputHack(graph, x, y.oper, status);
  EXPECT_STATUS(TF_INTERNAL, "While");
}

static void only_constants_are_evaluated(void) {
  TF_Output x = input(graph, "x", TF_FLOAT), three = number(graph, "three", 3);
  TF_Tensor* value;
  EXPECT(TF_TryEvaluateConstant(graph, unary(graph, "Square", "nine", three), &value, status));
  EXPECT(take_scalar(value) == 9);
  EXPECT(!TF_TryEvaluateConstant(graph, binary(graph, "Mul", "y", three, x), &value, status));
  EXPECT(!value);
  EXPECT_OK();
  TF_GraphSetTensorShape(graph, x, (int64_t[]){2, 5}, 2, status);
  TF_Output negated = unary(graph, "Neg", "negated", unary(graph, "Shape", "shape", x));
  EXPECT(TF_TryEvaluateConstant(graph, negated, &value, status));
  EXPECT(((int32_t*)TF_TensorData(value))[1] == -5);
  TF_DeleteTensor(value);
}

static void a_handle_tells_of_its_variable(void) {
  TF_OperationDescription* desc = TF_NewOperation(graph, "VarHandleOp", "v");
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_SetAttrShape(desc, "shape", (int64_t[]){3}, 1);
  TF_Output variable = add(desc), handle = input(graph, "handle", TF_RESOURCE);
  EXPECT(!TF_GetHandleShapeAndType(graph, handle));
  TF_DeleteBuffer(buffer);
  buffer = TF_GetHandleShapeAndType(graph, variable);
  EXPECT(HAS("\x0a\x04\x12\x02\x08\x03\x10\x01"));
  TF_SetHandleShapeAndType(graph, handle, buffer->data, buffer->length, status);
  desc = reading(graph, "ReadVariableOp", "read", handle);
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  EXPECT(TF_GraphGetTensorNumDims(graph, add(desc), status) == 1);
}

static void export_keeps_versions_and_a_nodes_unknown_fields(void) {
  TF_GraphVersions(graph, buffer, status);
  EXPECT(IS("\x08\xaa\x13"));
  /* Node "a" with field 1000, then producer 30 and minimum consumer 12. */
  import_into(graph, TF_NewBufferFromString(BYTES(
                         "\x0a\x0c\x0a\x01\x61\x12\x04NoOp\xc0\x3e\x07\x22\x04\x08\x1e\x10\x0c")));
  TF_GraphToGraphDef(graph, emptied_buffer(), status);
  EXPECT(HAS("NoOp\xc0\x3e\x07") && HAS("\x22\x04\x08\x1e\x10\x0c"));
}

static void a_tensor_is_read_from_its_proto(void) {
  TF_Buffer* proto = TF_NewBufferFromString(BYTES("\x08\x01\x12\0\x2a\x04\0\0\0\x3f"));
  TF_Tensor* tensor = scalar(0);
  TF_TensorFromProto(proto, tensor, status);
  EXPECT_OK();
  EXPECT(take_scalar(tensor) == 0.5f);
  TF_DeleteBuffer(proto);
}

int main(int argc, char** argv) {
  const Check checks[] = {
      CHECK(inputs_must_suit_the_arguments),
      CHECK(the_other_kinds_of_attribute_read_back),
      CHECK(attributes_can_be_listed),
      CHECK(colocation_is_a_set_that_follows_a_prefix),
      CHECK(an_edge_can_move_to_a_later_operation),
      CHECK(devices_controls_and_attributes_can_change),
      CHECK(only_constants_are_evaluated),
      CHECK(a_handle_tells_of_its_variable),
      CHECK(export_keeps_versions_and_a_nodes_unknown_fields),
      CHECK(a_tensor_is_read_from_its_proto),
  };
  return run_on_new_graphs(argc, argv, checks, COUNT(checks));
}
