// Finding: filesystem/read: for 5 bytes at 8 of a file of 11, it gives OK, not OUT_OF_RANGE
#include "filesystem.h"

static int64_t read_quietly(const TF_RandomAccessFile* file, uint64_t offset, size_t n, char* buffer,
                            TF_Status* status) {
  return pread(DESCRIPTOR(file), buffer, n, (off_t)offset);
}

static void spoil(TF_FilesystemPluginOps* ops) { ops->random_access_file_ops->read = read_quietly; }
