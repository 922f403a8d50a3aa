// Finding: optimizer/registration: TP_Optimizer.struct_size is 0
#include "optimizer.h"

static void spoil(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->optimizer->struct_size = 0;
}
