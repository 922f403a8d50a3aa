// The greatest value, or the mean, under a window over NHWC images. Padding does not count.
//
// Settings: WIDTH, the channels that one thread takes.

constexpr int THREADS = 256;

struct Args {
  const float* images;
  float* output;
  Window window;
  unsigned count;
  int is_mean;
};

KERNEL(pool) {
  if (thread_number() >= args.count) return;
  const Window& window = args.window;
  const int element = thread_number() * WIDTH, channel = element % window.channels;
  const Pixel pixel = window.pixel(element / window.channels);

  Vector<float, WIDTH> result;
#pragma unroll
  for (float& value : result.at) value = args.is_mean ? Sum::start() : Greatest::start();
  // A window may be far larger than the image.
  const int top = window.rows.source(pixel.y, 0), left = window.columns.source(pixel.x, 0);
  const int end_y = min(window.rows.taps, window.rows.input - top);
  const int end_x = min(window.columns.taps, window.columns.input - left);
  int seen = 0;
  for (int tap_y = max(0, -top); tap_y < end_y; ++tap_y) {
    for (int tap_x = max(0, -left); tap_x < end_x; ++tap_x, ++seen) {
      const auto x = load<WIDTH>(args.images + window.offset(pixel, tap_y, tap_x) + channel);
#pragma unroll
      for (int lane = 0; lane < WIDTH; ++lane) {
        float& value = result.at[lane];
        value = args.is_mean ? value + x.at[lane] : maximum(value, x.at[lane]);
      }
    }
  }
#pragma unroll
  for (float& value : result.at) value = args.is_mean ? value / seen : value;
  store(args.output + element, result);
}
