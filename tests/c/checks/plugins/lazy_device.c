/* Two devices of type LAZY, on top of host_device.c, whose stream does nothing until the host waits
 * for an event. A host that reads a result or frees memory too early gets wrong numbers.
 * Its kernels add floats and update variables. `fault` makes it register badly. */
#include <pthread.h>

#include "tensorflow/c/experimental/stream_executor/stream_executor.h"
#include "tensorflow/c/kernels_experimental.h"

#define SE_InitPlugin init_host_simulator
#define TF_InitKernel init_host_simulator_kernels
#include "host_device.c"
#undef SE_InitPlugin
#undef TF_InitKernel

const char* fault = "";

typedef struct Job {
  enum { CONVERT, COPY, ADD_SCALED } kind;
  void* to;
  const void *from, *other, *scale;
  uint64_t size;
} Job;

static Job jobs[256];
static int job_count;
static pthread_mutex_t jobs_lock = PTHREAD_MUTEX_INITIALIZER;

static float load(const void* memory, uint64_t offset) {
  float value;
  scramble(&value, (const char*)memory + offset, 4);
  return value;
}

static void drain(void) {
  pthread_mutex_lock(&jobs_lock);
  for (Job* job = jobs; job < jobs + job_count; job++) {
    if (job->kind == CONVERT) scramble(job->to, job->from, job->size);
    if (job->kind == COPY) memmove(job->to, job->from, job->size);
    for (uint64_t at = 0; job->kind == ADD_SCALED && at < job->size; at += 4) {
      float sum = load(job->from, at) + (job->scale ? -load(job->scale, 0) : 1) * load(job->other, at);
      scramble((char*)job->to + at, &sum, 4);
    }
  }
  job_count = 0;
  pthread_mutex_unlock(&jobs_lock);
}

static void queue(Job job) {
  pthread_mutex_lock(&jobs_lock);
  if (job_count == sizeof jobs / sizeof *jobs) abort();
  jobs[job_count++] = job;
  pthread_mutex_unlock(&jobs_lock);
}

static void later_to_host(Dev d, SP_Stream q, void* to, const Mem* from, uint64_t n, TF_Status* s) {
  COUNT(probe.to_host), queue((Job){CONVERT, to, from->opaque, .size = n});
}
static void later_to_device(Dev d, SP_Stream q, Mem* to, const void* from, uint64_t n, TF_Status* s) {
  COUNT(probe.to_device), queue((Job){CONVERT, to->opaque, from, .size = n});
}
static void later_across(Dev d, SP_Stream q, Mem* to, const Mem* from, uint64_t n, TF_Status* s) {
  queue((Job){COPY, to->opaque, from->opaque, .size = n});
}
static void drain_for_event(Dev d, SP_Event event, TF_Status* s) { drain(); }
static void drain_all(Dev d, TF_Status* s) { drain(); }
static SE_EventStatus drain_for_status(Dev d, SP_Event event) { return drain(), SE_EVENT_COMPLETE; }
static TF_Bool drain_for_callback(Dev d, SP_Stream q, SE_StatusCallbackFn function, void* arg) {
  return drain(), callback(d, q, function, arg);
}
static void spoil(Dev d, Mem* m) {
  if (m->opaque && m->size) memset(m->opaque, 0x25, m->size);
  deallocate(d, m);
}
static void allocate_nothing(Dev d, uint64_t size, int64_t space, Mem* m) { m->opaque = NULL; }

static int has(const char* name) { return !strcmp(fault, name); }

static void new_lazy_executor(const SP_Platform* p, SE_CreateStreamExecutorParams* params, TF_Status* s) {
  SP_StreamExecutor* e = params->stream_executor;
  new_executor(p, params, s);
  e->memcpy_dtoh = later_to_host, e->memcpy_htod = later_to_device, e->memcpy_dtod = later_across;
  e->block_host_until_done = NULL, e->block_host_for_event = drain_for_event;
  e->synchronize_all_activity = drain_all, e->get_event_status = drain_for_status;
  e->host_callback = drain_for_callback, e->deallocate = spoil;
  if (has("no upload")) e->memcpy_htod = NULL;
  if (has("no memory")) e->allocate = allocate_nothing;
  if (has("short table")) e->struct_size = TF_OFFSET_OF_END(SP_StreamExecutor, memset32);
  if (has("older table")) e->struct_size = TF_OFFSET_OF_END(SP_StreamExecutor, host_callback);
}

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status) {
  init_host_simulator(params, status);
  params->platform->name = has("bad name") ? "Lazy2" : "LAZY_SIMULATOR";
  params->platform->type = has("taken type") ? "CPU" : "LAZY";
  params->platform->use_bfc_allocator = !has("no pool");
  params->platform_fns->create_stream_executor = new_lazy_executor;
  if (has("no size")) params->platform_fns->struct_size = 0;
  if (has("refuses")) TF_SetStatus(status, TF_UNAVAILABLE, "the driver is asleep");
}

