/* Variables and variants in a plugin's kernels. Its `copy` is called only when a value that is
 * shared must change on a device. */
#ifndef RUNNEL_TENSORFLOW_C_KERNELS_EXPERIMENTAL_H_
#define RUNNEL_TENSORFLOW_C_KERNELS_EXPERIMENTAL_H_

#include "tensorflow/c/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_VariableInputLockHolder TF_VariableInputLockHolder;
typedef struct TF_CoordinationServiceAgent TF_CoordinationServiceAgent;

TF_CAPI_EXPORT void TF_GetInputByName(
    TF_OpKernelContext* ctx, const char* name, TF_Tensor** tensor, TF_Status* status);
TF_CAPI_EXPORT bool TF_IsRefInput(TF_OpKernelContext* ctx, int i, TF_Status* status);

/* `num_dims` must be the rank, which TF_OpKernelConstruction_GetAttrSize gives. */
TF_CAPI_EXPORT void TF_OpKernelConstruction_GetAttrTensorShape(
    TF_OpKernelConstruction* ctx, const char* name, int64_t* dims, size_t num_dims,
    TF_Status* status);

/* ---- Variables. `variable` and `value` are the indices of inputs. ---- */

TF_CAPI_EXPORT void TF_AssignVariable(
    TF_OpKernelContext* ctx, int variable, int value, bool validate_shape,
    void (*copy)(TF_OpKernelContext* ctx, TF_Tensor* source, TF_Tensor* target), TF_Status* status);
TF_CAPI_EXPORT void TF_AssignRefVariable(
    TF_OpKernelContext* ctx, int variable, int output, int value, bool use_locking,
    bool validate_shape, void (*copy)(TF_OpKernelContext* ctx, TF_Tensor* source,
    TF_Tensor* target), TF_Status* status);

/* Locks the variable while `update` changes it in place. `op` is only passed on. */
TF_CAPI_EXPORT void TF_AssignUpdateVariable(
    TF_OpKernelContext* ctx, int variable, int value, int op, int is_variant,
    void (*copy)(TF_OpKernelContext* ctx, TF_Tensor* source, TF_Tensor* target),
    void (*update)(TF_OpKernelContext* ctx, TF_Tensor* target, TF_Tensor* value, int op),
    TF_Status* status);

/* Locks the variables until the holder is released or the kernel ends, whatever `do_lock` says. */
TF_CAPI_EXPORT void TF_MaybeLockVariableInputMutexesInOrder(
    TF_OpKernelContext* ctx, bool do_lock, bool sparse, const int* variables, size_t len,
    void (*copy)(TF_OpKernelContext* ctx, TF_Tensor* source, TF_Tensor* target),
    TF_VariableInputLockHolder** holder, TF_Status* status);
TF_CAPI_EXPORT void TF_ReleaseVariableInputLockHolder(TF_VariableInputLockHolder* holder);

/* The variable's own elements, which the kernel may change. */
TF_CAPI_EXPORT void TF_GetInputTensorFromVariable(
    TF_OpKernelContext* ctx, int variable, bool lock_held, bool is_variant, bool sparse,
    void (*copy)(TF_OpKernelContext* ctx, TF_Tensor* source, TF_Tensor* target), TF_Tensor** tensor,
    TF_Status* status);

TF_CAPI_EXPORT void TF_OpKernelContext_ForwardRefInputToRefOutput(
    TF_OpKernelContext* ctx, int32_t input, int32_t output);

/* Sets output 0 to a reference to a new variable, and to the last value of one. */
TF_CAPI_EXPORT void TF_TemporaryVariable(
    TF_OpKernelContext* ctx, TF_DataType type, const int64_t* dims, int num_dims,
    TF_StringView* name, void (*allocate)(TF_OpKernelContext*, TF_Tensor*, TF_DataType,
    const int64_t*, int, TF_Status*), TF_Status* status);
TF_CAPI_EXPORT void TF_DestroyTemporaryVariable(
    TF_OpKernelContext* ctx, int variable, TF_StringView* name, TF_Status* status);

/* ---- Lists and optionals. The callback fills `out` for each tensor inside. ---- */

TF_CAPI_EXPORT void TF_AddNVariant(
    TF_OpKernelContext* ctx, void (*add)(TF_OpKernelContext* ctx, TF_Tensor* a, TF_Tensor* b,
    TF_Tensor* out), TF_Status* status);
TF_CAPI_EXPORT void TF_ZerosLikeVariant(
    TF_OpKernelContext* ctx, void (*clear)(TF_OpKernelContext* ctx, TF_Tensor* input,
    TF_Tensor* out), TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_C_KERNELS_EXPERIMENTAL_H_ */
