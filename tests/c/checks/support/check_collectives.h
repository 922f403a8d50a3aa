/* Helpers for the checks of collective reductions. */
#ifndef CHECK_COLLECTIVES_H
#define CHECK_COLLECTIVES_H
#include <pthread.h>

#include "check_devices.h"

/* device_count { key: "CPU" value: 3 } */
#define THREE_CPUS "\x0a\x07\x0a\x03" "CPU" "\x10\x03"
/* graph_options { rewrite_options { scoped_allocator_optimization: ON
 *                                   scoped_allocator_opts { enable_op: "CollectiveReduce" } } } */
#define SCOPED "\x52\x19\x52\x17\x78\x01\x82\x01\x12\x0a\x10" "CollectiveReduce"
#define SESSION(g, config) session_with(g, config, sizeof config - 1)

static const char* const CPUS[] = {"/device:CPU:0", "/device:CPU:1", "/device:CPU:2"};

static inline const char* fresh_name(void) {
  static char name[16];
  static int count;
  snprintf(name, sizeof name, "n%d", count++);
  return name;
}

static inline TF_Output fed(TF_Graph* g) { return placeholder(g, fresh_name(), TF_FLOAT, "2"); }
static inline TF_Output pair(TF_Graph* g, const char* values) { return constant(g, fresh_name(), f32("2", values)); }

static inline TF_Output reduce(TF_Graph* g, TF_Output x, int cpu, int size, int instance, const char* merge, const char* final) {
  TF_OperationDescription* d = begin1(g, "CollectiveReduce", fresh_name(), x);
  TF_SetAttrInt(d, "group_size", size), TF_SetAttrInt(d, "group_key", size), TF_SetAttrInt(d, "instance_key", instance);
  TF_SetAttrString(d, "merge_op", merge, 3), TF_SetAttrString(d, "final_op", final, strlen(final));
  TF_SetAttrIntList(d, "subdiv_offsets", (int64_t[]){0}, 1);
  return on(CPUS[cpu], d);
}

static inline TF_Output sum(TF_Graph* g, TF_Output x, int cpu, int instance) { return reduce(g, x, cpu, 2, instance, "Add", "Id"); }

typedef struct { TF_Session* sess; TFE_Context* ctx; TF_Output x, y; int cpu; } Member;

static inline void on_two_threads(void* (*body)(void*), Member* members) {
  pthread_t other;
  EQ(pthread_create(&other, NULL, body, &members[1]), 0);
  body(&members[0]);
  EQ(pthread_join(other, NULL), 0);
}
#endif
