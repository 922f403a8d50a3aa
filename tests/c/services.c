/* Op definitions, the older sessions, checkpoints and the like. TensorFlow 2.22 passes these checks
 * too. */
#include "build.h"
#include "tensorflow/c/c_api_experimental.h"

static void keep(TF_Buffer* made) {
  TF_DeleteBuffer(buffer);
  buffer = made;
}

static void kernels_are_listed(void) {
  keep(TF_GetAllRegisteredKernels(status));
  EXPECT(HAS("\x0a\x06MatMul\x12\x03\x43PU") && HAS("\x0a\x0fPartitionedCall\x12\x03\x43PU"));
  keep(TF_GetRegisteredKernelsForOp("Neg", status));
  EXPECT(HAS("\x0a\x03Neg\x12\x03\x43PU") && !HAS("MatMul"));
  keep(TF_GetRegisteredKernelsForOp("NoSuchOp", status));
  EXPECT_OK();
  EXPECT(buffer->length == 0);
}

static void api_definitions_are_merged(void) {
  keep(TF_GetAllOpList());
  TF_ApiDefMap* map = TF_NewApiDefMap(buffer, status);
  TF_ApiDefMapPut(map,
                  BYTES("op {\n graph_op_name: 'Neg'\n visibility: HIDDEN\n"
                        " in_arg { name: 'x' rename_to: 'value' }\n"
                        " description: <<END\nNegates `x`:\n\"-\"\nEND\n}\n"),
                  status);
  EXPECT_OK();
  TF_ApiDefMapPut(map, BYTES("op { graph_op_name: 'Abs' attr { name: 'absent' } }"), status);
  EXPECT_STATUS(TF_FAILED_PRECONDITION, "absent");
  keep(TF_ApiDefMapGet(map, "Negative", 3, status));
  EXPECT(IS("\x0a\x03Neg\x10\x03\x1a\x05\x0a\x03Neg\x22\x0a\x0a\x01x\x12\x05value"
            "\x2a\x06\x0a\x01y\x12\x01y\x32\x06\x0a\x01T\x12\x01T"
            "\x42\x14Negates `value`:\n\"-\"\x5a\x01x"));
  EXPECT(!TF_ApiDefMapGet(map, BYTES("NoSuchOp"), status));
  TF_ApiDefMapPut(map, BYTES(""), status);
  EXPECT_STATUS(TF_FAILED_PRECONDITION, "TF_ApiDefMapGet");
  TF_DeleteApiDefMap(map);
}

static void libraries_load(void) {
  EXPECT(!TF_LoadLibrary("./absent.so", status));
  EXPECT_STATUS(TF_NOT_FOUND, "absent.so");
  TF_Library* library = TF_LoadLibrary("libm.so.6", status);
  EXPECT(library && TF_GetOpList(library).length == 0);
  TF_DeleteLibraryHandle(library);
}

static char heard[16];

static void listen_to(const char* text) { snprintf(heard, sizeof heard, "%s", text); }

static void a_listener_hears_what_is_printed(void) {
  TF_Output text = input(graph, "text", TF_STRING);
  const TF_Operation* print = unary(graph, "PrintV2", "print", text).oper;
  TF_Tensor* value = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_StringInit(TF_TensorData(value));
  TF_StringCopy(TF_TensorData(value), BYTES("hello"));
  TF_RegisterLogListener(listen_to);
  TF_Session* session = new_session(graph);
  TF_SessionRun(session, NULL, &text, &value, 1, NULL, NULL, 0, &print, 1, NULL, status);
  EXPECT_OK();
  EXPECT_TEXT(heard, "hello\n");
  TF_DeleteSession(session, status);
  TF_DeleteTensor(value);
}

