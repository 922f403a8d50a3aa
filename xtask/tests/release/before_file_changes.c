/* Preloaded into tfci: runs `step` before each file is renamed or removed. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void spare_the_children(void) { unsetenv("LD_PRELOAD"); }

static void step(const char *path) {
  if (access(path, F_OK) == 0 && system("step file") == -1) abort();
}

int rename(const char *from, const char *to) {
  step(from);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *path) {
  step(path);
  return unlinkat(AT_FDCWD, path, 0);
}
