// Copies one strided block to another: transposes, slices, joins, borders and fills.
//
// Settings: `Word`, the type that strides count in. A null source stands for zeros.

constexpr int THREADS = 256;

struct Args {
  Strided from, to;
  Walk walk;
};

KERNEL(copy) {
  if (thread_number() >= args.walk.count) return;
  const Place place(args.walk, thread_number());
  const Word* from = static_cast<const Word*>(args.from.data);
  static_cast<Word*>(args.to.data)[place.offset(args.to.strides)] =
      from ? from[place.offset(args.from.strides)] : Word{};
}
