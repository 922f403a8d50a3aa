/* Variables and queued work on a StreamExecutor device. plugins/lazy_device.c provides LAZY. */
#include "check_devices.h"

CHECK(queued_work_is_awaited_and_tensors_stay_on_the_device) {
  DeviceProbe* probe = load_device(plugin_path("lazy_device"));
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL), step = constant(g, "step", f32("2", "10 20"));
  TF_Output once = op2(g, "AddV2", "once", x, step);
  TF_Output flat = op2(g, "Reshape", "flat", once, constant(g, "shape", i32("1", "-1")));
  TF_Output y = op2(g, "AddV2", "y", flat, flat);
  TF_Session* sess = session(g);
  TENSOR(run(sess, x, f32("2", "1 2"), y), "2", "22 44");
  TENSOR(run(sess, x, f32("2", "1 2"), y), "2", "22 44");
  DeviceProbe before = *probe;
  TENSOR(run(sess, x, f32("2", "3 4"), y), "2", "26 48");
  EQ(probe->to_device - before.to_device, 1);
  EQ(probe->to_host - before.to_host, 1);
}

CHECK(variable_is_updated_where_it_lives) {
  DeviceProbe* probe = load_device(plugin_path("lazy_device"));
  TF_Graph* g = TF_NewGraph();
  TF_Output v = variable(g, "v"), start = constant(g, "start", f32("2", "1 2"));
  TF_Output slope = constant(g, "slope", f32("2", "4 8")), rate = constant(g, "rate", f32("", "0.5"));
  TF_Output reset = op2(g, "AssignVariableOp", "reset", v, start);
  TF_Output grow = op2(g, "AssignAddVariableOp", "grow", v, slope);
  TF_OperationDescription* d = begin2(g, "ResourceApplyGradientDescent", "descend", v, rate);
  TF_AddInput(d, slope);
  TF_Output descend = finish(d), value = read_variable(g, "value", v);
  TF_Session* sess = session(g);
  for (int round = 0; round < 2; round++) {
    int downloads = probe->to_host;
    run_target(sess, reset), run_target(sess, grow), run_target(sess, grow), run_target(sess, descend);
    EQ(probe->to_host, downloads);
    TENSOR(fetch(sess, value), "2", "7 14");
  }
  EQ(probe->computes, 6);
}

CHECK(one_request_places_all_users_of_a_variable) {
  DeviceProbe* probe = load_device(plugin_path("lazy_device"));
  TF_Graph* g = TF_NewGraph();
  TF_Output v = variable(g, "v"), one = constant(g, "one", f32("1", "1"));
  TF_Output reset = on("/device:LAZY:1", begin2(g, "AssignVariableOp", "reset", v, one));
  TF_OperationDescription* d = begin2(g, "AssignAddVariableOp", "grow", v, one);
  TF_AddControlInput(d, reset.oper);
  TF_Output grow = finish(d), value = read_variable(g, "value", v);
  TF_Session* sess = session(g);
  run_target(sess, grow);
  EXPECT(probe->computes == 1 && probe->last_device == 1);
  TENSOR(fetch(sess, value), "1", "2");
}
