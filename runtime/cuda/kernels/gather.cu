// From [outer, size, inner] to [outer, picks, inner]. The host has checked the indices.
//
// Settings: `Word`, the type that `inner` counts in.

constexpr int THREADS = 256;

struct Args {
  const Word* table;
  const int* indices;
  Word* output;
  unsigned count, size, picks, inner;
};

KERNEL(gather) {
  const unsigned number = thread_number();
  if (number >= args.count) return;
  const unsigned row = number / args.inner;
  // A table may have more elements than 32 bits can count.
  const unsigned long long outer = row / args.picks;
  const unsigned long long source = outer * args.size + args.indices[row % args.picks];
  args.output[number] = args.table[source * args.inner + number % args.inner];
}
