/* Helpers for checks that define their ops and kernels themselves. */
#ifndef CHECK_KERNELS_H
#define CHECK_KERNELS_H
#include <string>

#include "check_devices.h"
#include "tensorflow/c/kernels_experimental.h"
#include "tensorflow/c/ops.h"

/* Each spec starts with '<' for an input, '>' for an output or '@' for an attribute. */
static inline TF_OpDefinitionBuilder* describe(const char* name, std::initializer_list<const char*> specs,
                                               void (*infer)(TF_ShapeInferenceContext*, TF_Status*) = TF_ShapeInferenceContextSetUnknownShape) {
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder(name);
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, infer);
  for (const char* spec : specs) {
    if (*spec == '<') TF_OpDefinitionBuilderAddInput(op, spec + 1);
    if (*spec == '>') TF_OpDefinitionBuilderAddOutput(op, spec + 1);
    if (*spec == '@') TF_OpDefinitionBuilderAddAttr(op, spec + 1);
  }
  return op;
}

static inline void add_kernel(TF_KernelBuilder* kernel) {
  TF_RegisterKernelBuilder("Kernel", kernel, s);
  OK();
}

/* A kernel may run on any thread, which then needs a status. */
#define KERNEL(...) [](void* state, TF_OpKernelContext* ctx) { if (!s) s = TF_NewStatus(); __VA_ARGS__ }

static inline void define(const char* name, std::initializer_list<const char*> specs,
                          void (*compute)(void*, TF_OpKernelContext*), void* (*create)(TF_OpKernelConstruction*) = NULL) {
  TF_RegisterOpDefinition(describe(name, specs), s);
  OK();
  add_kernel(TF_NewKernelBuilder(name, "CPU", create, compute, NULL));
}

static inline TF_Tensor* input(TF_OpKernelContext* ctx, int index) {
  TF_Tensor* tensor = NULL;
  TF_GetInput(ctx, index, &tensor, s);
  OK();
  return tensor;
}

static inline float* floats(TF_Tensor* tensor) { return (float*)TF_TensorData(tensor); }
static inline std::string text(TF_StringView view) { return std::string(view.data, view.len); }
#endif
