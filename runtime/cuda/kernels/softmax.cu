// The softmax of each row, or its logarithm.
//
// Settings: GROUP, the threads that share a row: a warp, or the block.

constexpr int THREADS = 256;

struct Args {
  const float* input;
  float* output;
  int rows, width, is_logarithm;
};

KERNEL(softmax) {
  const int row = blockIdx.x * (THREADS / GROUP) + threadIdx.x / GROUP, first = threadIdx.x % GROUP;
  if (row >= args.rows) return;
  const float* x = args.input + row * args.width;
  float* y = args.output + row * args.width;

  float top = Greatest::start(), total = 0.0f;
  for (int at = first; at < args.width; at += GROUP) top = maximum(top, x[at]);
  top = fold_group<Greatest, GROUP>(top);
  for (int at = first; at < args.width; at += GROUP) total += expf(x[at] - top);
  total = fold_group<Sum, GROUP>(total);
  for (int at = first; at < args.width; at += GROUP) {
    y[at] = args.is_logarithm ? x[at] - top - logf(total) : expf(x[at] - top) / total;
  }
}
