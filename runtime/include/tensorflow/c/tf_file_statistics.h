/* What is known of a file. */
#ifndef RUNNEL_TENSORFLOW_C_TF_FILE_STATISTICS_H_
#define RUNNEL_TENSORFLOW_C_TF_FILE_STATISTICS_H_

#include <stdbool.h>
#include <stdint.h>

typedef struct TF_FileStatistics {
  int64_t length;     /* In bytes. */
  int64_t mtime_nsec; /* The last change, in nanoseconds from the Unix epoch. */
  bool is_directory;
} TF_FileStatistics;

#endif /* RUNNEL_TENSORFLOW_C_TF_FILE_STATISTICS_H_ */
