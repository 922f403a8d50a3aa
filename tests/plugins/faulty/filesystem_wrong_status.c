// Finding: filesystem/path_exists: for a missing path it gives UNKNOWN, not NOT_FOUND
#include "filesystem.h"

static void look(Fs fs, const char* path, TF_Status* status) {
  if (access(path, F_OK)) TF_SetStatus(status, TF_UNKNOWN, path);
}

static void spoil(TF_FilesystemPluginOps* ops) { ops->filesystem_ops->path_exists = look; }
