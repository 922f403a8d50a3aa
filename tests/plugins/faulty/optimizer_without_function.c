// Finding: optimizer/registration: TP_Optimizer lacks optimize_func
#include "optimizer.h"

static void spoil(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->optimizer->optimize_func = NULL;
}
