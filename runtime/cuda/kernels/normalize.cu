// Layer normalization of each row; without centering, RMS normalization.
//
// Settings: GROUP, the threads that share a row: a warp, or the block.

constexpr int THREADS = 256;

struct Args {
  const float* input;
  // Either may be null.
  const float *scale, *offset;
  float* output;
  int rows, width, is_centered;
  float epsilon;
};

KERNEL(normalize) {
  const int row = blockIdx.x * (THREADS / GROUP) + threadIdx.x / GROUP, first = threadIdx.x % GROUP;
  if (row >= args.rows) return;
  const float* x = args.input + row * args.width;

  float mean = 0.0f, squares = 0.0f;
  if (args.is_centered) {
    for (int at = first; at < args.width; at += GROUP) mean += x[at];
    mean = fold_group<Sum, GROUP>(mean) / args.width;
  }
  for (int at = first; at < args.width; at += GROUP) squares += (x[at] - mean) * (x[at] - mean);
  const float gain = rsqrtf(fold_group<Sum, GROUP>(squares) / args.width + args.epsilon);
  for (int at = first; at < args.width; at += GROUP) {
    float y = (x[at] - mean) * gain;
    if (args.scale) y *= args.scale[at];
    if (args.offset) y += args.offset[at];
    args.output[row * args.width + at] = y;
  }
}
