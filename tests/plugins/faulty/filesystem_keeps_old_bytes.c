// Finding: filesystem/new_writable_file: after writing over a longer file
#include "filesystem.h"

static void open_as_it_is(Fs fs, const char* path, TF_WritableFile* file, TF_Status* status) {
  file->plugin_file = open_path(path, O_WRONLY | O_CREAT, status);
}

static void spoil(TF_FilesystemPluginOps* ops) { ops->filesystem_ops->new_writable_file = open_as_it_is; }
