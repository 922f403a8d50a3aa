// Finding: optimizer/arithmetic: it crashed in optimize_func
#include "optimizer.h"

static void optimize(void* state, const TF_Buffer* in, const TF_GrapplerItem* item, TF_Buffer* out,
                     TF_Status* status) {
  ++*(volatile int*)state;
}

static void spoil(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->optimizer->optimize_func = optimize;
}
