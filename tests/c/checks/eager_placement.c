/* Where eager ops run: policies, soft placement, resources, packed handles and custom devices. */
#include "check_eager_more.h"

static int warnings;
static void count_copies(const char* line) { warnings += strstr(line, "CPU:1") != NULL; }

CHECK(int32_policy_copies_only_int32) {
  TFE_Context* ctx = context_with_two_cpus();
  TFE_ContextSetThreadLocalDevicePlacementPolicy(ctx, TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32);
  TENSOR(value(call_on(ctx, CPU1, "Neg", handle(i32("", "4")))), "", "-4");
  EXPECT(!call_on(ctx, CPU1, "Neg", handle(f32("", "4"))));
  ERROR(TF_INVALID_ARGUMENT, "CPU:1");
}

CHECK(placement_is_logged_while_switched_on) {
  TFE_Context* ctx = context_with_two_cpus();
  TF_RegisterLogListener(count_copies);
  call_on(ctx, CPU1, "Neg", handle(f32("", "4")));
  EQ(warnings, 0);
  TFE_ContextSetLogDevicePlacement(ctx, 1, s);
  call_on(ctx, CPU1, "Square", handle(f32("", "4")));
  EXPECT(warnings > 0);
}

CHECK(soft_placement_ignores_an_absent_device) {
  TFE_Context* ctx = context();
  TFE_TensorHandle* x = handle(f32("", "4"));
  TFE_ContextSetSoftDevicePlacement(ctx, 0, s);
  EXPECT(!call_on(ctx, "/device:ABSENT:0", "Neg", x));
  ERROR(TF_INVALID_ARGUMENT, "ABSENT");
  TFE_ContextSetSoftDevicePlacement(ctx, 1, s);
  STREQ(TFE_TensorHandleDeviceName(call_on(ctx, "/device:ABSENT:0", "Neg", x), s), CPU0);
}

CHECK(an_op_follows_its_resource) {
  TFE_Context* ctx = context_with_two_cpus();
  TFE_TensorHandle* read = read_variable(ctx, CPU0, variable(ctx, CPU1, "v", "5"));
  TENSOR(value(read), "", "5");
  STREQ(TFE_TensorHandleDeviceName(read, s), CPU1);
}

CHECK(logical_cpus_are_added_later) {
  TFE_Context* ctx = context();
  TF_Buffer* task = TF_NewBuffer();
  TFE_HostAddressSpace(ctx, task);
  EXPECT(field_is(bytes_of(task), "/job:localhost/replica:0/task:0"));
  TFE_SetLogicalCpuDevices(ctx, 2, "/job:localhost/replica:0/task:0", s);
  OK();
  STREQ(TFE_TensorHandleDeviceName(call_on(ctx, CPU1, "Neg", handle(f32("", "4"))), s), CPU1);
}

/* A custom device whose tensors wrap ordinary handles, and which counts what it does. */
#define CUSTOM "/job:localhost/replica:0/task:0/device:CUSTOM:0"
static int executed, wrapped, deleted;

