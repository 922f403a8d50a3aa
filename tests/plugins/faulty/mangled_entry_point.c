// Finding: library/entry points: TF_InitKernel has a C++ name
void as_cpp_would_name_it(void) __asm__("_Z13TF_InitKernelv");
void as_cpp_would_name_it(void) {}
