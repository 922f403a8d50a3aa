/* Gradients of eager ops. TensorFlow has no C functions for these. See docs/gradients.md. */
#ifndef RUNNEL_TAPE_H_
#define RUNNEL_TAPE_H_

#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/eager/c_api_experimental.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A record of the ops that one context executes on what is watched, on whichever thread. Any
 * number of tapes may record at once, and each sees the others compute gradients. */
typedef struct RNL_Tape RNL_Tape;

/* Returns a tape that is recording, or NULL on failure. Unless it is persistent, it gives gradients
 * only once, and frees its tensors as it does. It may outlive the context. */
TF_CAPI_EXPORT RNL_Tape* RNL_NewTape(TFE_Context* ctx, unsigned char persistent, TF_Status* status);
TF_CAPI_EXPORT void RNL_DeleteTape(RNL_Tape* tape);

/* Pauses with 0, and goes on with 1. */
TF_CAPI_EXPORT void RNL_TapeSetRecording(RNL_Tape* tape, unsigned char recording);

/* From now on, follows a tensor of floats or complex numbers, or every read of a variable through
 * any of its resource handles. */
TF_CAPI_EXPORT void RNL_TapeWatch(RNL_Tape* tape, TFE_TensorHandle* handle, TF_Status* status);

/* Sets gradients[i] to the gradient of the sum of all the targets' elements for sources[i], or to
 * NULL if none reaches it. A source is something watched, or the result of a recorded op.
 *
 * `seeds` has, for each target, the gradient that has reached it. NULL, for the array or for an
 * item, means ones.
 *
 * With `indices` NULL, each gradient has its source's shape. Otherwise one that comes only from
 * lookups stays sparse: indices[i] is then an int64 vector, and gradients[i] has a row for each
 * index. Rows with the same index add up, as ResourceScatterAdd has it. For the others, indices[i]
 * is NULL.
 *
 * The caller deletes the handles. On failure they are all NULL. An op on the way that has no
 * gradient is TF_NOT_FOUND, and asking a spent tape is TF_FAILED_PRECONDITION. */
TF_CAPI_EXPORT void RNL_TapeGradient(RNL_Tape* tape, TFE_TensorHandle* const* targets,
                                     TFE_TensorHandle* const* seeds, int num_targets,
                                     TFE_TensorHandle* const* sources, int num_sources,
                                     TFE_TensorHandle** gradients, TFE_TensorHandle** indices,
                                     TF_Status* status);

/* An op that ran, as its gradient function sees it. All of it is borrowed until that returns.
 * Only the library makes these, and may add to their end. */
typedef struct RNL_Backward {
  const char* name;         /* Of the op, or of the function that was called. */
  const TFE_OpAttrs* attrs; /* With the defaults and the inferred ones. */
  int num_inputs;
  int num_outputs;
  TFE_TensorHandle* const* inputs;
  TFE_TensorHandle* const* outputs;
  TFE_TensorHandle* const* upstream; /* The gradient of each output, or NULL if none reached it. */
  const unsigned char* wanted;       /* For each input, whether its gradient will be used. */
} RNL_Backward;

/* `gradients` has a NULL for each input. Replace those for which there is a gradient with handles
 * of the inputs' types and shapes. The library deletes them, also if `status` is set to an error,
 * so pass on a borrowed handle through TFE_TensorHandleCopySharingTensor. */
typedef void (*RNL_GradientFunction)(void* user_data, const RNL_Backward* call,
                                     TFE_TensorHandle** gradients, TF_Status* status);

/* Makes the context's tapes use `function` for the op or function called `name`, whenever that
 * runs from now on. NULL brings back the built-in gradient. `release`, unless it is NULL, gets
 * `user_data` once nothing can call `function` any more, also if this fails. */
TF_CAPI_EXPORT void RNL_ContextSetGradient(TFE_Context* ctx, const char* name,
                                           RNL_GradientFunction function, void* user_data,
                                           void (*release)(void* user_data), TF_Status* status);

/* Each writes up to `room` items of an attribute and returns how many it has, or -1 on failure. A
 * single value counts as a list of one. Bools and types read as ints. A string gets no NUL. */
TF_CAPI_EXPORT int RNL_OpAttrsGetInts(const TFE_OpAttrs* attrs, const char* name, int64_t* values,
                                      int room, TF_Status* status);
TF_CAPI_EXPORT int RNL_OpAttrsGetFloats(const TFE_OpAttrs* attrs, const char* name, float* values,
                                        int room, TF_Status* status);
TF_CAPI_EXPORT int RNL_OpAttrsGetString(const TFE_OpAttrs* attrs, const char* name, char* bytes,
                                        int room, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TAPE_H_ */
