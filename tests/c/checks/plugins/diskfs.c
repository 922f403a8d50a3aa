/* Serves disk:///PATH from the local PATH, with all four tables. It has one option, "label". */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "diskfs.h"
#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"

DiskfsProbe probe;

typedef const TF_Filesystem* Fs;
typedef struct {
  void* data;
  size_t length;
} Region;

/* Sets the status from errno if a call has failed. */
static bool works(bool succeeded, const char* what, TF_Status* status) {
  if (!succeeded) TF_SetStatusFromIOError(status, errno, what);
  return succeeded;
}

static void describe(Fs fs, const char* path, TF_FileStatistics* stats, TF_Status* status) {
  struct stat found;
  if (!works(stat(path, &found) == 0, path, status)) return;
  stats->length = found.st_size;
  stats->mtime_nsec = probe.hides_times ? 0 : found.st_mtim.tv_sec * 1000000000LL + found.st_mtim.tv_nsec;
  stats->is_directory = S_ISDIR(found.st_mode);
}

static int64_t file_size(Fs fs, const char* path, TF_Status* status) {
  TF_FileStatistics stats = {-1, 0, false};
  describe(fs, path, &stats, status);
  errno = EISDIR;
  return works(!stats.is_directory, path, status) ? stats.length : -1;
}

/* ---- Open files: the state is the descriptor itself ---- */

#define DESCRIPTOR(file) ((int)(intptr_t)(file)->plugin_file)

static void* open_path(const char* path, int flags, TF_Status* status) {
  int descriptor = open(path, flags | O_CLOEXEC, 0666);
  works(descriptor >= 0, path, status);
  return (void*)(intptr_t)descriptor;
}

static void open_reader(Fs fs, const char* path, TF_RandomAccessFile* file, TF_Status* status) {
  if (file_size(fs, path, status) >= 0) file->plugin_file = open_path(path, O_RDONLY, status);
}
static void drop_reader(TF_RandomAccessFile* file) { close(DESCRIPTOR(file)); }
static int64_t read_at(const TF_RandomAccessFile* file, uint64_t offset, size_t n, char* buffer,
                       TF_Status* status) {
  __atomic_add_fetch(&probe.reads, 1, __ATOMIC_SEQ_CST);
  ssize_t count = pread(DESCRIPTOR(file), buffer, n, (off_t)offset);
  if (works(count >= 0, "read", status) && (size_t)count < n)
    TF_SetStatus(status, TF_OUT_OF_RANGE, "the file ends sooner");
  return count;
}

static void open_writer(Fs fs, const char* path, TF_WritableFile* file, TF_Status* status) {
  file->plugin_file = open_path(path, O_WRONLY | O_CREAT | O_TRUNC, status);
}
static void open_appender(Fs fs, const char* path, TF_WritableFile* file, TF_Status* status) {
  file->plugin_file = open_path(path, O_WRONLY | O_CREAT | O_APPEND, status);
}
static void drop_writer(TF_WritableFile* file) { close(DESCRIPTOR(file)); }
static void append(const TF_WritableFile* file, const char* buffer, size_t n, TF_Status* status) {
  errno = ENOSPC;
  works(write(DESCRIPTOR(file), buffer, n) == (ssize_t)n, "write", status);
}
static void finish(const TF_WritableFile* file, TF_Status* status) { /* Nothing is buffered. */ }
static int64_t tell(const TF_WritableFile* file, TF_Status* status) {
  return lseek(DESCRIPTOR(file), 0, SEEK_END);
}

