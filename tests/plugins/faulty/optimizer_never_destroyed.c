// Finding: optimizer/registration: TP_Optimizer has create_func without destroy_func
#include "optimizer.h"

static void* create(void) { return malloc(1); }

static void spoil(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->optimizer->create_func = create;
}