static void sum_into(TF_OpKernelContext* ctx, TF_Tensor* a, TF_Tensor* b, TF_Tensor* sum) {
  COUNT(probe.computes);
  queue((Job){ADD_SCALED, TF_TensorData(sum), TF_TensorData(a), TF_TensorData(b), .size = TF_TensorByteSize(a)});
}
static void copy(TF_OpKernelContext* ctx, TF_Tensor* from, TF_Tensor* to) {
  queue((Job){COPY, TF_TensorData(to), TF_TensorData(from), .size = TF_TensorByteSize(from)});
}
static void increase(TF_OpKernelContext* ctx, TF_Tensor* value, TF_Tensor* by, int op) {
  sum_into(ctx, value, by, value);
}
static void end(TF_OpKernelContext* ctx, TF_Status* s) {
  if (TF_GetCode(s) != TF_OK) TF_OpKernelContext_Failure(ctx, s);
  probe.last_device = TF_GetDeviceId(ctx);
  TF_DeleteStatus(s);
}

/* For vectors of one length. */
static void add(void* state, TF_OpKernelContext* ctx) {
  TF_Status* s = TF_NewStatus();
  TF_Tensor *a, *b;
  TF_GetInput(ctx, 0, &a, s), TF_GetInput(ctx, 1, &b, s);
  int64_t length = TF_TensorElementCount(a);
  TF_Tensor* sum = TF_AllocateOutput(ctx, 0, TF_FLOAT, &length, 1, 4 * length, s);
  if (sum) sum_into(ctx, a, b, sum);
  TF_DeleteTensor(a), TF_DeleteTensor(b), TF_DeleteTensor(sum), end(ctx, s);
}
static void assign(void* state, TF_OpKernelContext* ctx) {
  TF_Status* s = TF_NewStatus();
  TF_AssignVariable(ctx, 0, 1, false, copy, s), end(ctx, s);
}
static void assign_add(void* state, TF_OpKernelContext* ctx) {
  TF_Status* s = TF_NewStatus();
  TF_AssignUpdateVariable(ctx, 0, 1, 0, 0, copy, increase, s), end(ctx, s);
}
static void descend(void* state, TF_OpKernelContext* ctx) {
  TF_Status* s = TF_NewStatus();
  TF_VariableInputLockHolder* holder;
  TF_Tensor *weights = NULL, *rate, *slope;
  TF_MaybeLockVariableInputMutexesInOrder(ctx, true, false, (int[]){0}, 1, copy, &holder, s);
  TF_GetInput(ctx, 1, &rate, s), TF_GetInput(ctx, 2, &slope, s);
  TF_GetInputTensorFromVariable(ctx, 0, true, false, false, copy, &weights, s);
  if (TF_GetCode(s) == TF_OK) {
    void* data = TF_TensorData(weights);
    COUNT(probe.computes);
    queue((Job){ADD_SCALED, data, data, TF_TensorData(slope), TF_TensorData(rate), TF_TensorByteSize(slope)});
  }
  TF_ReleaseVariableInputLockHolder(holder);
  TF_DeleteTensor(weights), TF_DeleteTensor(rate), TF_DeleteTensor(slope), end(ctx, s);
}
static void add_lists(void* state, TF_OpKernelContext* ctx) {
  TF_Status* s = TF_NewStatus();
  TF_AddNVariant(ctx, sum_into, s), end(ctx, s);
}

static void offer(const char* op, void (*compute)(void*, TF_OpKernelContext*), const char* attr,
                  TF_DataType type, const char* on_host) {
  TF_Status* s = TF_NewStatus();
  TF_KernelBuilder* kernel = TF_NewKernelBuilder(op, "LAZY", NULL, compute, NULL);
  TF_KernelBuilder_TypeConstraint(kernel, attr, type, s);
  if (on_host) TF_KernelBuilder_HostMemory(kernel, on_host);
  TF_RegisterKernelBuilder(op, kernel, s);
  TF_DeleteStatus(s);
}

void TF_InitKernel(void) {
  offer("AddV2", add, "T", TF_FLOAT, NULL);
  offer("AddN", add_lists, "T", TF_VARIANT, NULL);
  offer("AssignVariableOp", assign, "dtype", TF_FLOAT, "resource");
  offer("AssignAddVariableOp", assign_add, "dtype", TF_FLOAT, "resource");
  offer("ResourceApplyGradientDescent", descend, "T", TF_FLOAT, "var");
}
