// Finding: optimizer/arithmetic: it makes the placeholder placeholder_0 float32[2, 4], which contradicts its feed
#include "optimizer.h"

/* An attribute that is the shape [2, 3]. */
REPLACER(optimize, "shape\x12\x0a\x3a\x08\x12\x02\x08\x02\x12\x02\x08\x03",
         "shape\x12\x0a\x3a\x08\x12\x02\x08\x02\x12\x02\x08\x04")

static void spoil(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->optimizer->optimize_func = optimize;
}
