// Folds [outer, size, inner] to [outer, parts, inner], where a part is `part_size` of `size`.
//
// Settings: `Fold`. A block's threads form [rows, depth, columns], all powers of two: neighbours
// read neighbouring elements, and `depth` threads share each fold.

constexpr int THREADS = 256;

struct Args {
  const float* input;
  float* output;
  int outer, size, inner, parts, part_size, depth, columns;
  float divisor;
};

KERNEL(reduce) {
  __shared__ float partial[THREADS];
  const int thread = threadIdx.x, strips = (args.inner + args.columns - 1) / args.columns;
  const int level = thread / args.columns % args.depth, per_row = args.columns * args.depth;
  const int column = blockIdx.x % strips * args.columns + thread % args.columns;
  const int row = blockIdx.x / strips * (THREADS / per_row) + thread / per_row;
  const bool is_inside = column < args.inner && row < args.outer * args.parts;

  float value = Fold::start();
  if (is_inside) {
    const int start = row % args.parts * args.part_size;
    const int length = min(args.part_size, args.size - start);
    const float* first = args.input + (row / args.parts * args.size + start) * args.inner + column;
    for (int at = level; at < length; at += args.depth) {
      value = Fold::join(value, first[at * args.inner]);
    }
  }
  partial[thread] = value;
  for (int half = args.depth / 2; half > 0; half /= 2) {
    __syncthreads();
    if (level < half) {
      partial[thread] = Fold::join(partial[thread], partial[thread + half * args.columns]);
    }
  }
  if (is_inside && level == 0) {
    args.output[row * args.inner + column] = partial[thread] / args.divisor;
  }
}
