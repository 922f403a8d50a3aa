// Finding: filesystem/get_children: it gives ["disk:///
#include "filesystem.h"

static int list_paths(Fs fs, const char* path, char*** entries, TF_Status* status) {
  char pattern[4096];
  snprintf(pattern, sizeof pattern, "disk://%s/*", path);
  return get_children(fs, path, entries, status) < 0 ? -1 : get_matches(fs, pattern, entries, status);
}

static void spoil(TF_FilesystemPluginOps* ops) { ops->filesystem_ops->get_children = list_paths; }
