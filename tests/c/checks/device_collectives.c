/* Reductions across virtual CPU devices. */
#include "check_collectives.h"

static void fetch_all(TF_Session* sess, TF_Output* outputs, TF_Tensor** results, int count, TF_Buffer* trace) {
  TF_SessionRun(sess, trace ? TF_CreateRunOptions(1) : NULL, NULL, NULL, 0, outputs, results, count, NULL, 0, trace, s);
}

CHECK(every_merge_works_within_one_run) {
  const char* inputs[] = {"1 8", "2 -4", "6 5"};
  const char* cases[][3] = {{"Add", "Id", "9 9"}, {"Add", "Div", "3 3"}, {"Mul", "Id", "12 -160"}, {"Min", "Id", "1 -4"}, {"Max", "Id", "6 8"}};
  for (int i = 0; i < 5; i++) {
    TF_Graph* g = TF_NewGraph();
    TF_Output members[3];
    TF_Tensor* results[3];
    for (int cpu = 0; cpu < 3; cpu++) members[cpu] = reduce(g, pair(g, inputs[cpu]), cpu, 3, 1, cases[i][0], cases[i][1]);
    TF_Session* sess = SESSION(g, THREE_CPUS);
    for (int round = 0; round < 2; round++) {
      fetch_all(sess, members, results, 3, NULL);
      for (int cpu = 0; cpu < 3; cpu++) TENSOR(results[cpu], "2", cases[i][2]);
    }
  }
}

CHECK(chained_reductions_may_be_built_device_by_device) {
  TF_Graph* g = TF_NewGraph();
  TF_Output outputs[3];
  TF_Tensor* results[3];
  /* CPU 1 starts instance 2 first, which CPU 0 reaches only after instance 1. */
  outputs[0] = sum(g, pair(g, "100 200"), 1, 2);
  outputs[1] = sum(g, op1(g, "Neg", "between", sum(g, pair(g, "1 2"), 0, 1)), 0, 2);
  outputs[2] = sum(g, pair(g, "10 20"), 1, 1);
  fetch_all(SESSION(g, THREE_CPUS), outputs, results, 3, NULL);
  TENSOR(results[0], "2", "89 178");
  TENSOR(results[1], "2", "89 178");
  TENSOR(results[2], "2", "11 22");
}

CHECK(second_version_takes_its_keys_from_tensors) {
  TF_Graph* g = TF_NewGraph();
  TF_Output key = placeholder(g, "key", TF_INT32, ""), two = constant(g, "two", i32("", "2")), members[2];
  for (int cpu = 0; cpu < 2; cpu++) {
    TF_Output x = constant(g, fresh_name(), i32("2", cpu ? "4 -9" : "3 2"));
    TF_OperationDescription* d = begin2(g, "CollectiveReduceV2", fresh_name(), x, two);
    TF_AddInput(d, two), TF_AddInput(d, key), TF_AddInputList(d, NULL, 0);
    TF_SetAttrString(d, "merge_op", "Add", 3), TF_SetAttrString(d, "final_op", "Div", 3);
    members[cpu] = on(CPUS[cpu], d);
  }
  TENSOR(run(SESSION(g, THREE_CPUS), key, i32("", "5"), op2(g, "AddV2", "both", members[0], members[1])), "2", "6 -6");
}

static void* execute_member(void* argument) {
  Member* m = argument;
  s = TF_NewStatus();
  TFE_TensorHandle* two = handle(i32("", "2"));
  TFE_Op* op = eager_op(m->ctx, "CollectiveReduceV2", handle(f32("2", m->cpu ? "10 20" : "1 2")), two);
  TFE_OpAddInput(op, two, s), TFE_OpAddInput(op, two, s), TFE_OpAddInputList(op, NULL, 0, s);
  TFE_OpSetAttrString(op, "merge_op", "Add", 3), TFE_OpSetAttrString(op, "final_op", "Id", 2);
  TFE_OpSetDevice(op, m->cpu ? CPU1 : CPU0, s);
  TENSOR(value(execute(op)), "2", "11 22");
  return NULL;
}

CHECK(eager_members_meet_across_threads) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetConfig(options, THREE_CPUS, sizeof THREE_CPUS - 1, s);
  TFE_Context* ctx = context_with(options);
  on_two_threads(execute_member, (Member[]){{.ctx = ctx, .cpu = 0}, {.ctx = ctx, .cpu = 1}});
}

static int reductions_in(TF_Buffer* trace) {
  Field stats = field(bytes_of(trace), 1);
  int count = 0;
  for (int i = 0; i < field_count(stats, 1); i++) {
    Field device = field_at(stats, 1, i);
    for (int j = 0; j < field_count(device, 2); j++) {
      Field label = field(field_at(device, 2, j), 8);
      char text[256];
      snprintf(text, sizeof text, "%.*s", (int)label.size, (const char*)label.data);
      count += strstr(text, "= CollectiveReduce(") || strstr(text, "= _RunnelFinishReduce(");
    }
  }
  return count;
}

CHECK(scoped_allocator_merges_small_reductions) {
  TF_Graph* g = TF_NewGraph();
  TF_Output outputs[6];
  const char* inputs[] = {"1 2", "10 20", "3 4", "30 40", "5 6", "50 60"};
  const char* sums[] = {"11 22", "33 44", "55 66"};
  /* TensorFlow merges only what is computed on the member's own device, and leaves fetches alone. */
  for (int i = 0; i < 6; i++) {
    TF_Output source = pair(g, inputs[i]), x = on(CPUS[i % 2], begin1(g, "Identity", fresh_name(), source));
    TF_Output total = sum(g, x, i % 2, 1 + i / 2);
    outputs[i] = on(CPUS[i % 2], begin1(g, "Identity", fresh_name(), total));
  }
  TF_Session* sessions[] = {SESSION(g, THREE_CPUS), SESSION(g, THREE_CPUS SCOPED)};
  for (int merges = 0; merges < 2; merges++) {
    TF_Tensor* results[6];
    TF_Buffer* trace = TF_NewBuffer();
    fetch_all(sessions[merges], outputs, results, 6, trace);
    for (int i = 0; i < 6; i++) TENSOR(results[i], "2", sums[i / 2]);
    EQ(reductions_in(trace), merges ? 2 : 6);
  }
}
