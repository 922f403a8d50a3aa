// Finding: filesystem/registration: for the scheme 'disk': TF_RandomAccessFileOps lacks cleanup
#include "filesystem.h"

static void spoil(TF_FilesystemPluginOps* ops) { ops->random_access_file_ops->cleanup = NULL; }