static int wrapper_rank(void* inner, TF_Status* status) { return TFE_TensorHandleNumDims(inner, status); }
static int64_t wrapper_dim(void* inner, int axis, TF_Status* status) { return TFE_TensorHandleDim(inner, axis, status); }
static void wrapper_free(void* inner) {
  wrapped--;
  TFE_DeleteTensorHandle(inner);
}
static TFE_TensorHandle* wrap(TFE_Context* ctx, TFE_TensorHandle* inner, TF_Status* status) {
  TFE_CustomDeviceTensorHandleMethods methods = {TFE_CUSTOM_DEVICE_VERSION, wrapper_rank, wrapper_dim, wrapper_free};
  wrapped++;
  return TFE_NewCustomDeviceTensorHandle(ctx, CUSTOM, TFE_TensorHandleDataType(inner), inner, methods, status);
}
static TFE_TensorHandle* copy_to(TFE_Context* ctx, TFE_TensorHandle* h, TF_Status* status, void* info) {
  return wrap(ctx, TFE_TensorHandleCopySharingTensor(h, status), status);
}
static TFE_TensorHandle* copy_from(TFE_Context* ctx, TFE_TensorHandle* h, const char* to, TF_Status* status, void* info) {
  return TFE_TensorHandleCopyToDevice(TFE_TensorHandleDevicePointer(h, status), ctx, to, status);
}
static void forward(const TFE_Op* op, int* count, TFE_TensorHandle** outputs, TF_Status* status, void* info) {
  TFE_Context* ctx = TFE_OpGetContext(op, status);
  TFE_Op* real = TFE_NewOp(ctx, TFE_OpGetName(op, status), status);
  TFE_OpAddAttrs(real, TFE_OpGetAttrs(op));
  for (int i = 0; i < TFE_OpGetFlatInputCount(op, status); i++) {
    TFE_TensorHandle* input = TFE_OpGetFlatInput(op, i, status);
    int is_ours = !strcmp(TFE_TensorHandleDeviceName(input, status), CUSTOM);
    TFE_OpAddInput(real, is_ours ? TFE_TensorHandleDevicePointer(input, status) : input, status);
  }
  TFE_Execute(real, outputs, count, status);
  TFE_DeleteOp(real);
  for (int i = 0; TF_GetCode(status) == TF_OK && i < *count; i++) outputs[i] = wrap(ctx, outputs[i], status);
  executed++;
}
static void delete_device(void* info) { deleted++; }
static bool pins_all_but_square(const TFE_Op* op, TF_Status* status) {
  return strcmp(TFE_OpGetName(op, status), "Square") != 0;
}

static void register_custom(TFE_Context* ctx, const char* name) {
  TFE_CustomDevice device = {TFE_CUSTOM_DEVICE_VERSION, copy_to, copy_from, forward, delete_device, NULL, pins_all_but_square};
  TFE_RegisterCustomDevice(ctx, device, name, NULL, s);
}

CHECK(a_custom_device_takes_over_its_ops) {
  TFE_Context* ctx = context();
  register_custom(ctx, CUSTOM);
  EXPECT(TFE_IsCustomDevice(ctx, CUSTOM) && !TFE_IsCustomDevice(ctx, CPU0));
  TFE_TensorHandle *x = handle(f32("2", "1 2")), *there = TFE_TensorHandleCopyToDevice(x, ctx, CUSTOM, s);
  STREQ(TFE_TensorHandleDeviceName(there, s), CUSTOM);
  EQ(TFE_TensorHandleDim(there, 0, s), 2);
  TFE_TensorHandle *named = call_on(ctx, CUSTOM, "Neg", x), *pinned = call(ctx, "AddV2", there, x);
  EQ(executed, 2);
  TENSOR(value(named), "2", "-1 -2");
  TENSOR(value(TFE_TensorHandleCopyToDevice(pinned, ctx, CPU0, s)), "2", "2 4");
  EXPECT(!call(ctx, "MatMul", there, there));
  ERROR(TF_INVALID_ARGUMENT, "");
  TFE_TensorHandle* all[] = {there, named, pinned};
  for (int i = 0; i < 3; i++) TFE_DeleteTensorHandle(all[i]);
  EQ(wrapped, 0);
  TFE_DeleteContext(ctx);
  EQ(deleted, 1);
}

CHECK(a_custom_device_may_decline_an_op) {
  TFE_Context* ctx = context();
  register_custom(ctx, CUSTOM);
  TFE_TensorHandle* there = TFE_TensorHandleCopyToDevice(handle(f32("", "3")), ctx, CUSTOM, s);
  TENSOR(value(call_on(ctx, CPU0, "Square", there)), "", "9");
  EQ(executed, 0);
}

CHECK(a_custom_device_needs_a_new_full_name) {
  TFE_Context* ctx = context();
  register_custom(ctx, "/device:CUSTOM:0");
  ERROR(TF_INVALID_ARGUMENT, "CUSTOM");
  register_custom(ctx, CPU0);
  ERROR(TF_ALREADY_EXISTS, "CPU:0");
  register_custom(ctx, CUSTOM);
  register_custom(ctx, CUSTOM);
  ERROR(TF_ALREADY_EXISTS, "CUSTOM");
  EQ(deleted, 3);
}
