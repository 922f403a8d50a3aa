// Finding: optimizer/arithmetic: its output does not parse
#include "optimizer.h"

static void optimize(void* state, const TF_Buffer* in, const TF_GrapplerItem* item, TF_Buffer* out,
                     TF_Status* status) {
  copy(state, in, item, out, status);
  out->length = 5;
}

static void spoil(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->optimizer->optimize_func = optimize;
}
