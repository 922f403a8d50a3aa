// Finding: library/entry points: TF_InitGraphPlugin is never called
void TF_InitGraphPlugin(void* params, void* status) {}
