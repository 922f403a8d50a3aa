/* Device plugins, where TensorFlow ends the process or can do less. */
#include "check_devices.h"

static void load_with(const char* fault) {
  const char* path = plugin_path("lazy_device");
  *(const char**)dlsym(dlopen(path, RTLD_LAZY), "fault") = fault;
  TF_Library* library = TF_LoadPluggableDeviceLibrary(path, s);
  EXPECT(!library == (TF_GetCode(s) != TF_OK));
}

/* The second attempt says the same, and the process goes on with its CPU. */
static void refused(const char* fault, TF_Code code, const char* word) {
  for (int attempt = 0; attempt < 2; attempt++) {
    load_with(fault);
    ERROR(code, word);
  }
  EQ(device_total(session(TF_NewGraph())), 1);
}

CHECK(platform_name_must_be_capitals) { refused("bad name", TF_FAILED_PRECONDITION, "Lazy2"); }
CHECK(device_type_must_be_free) { refused("taken type", TF_ALREADY_EXISTS, "CPU"); }
CHECK(struct_size_must_be_set) { refused("no size", TF_FAILED_PRECONDITION, "SP_PlatformFns.struct_size"); }
CHECK(missing_callback_is_named) { refused("no upload", TF_FAILED_PRECONDITION, "memcpy_htod"); }
CHECK(nothing_past_struct_size_is_read) { refused("short table", TF_FAILED_PRECONDITION, "host_callback"); }
CHECK(error_of_the_entry_point_is_passed_on) { refused("refuses", TF_UNAVAILABLE, "asleep"); }

static TF_Tensor* quadruple(void) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL), twice = op2(g, "AddV2", "twice", x, x);
  return run(session(g), x, f32("2", "1 2"), op2(g, "AddV2", "y", twice, twice));
}

CHECK(table_of_an_older_header_is_enough) {
  load_with("older table");
  TENSOR(quadruple(), "2", "4 8");
  EQ(((DeviceProbe*)plugin_probe(plugin_path("lazy_device")))->computes, 2);
}

CHECK(memory_is_not_freed_under_queued_work) {
  load_with("no pool");
  for (int i = 0; i < 3; i++) TENSOR(quadruple(), "2", "4 8");
}

CHECK(full_device_is_an_error) {
  load_with("no memory");
  EXPECT(!quadruple());
  ERROR(TF_RESOURCE_EXHAUSTED, "8 bytes");
}

CHECK(loading_twice_registers_once_and_open_sessions_see_it) {
  TF_Graph* g = TF_NewGraph();
  TF_Session* sess = session(g);
  TFE_Context* ctx = context();
  TENSOR(value(call(ctx, "Neg", handle(f32("", "1")), NULL)), "", "-1");
  load_device(plugin_path("host_device"));
  DeviceProbe* probe = load_device(plugin_path("host_device"));
  EQ(probe->clock, 2);
  EQ(device_total(sess), 3);
  EQ(TF_DeviceListMemoryBytes(TF_SessionListDevices(sess, s), 1, s), 1 << 30);
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL);
  TENSOR(run(sess, x, f32("", "2"), op1(g, "Neg", "y", x)), "", "-2");
  TENSOR(value(call(ctx, "Neg", handle(f32("", "1")), NULL)), "", "-1");
  EQ(probe->computes, 2);
}

CHECK(variable_moves_to_a_user_that_only_the_cpu_can_run) {
  DeviceProbe* probe = load_device(plugin_path("lazy_device"));
  TF_Graph* g = TF_NewGraph();
  TF_Output v = variable(g, "v"), step = constant(g, "step", f32("2", "1 2"));
  TF_Output reset = op2(g, "AssignVariableOp", "reset", v, constant(g, "start", f32("2", "10 20")));
  TF_Output grow = op2(g, "AssignAddVariableOp", "grow", v, step);
  TF_Output shrink = op2(g, "AssignSubVariableOp", "shrink", v, step), value = read_variable(g, "value", v);
  TF_Session* sess = session(g);
  run_target(sess, reset), run_target(sess, shrink);
  TENSOR(fetch(sess, value), "2", "9 18");
  run_target(sess, grow), run_target(sess, grow);
  TENSOR(fetch(sess, value), "2", "11 22");
  EQ(probe->computes, 2);
}

CHECK(lists_are_added_by_the_plugin) {
  DeviceProbe* probe = load_device(plugin_path("lazy_device"));
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL), row = constant(g, "row", i32("1", "2"));
  TF_Output lists[2] = {to_list(g, "a", x, row), to_list(g, "b", op1(g, "Square", "squares", x), row)};
  TF_OperationDescription* d = TF_NewOperation(g, "AddN", "sum");
  TF_AddInputList(d, lists, 2);
  TENSOR(run(session(g), x, f32("2 2", "1 2 3 4"), from_list(g, "y", finish(d), row)), "2 2", "2 6 12 20");
  EQ(probe->computes, 2);
}
