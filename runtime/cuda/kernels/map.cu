// Applies a generated `compute(x, y)` to each element of broadcast inputs.
//
// Settings: INPUTS and OUTPUTS; BOOL_INPUTS and BOOL_OUTPUTS, with a bit for each that holds
// bools; and WIDTH, the elements that one thread takes. If that is more than one, each input is
// either dense or constant along the innermost axis.

constexpr int THREADS = 256;

struct Args {
  Strided inputs[INPUTS];
  void* outputs[OUTPUTS];
  Walk walk;
};

template <typename T>
FUNCTION void read(const Strided& input, const Place& place, float (&values)[WIDTH]) {
  const T* first = static_cast<const T*>(input.data) + place.offset(input.strides);
  if (input.strides[0] == 0) {
    const T value = *first;
#pragma unroll
    for (int lane = 0; lane < WIDTH; ++lane) values[lane] = value;
  } else {
    const auto vector = load<WIDTH>(first);
#pragma unroll
    for (int lane = 0; lane < WIDTH; ++lane) values[lane] = vector.at[lane];
  }
}

template <typename T>
FUNCTION void write(void* output, const float (&values)[WIDTH]) {
  Vector<T, WIDTH> vector;
#pragma unroll
  for (int lane = 0; lane < WIDTH; ++lane) vector.at[lane] = values[lane];
  store(static_cast<T*>(output) + thread_number() * WIDTH, vector);
}

KERNEL(map) {
  if (thread_number() >= args.walk.count) return;
  const Place place(args.walk, thread_number());
  float inputs[INPUTS][WIDTH], outputs[OUTPUTS][WIDTH];
#pragma unroll
  for (int input = 0; input < INPUTS; ++input) {
    if (BOOL_INPUTS >> input & 1) {
      read<unsigned char>(args.inputs[input], place, inputs[input]);
    } else {
      read<float>(args.inputs[input], place, inputs[input]);
    }
  }
#pragma unroll
  for (int lane = 0; lane < WIDTH; ++lane) {
    float x[INPUTS], y[OUTPUTS];
#pragma unroll
    for (int input = 0; input < INPUTS; ++input) x[input] = inputs[input][lane];
    compute(x, y);
#pragma unroll
    for (int output = 0; output < OUTPUTS; ++output) outputs[output][lane] = y[output];
  }
#pragma unroll
  for (int output = 0; output < OUTPUTS; ++output) {
    if (BOOL_OUTPUTS >> output & 1) {
      write<unsigned char>(args.outputs[output], outputs[output]);
    } else {
      write<float>(args.outputs[output], outputs[output]);
    }
  }
}
