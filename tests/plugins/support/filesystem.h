/* diskfs.c, for a plugin to spoil(). */
#define TF_InitPlugin init_well
#include "diskfs.c"
#undef TF_InitPlugin

static void spoil(TF_FilesystemPluginOps* ops);

void TF_InitPlugin(TF_FilesystemPluginInfo* info) {
  init_well(info);
  spoil(info->ops);
}
