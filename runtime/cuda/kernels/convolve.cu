// Convolution of NHWC images as a product of [pixels, depth] and [depth, filters], where `depth`
// runs over taps and channels. The left matrix is never made: its tiles are read from the images.
//
// Settings: TILE_PIXELS, 64 or 128; USES_TF32, for the tensor cores; and HAS_WIDE_IMAGES and
// HAS_WIDE_FILTER, if channels and filters come in aligned fours.
//
// The grid is [pixel tiles, filter tiles, parts]. Each part sums `part_depth` of the depth into an
// output of its own, which gives a small image enough blocks to fill the GPU.

constexpr int TILE_FILTERS = 64, TILE_DEPTH = 32;
// A warp sums 32 pixels by 32 filters, as 2 by 4 fragments of 16 by 8.
constexpr int THREADS = TILE_PIXELS / 32 * (TILE_FILTERS / 32) * WARP;

using Four = Vector<float, 4>;
// The fours that each thread brings into the two tiles.
constexpr int IMAGE_LOADS = TILE_PIXELS * TILE_DEPTH / 4 / THREADS;
constexpr int FILTER_LOADS = TILE_DEPTH * TILE_FILTERS / 4 / THREADS;

struct Args {
  const float *images, *filter;
  float* output;
  Epilogue epilogue;
  Window window;
  int pixels, depth, filters, part_depth;
};

// The extra columns put the elements of a fragment in 32 different banks.
struct alignas(16) Tiles {
  float images[TILE_PIXELS][TILE_DEPTH + 4];
  float filter[TILE_DEPTH][TILE_FILTERS + 8];
};

#ifdef __CUDACC_RTC__
FUNCTION float round_to_tf32(float x) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return __uint_as_float(bits);
}

// sums += a b, for a 16 by 8 and an 8 by 8 matrix that are spread over a warp.
FUNCTION void multiply_fragments(float (&sums)[4], const float (&a)[4], const float (&b)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
        "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b[0])), "r"(__float_as_uint(b[1])));
}
#endif

// One thread's share of the next two tiles, which travels while the present ones are multiplied.
struct Loader {
  Pixel pixels[IMAGE_LOADS];
  Four images[IMAGE_LOADS], filter[FILTER_LOADS];

  static FUNCTION int image_row(int load) { return (load * THREADS + threadIdx.x) / (TILE_DEPTH / 4); }
  static FUNCTION int image_column() { return threadIdx.x % (TILE_DEPTH / 4) * 4; }
  static FUNCTION int filter_row(int load) { return (load * THREADS + threadIdx.x) / (TILE_FILTERS / 4); }
  static FUNCTION int filter_column() { return threadIdx.x % (TILE_FILTERS / 4) * 4; }

  FUNCTION explicit Loader(const Args& args) {
#pragma unroll
    for (int at = 0; at < IMAGE_LOADS; ++at) {
      // Rows beyond the end repeat the last, and are not stored.
      const int number = blockIdx.x * TILE_PIXELS + image_row(at);
      pixels[at] = args.window.pixel(min(number, args.pixels - 1));
    }
  }

  FUNCTION void fetch_images(const Args& args, int start, int end) {
    constexpr int STEP = HAS_WIDE_IMAGES ? 4 : 1;
    const Window& window = args.window;
#pragma unroll
    for (int first = 0; first < 4; first += STEP) {
      const int depth = start + image_column() + first, tap = depth / window.channels;
      const int tap_y = tap / window.columns.taps, tap_x = tap % window.columns.taps;
#pragma unroll
      for (int at = 0; at < IMAGE_LOADS; ++at) {
        const int offset = depth < end ? window.offset(pixels[at], tap_y, tap_x) : -1;
        Vector<float, STEP> values = {};
        if (offset >= 0) values = load<STEP>(args.images + offset + depth % window.channels);
#pragma unroll
        for (int lane = 0; lane < STEP; ++lane) images[at].at[first + lane] = values.at[lane];
      }
    }
  }

  FUNCTION void fetch_filter(const Args& args, int start, int end) {
    constexpr int STEP = HAS_WIDE_FILTER ? 4 : 1;
#pragma unroll
    for (int first = 0; first < 4; first += STEP) {
      const int column = blockIdx.y * TILE_FILTERS + filter_column() + first;
#pragma unroll
      for (int at = 0; at < FILTER_LOADS; ++at) {
        const int depth = start + filter_row(at);
        Vector<float, STEP> values = {};
        if (depth < end && column < args.filters) {
          values = load<STEP>(args.filter + depth * args.filters + column);
        }
#pragma unroll
        for (int lane = 0; lane < STEP; ++lane) filter[at].at[first + lane] = values.at[lane];
      }
    }
  }

