// Finding: pjrt/registration: PJRT_Api lacks PJRT_Error_Destroy
#include <stddef.h>

static const size_t api[128] = {sizeof api};

const void* GetPjrtApi(void) { return api; }
