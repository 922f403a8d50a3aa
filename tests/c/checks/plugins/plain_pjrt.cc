// host_pjrt.cc as a plugin that knows nothing of TensorFlow: GetPjrtApi is its only entry point.
#define PLAIN_PJRT
#include "host_pjrt.cc"
