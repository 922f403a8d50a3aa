/* Looking at the graph that a run executed. */
#ifndef CHECK_OPTIMIZED_H
#define CHECK_OPTIMIZED_H
#include "check.h"

/* Takes the fed tensor. Returns the first of the RunMetadata's partition graphs. */
static inline Field optimized_run(TF_Session* sess, TF_Output feed, TF_Tensor* value, TF_Output what,
                                  TF_Tensor** result) {
  TF_Buffer* options = TF_NewBufferFromString("\x28\x01", 2); /* output_partition_graphs */
  TF_Buffer* metadata = TF_NewBuffer();
  TF_SessionRun(sess, options, &feed, &value, 1, &what, result, 1, NULL, 0, metadata, s);
  OK();
  TF_DeleteTensor(value);
  return field(bytes_of(metadata), 3);
}

static inline int count_of(Field graph, const char* op) {
  int count = 0;
  for (int i = 0; i < field_count(graph, 1); i++) count += field_is(field(field_at(graph, 1, i), 2), op);
  return count;
}
#endif