static void open_region(Fs fs, const char* path, TF_ReadOnlyMemoryRegion* region, TF_Status* status) {
  int64_t length = file_size(fs, path, status);
  if (length < 0) return;
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  void* data = mmap(NULL, (size_t)length, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (works(data != MAP_FAILED, path, status)) {
    Region* state = (Region*)malloc(sizeof(Region));
    state->data = data;
    state->length = (size_t)length;
    region->plugin_memory_region = state;
  }
  close(descriptor);
}
static const void* region_data(const TF_ReadOnlyMemoryRegion* region) {
  return ((Region*)region->plugin_memory_region)->data;
}
static uint64_t region_length(const TF_ReadOnlyMemoryRegion* region) {
  return ((Region*)region->plugin_memory_region)->length;
}
static void drop_region(TF_ReadOnlyMemoryRegion* region) {
  munmap((void*)region_data(region), region_length(region));
  free(region->plugin_memory_region);
}

/* ---- Paths ---- */

static void init(TF_Filesystem* fs, TF_Status* status) {}
static void cleanup(TF_Filesystem* fs) {}
static char* translate(Fs fs, const char* uri) { return strdup(uri + strlen("disk://")); }

static void create_dir(Fs fs, const char* path, TF_Status* status) {
  works(mkdir(path, 0777) == 0, path, status);
}
static void delete_file(Fs fs, const char* path, TF_Status* status) {
  works(unlink(path) == 0, path, status);
}
static void delete_dir(Fs fs, const char* path, TF_Status* status) {
  works(rmdir(path) == 0, path, status);
}
static void path_exists(Fs fs, const char* path, TF_Status* status) {
  works(access(path, F_OK) == 0, path, status);
}
static bool paths_exist(Fs fs, char** paths, int count, TF_Status** statuses) {
  bool all = true;
  for (int i = 0; i < count; i++) {
    all &= access(paths[i], F_OK) == 0;
    if (statuses) path_exists(fs, paths[i], statuses[i]);
  }
  return all;
}
static void rename_file(Fs fs, const char* from, const char* to, TF_Status* status) {
  if (file_size(fs, from, status) >= 0) works(rename(from, to) == 0, to, status);
}

static int remove_entry(const char* path, const struct stat* found, int kind, struct FTW* walk) {
  return remove(path);
}
static void delete_tree(Fs fs, const char* path, uint64_t* files, uint64_t* folders, TF_Status* status) {
  *files = 0;
  *folders = !works(nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0, path, status);
}

static void add_entry(char*** entries, int index, const char* name) {
  *entries = (char**)realloc(index ? *entries : NULL, (size_t)(index + 1) * sizeof(char*));
  (*entries)[index] = strdup(name);
}
static int get_children(Fs fs, const char* path, char*** entries, TF_Status* status) {
  DIR* folder = opendir(path);
  if (!works(folder != NULL, path, status)) return -1;
  int count = 0;
  for (struct dirent* entry; (entry = readdir(folder));)
    if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..")) add_entry(entries, count++, entry->d_name);
  closedir(folder);
  return count;
}
/* Its pattern and its results are whole URIs. */
static int get_matches(Fs fs, const char* pattern, char*** entries, TF_Status* status) {
  glob_t found;
  int count = glob(pattern + strlen("disk://"), 0, NULL, &found) == 0 ? (int)found.gl_pathc : 0;
  for (int i = 0; i < count; i++) {
    char uri[4096];
    snprintf(uri, sizeof uri, "disk://%s", found.gl_pathv[i]);
    add_entry(entries, i, uri);
  }
  globfree(&found);
  return count;
}

static void set_option(Fs fs, const TF_Filesystem_Option* option, TF_Status* status) {
  const TF_Filesystem_Option_Value_Union* value = option->value->values;
  if (strcmp(option->name, "label"))
    TF_SetStatus(status, TF_NOT_FOUND, option->name);
  else
    snprintf(probe.label, sizeof probe.label, "%.*s", value->buffer_val.buf_length, value->buffer_val.buf);
}

#define NEW(Type) ((Type*)calloc(1, sizeof(Type)))

void TF_InitPlugin(TF_FilesystemPluginInfo* info) {
  info->plugin_memory_allocate = malloc;
  info->plugin_memory_free = free;
  info->num_schemes = 1;
  TF_FilesystemPluginOps* ops = info->ops = NEW(TF_FilesystemPluginOps);
  TF_SetFilesystemVersionMetadata(ops);
  ops->scheme = strdup("disk");

  ops->random_access_file_ops = NEW(TF_RandomAccessFileOps);
  ops->random_access_file_ops->cleanup = drop_reader;
  ops->random_access_file_ops->read = read_at;

  ops->writable_file_ops = NEW(TF_WritableFileOps);
  ops->writable_file_ops->cleanup = drop_writer;
  ops->writable_file_ops->append = append;
  ops->writable_file_ops->tell = tell;
  ops->writable_file_ops->close = finish;

  ops->read_only_memory_region_ops = NEW(TF_ReadOnlyMemoryRegionOps);
  ops->read_only_memory_region_ops->cleanup = drop_region;
  ops->read_only_memory_region_ops->data = region_data;
  ops->read_only_memory_region_ops->length = region_length;

  TF_FilesystemOps* fs = ops->filesystem_ops = NEW(TF_FilesystemOps);
  fs->init = init;
  fs->cleanup = cleanup;
  fs->new_random_access_file = probe.has_regions_only ? NULL : open_reader;
  fs->new_writable_file = open_writer;
  fs->new_appendable_file = open_appender;
  fs->new_read_only_memory_region_from_file = open_region;
  fs->create_dir = create_dir;
  fs->delete_file = delete_file;
  fs->delete_dir = delete_dir;
  fs->delete_recursively = delete_tree;
  fs->rename_file = rename_file;
  fs->path_exists = path_exists;
  fs->paths_exist = paths_exist;
  fs->stat = describe;
  fs->get_file_size = file_size;
  fs->translate_name = translate;
  fs->get_children = get_children;
  fs->get_matching_paths = get_matches;
  fs->set_filesystem_configuration_option = set_option;
}
