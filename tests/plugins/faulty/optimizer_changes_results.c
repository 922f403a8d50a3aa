// Finding: optimizer/arithmetic: the result 'identity_
#include "optimizer.h"

/* A node's op is its field 2. */
REPLACER(optimize, "\x12\x03Sub", "\x12\x03Mul")

static void spoil(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->optimizer->optimize_func = optimize;
}
