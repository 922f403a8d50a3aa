// Finding: filesystem/registration: for the scheme 'disk': TF_WritableFileOps has ABI version 1
#include "filesystem.h"

static void spoil(TF_FilesystemPluginOps* ops) { ops->writable_file_ops_abi++; }
