/* Executors and cancellation. */
#include "check_eager_more.h"

static void* expect_synchronous(void* ctx) {
  EXPECT(!TFE_ExecutorIsAsync(TFE_ContextGetExecutorForThread(ctx)));
  return NULL;
}

CHECK(an_executor_belongs_to_one_thread_and_keeps_order) {
  TFE_Context* ctx = context();
  TFE_Executor* executor = TFE_NewExecutor(true, true, 2);
  TFE_ContextSetExecutorForThread(ctx, executor);
  EXPECT(TFE_ExecutorIsAsync(TFE_ContextGetExecutorForThread(ctx)));
  pthread_t other;
  pthread_create(&other, NULL, expect_synchronous, ctx);
  pthread_join(other, NULL);
  TFE_TensorHandle *v = variable(ctx, "", "v", "0"), *one = handle(f32("", "1"));
  for (int i = 0; i < 100; i++) call(ctx, "AssignAddVariableOp", v, one);
  TENSOR(value(TFE_TensorHandleCopyToDevice(read_variable(ctx, "", v), ctx, CPU0, s)), "", "100");
}

CHECK(an_async_error_stops_later_ops_until_a_wait_clears_it) {
  TFE_Context* ctx = context();
  TFE_Executor* executor = TFE_NewExecutor(true, true, 0);
  TFE_ContextSetExecutorForThread(ctx, executor);
  TFE_TensorHandle *row = handle(f32("1 2", "1 2")), *bad = call(ctx, "MatMul", row, row);
  OK();
  TFE_ExecutorWaitForAllPendingNodes(executor, s);
  ERROR(TF_INVALID_ARGUMENT, "");
  TFE_TensorHandleNumDims(bad, s);
  ERROR(TF_INVALID_ARGUMENT, "");
  EXPECT(!call(ctx, "Neg", row, NULL));
  ERROR(TF_INVALID_ARGUMENT, "");
  TFE_ContextClearCaches(ctx);
  TFE_ExecutorClearError(executor);
  call(ctx, "MatMul", row, row);
  TFE_ContextAsyncWait(ctx, s);
  ERROR(TF_INVALID_ARGUMENT, "");
  TENSOR(value(call(ctx, "Neg", row, NULL)), "1 2", "-1 -2");
}

static int calls;
static void note_cancelling(void* manager) { calls += 1 + TFE_CancellationManagerIsCancelling(manager); }

CHECK(cancelling_runs_the_registered_callbacks_once) {
  TFE_CancellationManager* manager = TFE_NewCancellationManager();
  TFE_CancelCallback callback = {note_cancelling, manager};
  TFE_CancellationToken tokens[4];
  for (int i = 0; i < 4; i++) tokens[i] = TFE_CancellationManagerGetToken(manager);
  for (int i = 0; i < 3; i++) EXPECT(TFE_CancellationManagerRegisterCallback(manager, tokens[i], &callback, "note"));
  EXPECT(TFE_CancellationManagerDeregisterCallback(manager, tokens[0]));
  EXPECT(TFE_CancellationManagerTryDeregisterCallback(manager, tokens[1]));
  EXPECT(!TFE_CancellationManagerIsCancelled(manager));
  TFE_CancellationManagerStartCancel(manager);
  TFE_CancellationManagerStartCancel(manager);
  EQ(calls, 2);
  EXPECT(TFE_CancellationManagerIsCancelled(manager) && !TFE_CancellationManagerIsCancelling(manager));
  EXPECT(!TFE_CancellationManagerRegisterCallback(manager, tokens[3], &callback, "late"));
  EXPECT(!TFE_CancellationManagerDeregisterCallback(manager, tokens[2]));
  TFE_DeleteCancellationManager(manager);
  EQ(calls, 2);
}
