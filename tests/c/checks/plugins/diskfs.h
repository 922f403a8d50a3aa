/* What diskfs.c exports as `probe`. */
#ifndef DISKFS_H
#define DISKFS_H
typedef struct {
  int has_regions_only; /* No new_random_access_file. */
  int hides_times;      /* Every file's time is 0. */
  int reads;
  char label[32];
} DiskfsProbe;
#endif
