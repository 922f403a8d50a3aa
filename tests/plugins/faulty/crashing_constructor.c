// Finding: library/symbols: it crashed in its constructors
#include <stdlib.h>

__attribute__((constructor)) static void set_up(void) { abort(); }
void TF_InitKernel(void) {}
