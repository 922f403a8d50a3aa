// Convolves each channel of NHWC images with `multiplier` filters of its own.
//
// Settings: WIDTH, the output channels that one thread takes. More than one needs a multiplier of 1.

constexpr int THREADS = 256;

struct Args {
  const float *images, *filter;
  float* output;
  Epilogue epilogue;
  Window window;
  unsigned count;
  int multiplier;
};

KERNEL(depthwise) {
  if (thread_number() >= args.count) return;
  const Window& window = args.window;
  const int depth = window.channels * args.multiplier;
  const int element = thread_number() * WIDTH, channel = element % depth;
  const Pixel pixel = window.pixel(element / depth);
  const float* images = args.images + channel / args.multiplier;

  Vector<float, WIDTH> sums = {};
  for (int tap_y = 0; tap_y < window.rows.taps; ++tap_y) {
    for (int tap_x = 0; tap_x < window.columns.taps; ++tap_x) {
      const int offset = window.offset(pixel, tap_y, tap_x);
      if (offset < 0) continue;
      const int tap = tap_y * window.columns.taps + tap_x;
      const auto x = load<WIDTH>(images + offset);
      const auto weights = load<WIDTH>(args.filter + tap * depth + channel);
#pragma unroll
      for (int lane = 0; lane < WIDTH; ++lane) sums.at[lane] += x.at[lane] * weights.at[lane];
    }
  }
#pragma unroll
  for (int lane = 0; lane < WIDTH; ++lane) {
    sums.at[lane] = args.epilogue(sums.at[lane], channel + lane, element + lane);
  }
  store(args.output + element, sums);
}
