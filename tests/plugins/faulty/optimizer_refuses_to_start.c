// Finding: optimizer/registration: TF_InitGraph gave UNAVAILABLE: no <licence> & no key
#include "optimizer.h"

static void spoil(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  TF_SetStatus(status, TF_UNAVAILABLE, "no <licence> & no key");
}