static void the_older_session_grows_runs_and_is_reset(void) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_DeprecatedSession* session = TF_NewDeprecatedSession(options, status);
  keep(polynomial());
  TF_ExtendGraph(session, buffer->data, buffer->length, status);
  TF_ExtendGraph(session, buffer->data, buffer->length, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "'x'");
  keep(encode(&(Node){"z", "Neg", TF_FLOAT, {"y", "^gate"}}, 1));
  TF_ExtendGraph(session, buffer->data, buffer->length, status);
  EXPECT_OK();

  const char *x = "x:0", *z = "z:0", *gate = "gate", *absent = "absent:0", *handle;
  TF_Tensor *three = scalar(3), *result;
  TF_Run(session, NULL, &x, &three, 1, &z, &result, 1, &gate, 1, NULL, status);
  EXPECT(take_scalar(result) == -6);
  TF_Run(session, NULL, &x, &three, 1, &absent, &result, 1, NULL, 0, NULL, status);
  EXPECT(TF_GetCode(status) != TF_OK && strstr(TF_Message(status), "absent") && !result);
  TF_PRunSetup(session, &x, 1, &z, 1, NULL, 0, &handle, status);
  TF_PRun(session, handle, &x, &three, 1, &z, &result, 1, NULL, 0, status);
  EXPECT(take_scalar(result) == -6);
  TF_DeletePRunHandle(handle);
  TF_DeviceList* devices = TF_DeprecatedSessionListDevices(session, status);
  EXPECT_TEXT(TF_DeviceListType(devices, 0, status), "CPU");
  TF_DeleteDeviceList(devices);

  TF_Reset(options, NULL, 0, status);
  TF_Run(session, NULL, &x, &three, 1, &z, &result, 1, NULL, 0, NULL, status);
  EXPECT_STATUS(TF_CANCELLED, "closed");
  TF_CloseDeprecatedSession(session, status);
  TF_DeleteDeprecatedSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteTensor(three);
}

static void a_checkpoint_is_read_without_a_graph(void) {
  EXPECT(!TF_NewCheckpointReader("nowhere", status));
  EXPECT_STATUS(TF_NOT_FOUND, "nowhere");
  const char* prefix = model_path("../../c/checks/data/affine/variables/variables");
  const char* name = "w/.ATTRIBUTES/VARIABLE_VALUE";
  TF_CheckpointReader* reader = TF_NewCheckpointReader(prefix, status);
  EXPECT_OK();
  EXPECT(TF_CheckpointReaderSize(reader) == 3);
  EXPECT_TEXT(TF_CheckpointReaderGetVariable(reader, 2), name);
  EXPECT(TF_CheckpointReaderHasTensor(reader, name) && !TF_CheckpointReaderHasTensor(reader, "w"));
  EXPECT(TF_CheckpointReaderGetVariableDataType(reader, name) == TF_FLOAT);
  EXPECT(TF_CheckpointReaderGetVariableNumDims(reader, name) == 2);
  int64_t dims[2];
  TF_CheckpointReaderGetVariableShape(reader, name, dims, 2, status);
  EXPECT(dims[0] == 3 && dims[1] == 2);
  TF_CheckpointReaderGetVariableShape(reader, name, dims, 1, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "");
  TF_Tensor* weights = TF_CheckpointReaderGetTensor(reader, name, status);
  EXPECT(((float*)TF_TensorData(weights))[5] == -6);
  TF_DeleteTensor(weights);
  EXPECT(!TF_CheckpointReaderGetTensor(reader, "absent", status));
  EXPECT_STATUS(TF_NOT_FOUND, "absent");
  TF_DeleteCheckpointReader(reader);
}

static void debug_strings_describe_the_nodes(void) {
  TF_Output x = input(graph, "x", TF_FLOAT), y = unary(graph, "LeakyRelu", "y", x);
  size_t length;
  char* text = (char*)TF_GraphDebugString(graph, &length);
  EXPECT(strlen(text) == length && strstr(text, "  op: \"LeakyRelu\"\n  input: \"x\"\n"));
  EXPECT(strstr(text, "type: DT_FLOAT") && strstr(text, "f: 0.2"));
  free(text);
  TF_Function* function =
      TF_GraphToFunction(graph, "Leaky", 0, -1, NULL, 1, &x, 1, &y, NULL, NULL, NULL, status);
  text = TF_FunctionDebugString(function, &length);
  EXPECT(strlen(text) == length && strstr(text, "LeakyRelu"));
  free(text);
  TF_DeleteFunction(function);
}

int main(int argc, char** argv) {
  const Check checks[] = {
      CHECK(kernels_are_listed),
      CHECK(api_definitions_are_merged),
      CHECK(libraries_load),
      CHECK(a_listener_hears_what_is_printed),
      CHECK(the_older_session_grows_runs_and_is_reset),
      CHECK(a_checkpoint_is_read_without_a_graph),
      CHECK(debug_strings_describe_the_nodes),
  };
  return run_on_new_graphs(argc, argv, checks, COUNT(checks));
}
