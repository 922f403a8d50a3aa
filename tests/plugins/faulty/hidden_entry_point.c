// Finding: library/entry points: TF_InitKernel is not exported
__attribute__((visibility("hidden"))) void TF_InitKernel(void) {}
