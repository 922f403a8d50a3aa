// Finding: optimizer/arithmetic: it hung in optimize_func
// Flags: --timeout 3
#include "optimizer.h"

#include <unistd.h>

static void optimize(void* state, const TF_Buffer* in, const TF_GrapplerItem* item, TF_Buffer* out,
                     TF_Status* status) {
  for (;;) pause();
}

static void spoil(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->optimizer->optimize_func = optimize;
}
