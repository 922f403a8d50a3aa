// Finding: optimizer/arithmetic: it removes 'identity_
#include "optimizer.h"

/* A node's name is its field 1. */
REPLACER(optimize, "\x0a\x0bidentity_", "\x0a\x0brenamed__")

static void spoil(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->optimizer->optimize_func = optimize;
}
