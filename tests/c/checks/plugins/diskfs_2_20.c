/* diskfs.c with the table of TensorFlow 2.20, in which the options come six functions later. */
#define RNL_FILESYSTEM_TRANSACTIONS
#include "diskfs.c"
