/* What only Runnel does with files: the cache, options, logging, and errors for null pointers. */
#include <fcntl.h>

#include "check_files.h"
#include "diskfs.h"
#include "probes.h"
#include "runnel/runnel.h"
#include "tensorflow/c/logging.h"

static void write_behind_the_library(const char* name, const char* text) {
  FILE* file = fopen(name, "w");
  fputs(text, file);
  fclose(file);
}

CHECK(reads_are_cached_until_the_file_changes) {
  setenv("RUNNEL_FILE_CACHE_SECONDS", "3600", 1);
  DiskfsProbe* probe = plugin_probe(plugin_path("diskfs"));
  probe->hides_times = 1;
  mount_plugin(plugin_path("diskfs"));
  put(on_disk("a"), "one", 3);
  EXPECT(holds(on_disk("a"), "one") && holds(on_disk("a"), "one"));
  EQ(probe->reads, 1);
  put(on_disk("a"), "two", 3);
  EXPECT(holds(on_disk("a"), "two"));
  write_behind_the_library("a", "three");
  EXPECT(holds(on_disk("a"), "three"));
  EQ(probe->reads, 3);
}

CHECK(the_cache_has_settings) {
  setenv("RUNNEL_FILE_CACHE_MB", "0", 1);
  DiskfsProbe* probe = plugin_probe(plugin_path("diskfs"));
  mount_plugin(plugin_path("diskfs"));
  put(on_disk("a"), "one", 3);
  EXPECT(holds(on_disk("a"), "one") && holds(on_disk("a"), "one"));
  EQ(probe->reads, 2);
}

CHECK(a_bad_setting_is_named) {
  setenv("RUNNEL_FILE_CACHE_MB", "plenty", 1);
  TF_RegisterFilesystemPlugin(plugin_path("diskfs"), s);
  ERROR(TF_INVALID_ARGUMENT, "RUNNEL_FILE_CACHE_MB");
}

CHECK(memory_regions_stand_in_for_random_access) {
  DiskfsProbe* probe = plugin_probe(plugin_path("diskfs"));
  probe->has_regions_only = 1;
  mount_plugin(plugin_path("diskfs"));
  put(on_disk("a"), "mapped", 6);
  EXPECT(holds(on_disk("a"), "mapped"));
  EQ(probe->reads, 0);
}

static void set_label(const char* plugin) {
  RNL_SetFilesystemOption("disk", "label", "early", s);
  ERROR(TF_NOT_FOUND, "disk");
  mount_plugin(plugin);
  RNL_SetFilesystemOption("disk", "label", "spare", s);
  OK();
  STREQ(((DiskfsProbe*)plugin_probe(plugin))->label, "spare");
  RNL_SetFilesystemOption("disk", "colour", "red", s);
  ERROR(TF_NOT_FOUND, "colour");
}
CHECK(options_reach_the_plugin) { set_label(plugin_path("diskfs")); }
CHECK(options_reach_a_plugin_with_transactions) { set_label(plugin_path("diskfs_2_20")); }

CHECK(deleting_a_tree_does_not_follow_links) {
  TF_CreateDir("kept", s);
  TF_CreateDir("doomed", s);
  put("kept/file", "safe", 4);
  EQ(symlink("../kept", "doomed/link"), 0);
  TF_DeleteRecursively("doomed", NULL, NULL, s);
  OK();
  EXPECT(access("doomed", F_OK) != 0 && holds("kept/file", "safe"));
}

CHECK(null_pointers_are_errors) {
  TF_CreateDir(NULL, s);
  ERROR(TF_INVALID_ARGUMENT, "path");
  TF_FileStat(".", NULL, s);
  ERROR(TF_INVALID_ARGUMENT, "stats");
  TF_NewWritableFile("a", NULL, s);
  ERROR(TF_INVALID_ARGUMENT, "file");
  TF_AppendWritableFile(NULL, "a", 1, s);
  ERROR(TF_INVALID_ARGUMENT, "file");
  TF_CloseWritableFile(NULL, s);
  ERROR(TF_INVALID_ARGUMENT, "file");
  TF_RegisterFilesystemPlugin(NULL, s);
  ERROR(TF_INVALID_ARGUMENT, "path");
  EXPECT(!TF_StringStreamNext(NULL, NULL) && !TF_StartThread(NULL, NULL, NULL, NULL));
  TF_JoinThread(NULL);
  TF_Log(TF_ERROR, NULL);
}

/* Returns the descriptor that stderr was. */
static int send_stderr_to(const char* name) {
  int original = dup(2);
  dup2(open(name, O_WRONLY | O_CREAT, 0666), 2);
  return original;
}

/* More numbers of each kind than there are registers for. */
CHECK(logging_formats_and_filters) {
  setenv("TF_CPP_MIN_LOG_LEVEL", "0", 1);
  setenv("TF_CPP_MAX_VLOG_LEVEL", "1", 1);
  int original = send_stderr_to("log");
  TF_Log(TF_WARNING, "%d %s %d %d %d %d %d %lld|%g %g %g %g %g %g %g %g %g %g", 1, "two", 3, 4, 5, 6, 7,
         1LL << 40, 0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5, 9.5);
  TF_VLog(1, "shown %d\n", 1);
  TF_VLog(2, "hidden");
  TF_DVLog(0, "%s", "also shown");
  TF_Log(TF_FATAL, "survived");
  dup2(original, 2);
  EXPECT(holds("log",
               "warning: 1 two 3 4 5 6 7 1099511627776|0.5 1.5 2.5 3.5 4.5 5.5 6.5 7.5 8.5 9.5\n"
               "info: shown 1\ninfo: also shown\nfatal: survived\n"));
}

CHECK(another_api_version_is_warned_of) {
  setenv("TF_CPP_MIN_LOG_LEVEL", "1", 1);
  ((MemfsProbe*)plugin_probe(plugin_path("memfs")))->api_offset = 1;
  int original = send_stderr_to("log");
  TF_Log(TF_INFO, "hidden");
  TF_RegisterFilesystemPlugin(plugin_path("memfs"), s);
  dup2(original, 2);
  OK();
  const char* log = TF_TString_GetDataPointer(TF_TensorData(apply_to_path("ReadFile", "log")));
  EXPECT(!strncmp(log, "warning: ", 9) && strstr(log, "API version 1"));
}
