// Finding: optimizer/arithmetic: optimize_func returns nothing
#include "optimizer.h"

static void optimize(void* state, const TF_Buffer* in, const TF_GrapplerItem* item, TF_Buffer* out,
                     TF_Status* status) {}

static void spoil(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->optimizer->optimize_func = optimize;
}