  static FUNCTION void put(float* to, Four values) {
    if constexpr (USES_TF32) {
#pragma unroll
      for (float& value : values.at) value = round_to_tf32(value);
    }
    store(to, values);
  }

  FUNCTION void fill(Tiles& tiles) const {
#pragma unroll
    for (int at = 0; at < IMAGE_LOADS; ++at) put(&tiles.images[image_row(at)][image_column()], images[at]);
#pragma unroll
    for (int at = 0; at < FILTER_LOADS; ++at) put(&tiles.filter[filter_row(at)][filter_column()], filter[at]);
  }
};

// One thread's sums. Of each fragment it has rows `group` and `group + 8`, and columns `2 member`
// and `2 member + 1`, as the tensor cores prescribe.
struct Sums {
  float of[2][4][4] = {};
  const int group = threadIdx.x % WARP / 4, member = threadIdx.x % 4;
  const int top = threadIdx.x / WARP / 2 * 32, left = threadIdx.x / WARP % 2 * 32;

  FUNCTION int row(int fragment, int half) const { return top + fragment * 16 + half * 8 + group; }
  FUNCTION int column(int fragment) const { return left + fragment * 8 + member * 2; }

  FUNCTION void add_on_tensor_cores(const Tiles& tiles) {
#pragma unroll
    for (int depth = 0; depth < TILE_DEPTH; depth += 8) {
      const int near = depth + member, far = near + 4;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const auto &upper = tiles.images[row(i, 0)], &lower = tiles.images[row(i, 1)];
        const float a[4] = {upper[near], lower[near], upper[far], lower[far]};
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const int filter = left + j * 8 + group;
          const float b[2] = {tiles.filter[near][filter], tiles.filter[far][filter]};
          multiply_fragments(of[i][j], a, b);
        }
      }
    }
  }

  FUNCTION void add_in_full_precision(const Tiles& tiles) {
#pragma unroll 2
    for (int depth = 0; depth < TILE_DEPTH; ++depth) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float upper = tiles.images[row(i, 0)][depth], lower = tiles.images[row(i, 1)][depth];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const auto b = load<2>(&tiles.filter[depth][column(j)]);
          of[i][j][0] += upper * b.at[0];
          of[i][j][1] += upper * b.at[1];
          of[i][j][2] += lower * b.at[0];
          of[i][j][3] += lower * b.at[1];
        }
      }
    }
  }

  FUNCTION void write(const Args& args) const {
    constexpr int STEP = HAS_WIDE_FILTER ? 2 : 1;
    float* output = args.output + blockIdx.z * args.pixels * args.filters;
#pragma unroll
    for (int at = 0; at < 2 * 4 * 4; at += STEP) {
      const int i = at / 16, j = at / 4 % 4, corner = at % 4;
      const int pixel = blockIdx.x * TILE_PIXELS + row(i, corner / 2);
      const int filter = blockIdx.y * TILE_FILTERS + column(j) + corner % 2;
      if (pixel >= args.pixels || filter >= args.filters) continue;
      const int element = pixel * args.filters + filter;
      Vector<float, STEP> values;
#pragma unroll
      for (int lane = 0; lane < STEP; ++lane) {
        values.at[lane] = args.epilogue(of[i][j][corner + lane], filter + lane, element + lane);
      }
      store(output + element, values);
    }
  }
};

KERNEL(convolve) {
  __shared__ Tiles tiles;
  const int first = blockIdx.z * args.part_depth, end = min(first + args.part_depth, args.depth);
  Loader loader(args);
  Sums sums;
  loader.fetch_images(args, first, end);
  loader.fetch_filter(args, first, end);
  for (int start = first; start < end; start += TILE_DEPTH) {
    loader.fill(tiles);
    __syncthreads();
    loader.fetch_images(args, start + TILE_DEPTH, end);
    loader.fetch_filter(args, start + TILE_DEPTH, end);
    if constexpr (USES_TF32) {
      sums.add_on_tensor_cores(tiles);
    } else {
      sums.add_in_full_precision(tiles);
    }
    __syncthreads();
  }
  sums.write(args);
}
