// Adds up the parts of a product and applies its epilogue. With one part, it may work in place.

constexpr int THREADS = 256;

struct Args {
  const float* parts;
  float* output;
  Epilogue epilogue;
  unsigned count;
  int part_count, channels;
};

KERNEL(finish) {
  if (thread_number() >= args.count) return;
  const int element = thread_number();
  float sum = 0.0f;
  for (int part = 0; part < args.part_count; ++part) sum += args.parts[part * args.count + element];
  args.output[element] = args.epilogue(sum, element % args.channels, element);
}
