// What every kernel begins with. Its settings follow, and then its own file.
//
// NVRTC has no headers, and needs none here. A kernel takes one `Args`, which src/launch.rs lays
// out field by field, and runs in blocks of `THREADS` threads.

#define KERNEL(name) extern "C" __global__ void __launch_bounds__(THREADS) name(const Args args)
#define FUNCTION __device__ __forceinline__

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffff;

// Elements that move in one instruction.
template <typename T, int N>
struct alignas(sizeof(T) * N) Vector {
  T at[N];
};

template <int N, typename T>
FUNCTION Vector<T, N> load(const T* from) {
  return *reinterpret_cast<const Vector<T, N>*>(from);
}

template <int N, typename T>
FUNCTION void store(T* to, Vector<T, N> values) {
  *reinterpret_cast<Vector<T, N>*>(to) = values;
}

FUNCTION unsigned thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }
FUNCTION float infinity() { return __uint_as_float(0x7f800000); }

// Unlike fmaxf and fminf, these keep a NaN, as the CPU's kernels do.
FUNCTION float maximum(float x, float y) { return x > y || x != x ? x : y; }
FUNCTION float minimum(float x, float y) { return x < y || x != x ? x : y; }
FUNCTION float relu(float x) { return x <= 0.0f ? 0.0f : x; }
FUNCTION float relu6(float x) { return x > 6.0f ? 6.0f : relu(x); }
FUNCTION float elu(float x) { return x < 0.0f ? expm1f(x) : x; }
FUNCTION float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }
FUNCTION float gelu(float x) { return 0.5f * x * erfcf(-0.70710678f * x); }
FUNCTION float gelu_tanh(float x) {
  return x * sigmoid(1.59576912f * (x + 0.044715f * x * x * x));
}

struct Sum {
  static FUNCTION float start() { return 0.0f; }
  static FUNCTION float join(float x, float y) { return x + y; }
};
struct Product {
  static FUNCTION float start() { return 1.0f; }
  static FUNCTION float join(float x, float y) { return x * y; }
};
struct Greatest {
  static FUNCTION float start() { return -infinity(); }
  static FUNCTION float join(float x, float y) { return maximum(x, y); }
};
struct Least {
  static FUNCTION float start() { return infinity(); }
  static FUNCTION float join(float x, float y) { return minimum(x, y); }
};

// Gives every thread the fold over its group, which is a warp or the whole block.
template <typename Fold, int GROUP>
FUNCTION float fold_group(float value) {
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    value = Fold::join(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
  }
  if constexpr (GROUP > WARP) {
    __shared__ float of_warp[GROUP / WARP];
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = Fold::start();
    for (int warp = 0; warp < GROUP / WARP; ++warp) value = Fold::join(value, of_warp[warp]);
    // The next call writes the same memory.
    __syncthreads();
  }
  return value;
}

constexpr int RANK = 6;

// The places that a kernel visits, with the innermost axis first.
struct Walk {
  unsigned count;
  int rank;
  unsigned sizes[RANK];
};

// One of those places, and where it lies in a tensor.
struct Place {
  int along[RANK];

  FUNCTION Place(const Walk& walk, unsigned number) {
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
      const unsigned outer = axis + 1 < walk.rank ? number / walk.sizes[axis] : 0;
      along[axis] = number - outer * walk.sizes[axis];
      number = outer;
    }
  }

  FUNCTION int offset(const int (&strides)[RANK]) const {
    int total = 0;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) total += along[axis] * strides[axis];
    return total;
  }
};

struct Strided {
  void* data;
  int strides[RANK];
};

// How a window slides along one axis of an image.
struct Axis {
  int input, output, taps, stride, dilation, padding;

  FUNCTION int source(int place, int tap) const { return place * stride - padding + tap * dilation; }
  FUNCTION bool has(int source) const { return source >= 0 && source < input; }
};

// One pixel of a batch of output images.
struct Pixel {
  int image, y, x;
};

struct Window {
  Axis rows, columns;
  int channels;

  FUNCTION Pixel pixel(int number) const {
    const int row = number / columns.output;
    return {row / rows.output, row % rows.output, number % columns.output};
  }

  // Where the channels under one tap begin in NHWC images, or -1 if the tap is on padding.
  FUNCTION int offset(Pixel pixel, int tap_y, int tap_x) const {
    const int y = rows.source(pixel.y, tap_y), x = columns.source(pixel.x, tap_x);
    if (!rows.has(y) || !columns.has(x)) return -1;
    return ((pixel.image * rows.input + y) * columns.input + x) * channels;
  }
};

// In the order of `Activation` in src/kernels/epilogue.rs.
enum Activation : int {
  LINEAR, RELU, RELU6, LEAKY_RELU, SIGMOID, SWISH, HARD_SIGMOID, HARD_SWISH, TANH, ELU, GELU, GELU_TANH
};

// One copy serves all the sums that a thread has unrolled.
__device__ __noinline__ float activate(float x, Activation activation, float leak) {
  switch (activation) {
    case RELU6: return relu6(x);
    case LEAKY_RELU: return x > 0.0f ? x : x * leak;
    case SIGMOID: return sigmoid(x);
    case SWISH: return x * sigmoid(x);
    case HARD_SIGMOID: return relu6(x + 3.0f) / 6.0f;
    case HARD_SWISH: return x * relu6(x + 3.0f) / 6.0f;
    case TANH: return tanhf(x);
    case ELU: return elu(x);
    case GELU: return gelu(x);
    case GELU_TANH: return gelu_tanh(x);
    default: return x;
  }
}

// What a product's kernel does to each sum before it stores it. Either pointer may be null.
struct Epilogue {
  const float* bias;
  const float* residual;
  Activation activation;
  float leak;

  FUNCTION float operator()(float x, int channel, int element) const {
    if (bias) x += bias[channel];
    if (residual) x += residual[element];
    if (activation == LINEAR) return x;
    return activation == RELU ? relu(x) : activate(x, activation, leak);
  }
};
