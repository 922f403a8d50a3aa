// softmax(keep ? q.k * scale + bias : fill) v, with no matrix of scores in memory.
//
// Settings: FEATURES, a multiple of 32 that no head's size exceeds. A block takes 32 queries of one
// head, four to a warp, and goes through the keys 32 at a time, rescaling its sums as the greatest
// score grows.

constexpr int THREADS = 256, TILE = 32, ROWS = TILE / (THREADS / WARP);

// The strides are those of the batch, the head, the row and the column.
template <typename T>
struct Heads {
  T* data;
  int strides[4];

  FUNCTION T& at(int batch, int head, int row, int column) const {
    return data[batch * strides[0] + head * strides[1] + row * strides[2] + column * strides[3]];
  }
};

struct Args {
  // The data of `bias` and `keep` may be null.
  Heads<const float> query, key, value, bias;
  Heads<const unsigned char> keep;
  Heads<float> output;
  int heads, queries, keys, key_features, value_features;
  // Whether the weights are made zero, after the softmax, where `keep` is false.
  int clears_masked;
  float scale, fill;
};

// The extra column puts each row in another bank.
using Tile = float[TILE][FEATURES + 1];

struct Head {
  int batch, head;

  // Brings in the rows from `first` on, with zeros beyond the ends.
  FUNCTION void fill(Tile& tile, const Heads<const float>& from, int first, int rows, int columns) const {
    __syncthreads();
    for (int at = threadIdx.x; at < TILE * FEATURES; at += THREADS) {
      const int row = at / FEATURES, column = at % FEATURES;
      const bool is_inside = first + row < rows && column < columns;
      tile[row][column] = is_inside ? from.at(batch, head, first + row, column) : 0.0f;
    }
    __syncthreads();
  }

  FUNCTION bool is_masked(const Args& args, int query, int key) const {
    const bool is_inside = query < args.queries && key < args.keys;
    return is_inside && args.keep.data && !args.keep.at(batch, head, query, key);
  }

  FUNCTION float score(const Args& args, int query, int key, float product) const {
    if (query >= args.queries || key >= args.keys) return -infinity();
    return product * args.scale + (args.bias.data ? args.bias.at(batch, head, query, key) : 0.0f);
  }
};

KERNEL(attend) {
  __shared__ Tile queries, keys_or_values;
  __shared__ float weights[TILE][TILE];
  const int tiles = (args.queries + TILE - 1) / TILE, number = blockIdx.x / tiles;
  const Head head = {number / args.heads, number % args.heads};
  const int first_query = blockIdx.x % tiles * TILE;
  const int lane = threadIdx.x % WARP, first_row = threadIdx.x / WARP * ROWS;

  float tops[ROWS], totals[ROWS] = {}, sums[ROWS][FEATURES / WARP] = {};
#pragma unroll
  for (float& top : tops) top = Greatest::start();
  head.fill(queries, args.query, first_query, args.queries, args.key_features);

  for (int first_key = 0; first_key < args.keys; first_key += TILE) {
    // Here a lane stands for a key.
    head.fill(keys_or_values, args.key, first_key, args.keys, args.key_features);
    float products[ROWS] = {};
    for (int feature = 0; feature < args.key_features; ++feature) {
      const float key = keys_or_values[lane][feature];
#pragma unroll
      for (int row = 0; row < ROWS; ++row) products[row] += queries[first_row + row][feature] * key;
    }
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      const int query = first_query + first_row + row, key = first_key + lane;
      const bool is_masked = head.is_masked(args, query, key);
      const float score = is_masked ? args.fill : head.score(args, query, key, products[row]);
      const float top = maximum(tops[row], fold_group<Greatest, WARP>(score));
      // While every score is minus infinity, there is nothing to subtract.
      const float level = top == -infinity() ? 0.0f : top;
      const float weight = expf(score - level), decay = expf(tops[row] - level);
      weights[first_row + row][lane] = is_masked && args.clears_masked ? 0.0f : weight;
      totals[row] = totals[row] * decay + weight;
#pragma unroll
      for (float& sum : sums[row]) sum *= decay;
      tops[row] = top;
    }

    // And here for a feature.
    head.fill(keys_or_values, args.value, first_key, args.keys, args.value_features);
    for (int key = 0; key < TILE; ++key) {
#pragma unroll
      for (int part = 0; part < FEATURES / WARP; ++part) {
        const float value = keys_or_values[key][part * WARP + lane];
#pragma unroll
        for (int row = 0; row < ROWS; ++row) sums[row][part] += weights[first_row + row][key] * value;
      }
    }
  }

#pragma unroll
  for (int row = 0; row < ROWS; ++row) {
    float total = fold_group<Sum, WARP>(totals[row]);
    // A fill of minus infinity leaves no total for a row that is cleared in full.
    if (args.clears_masked && total == 0.0f) total = 1.0f;
    const int query = first_query + first_row + row;
#pragma unroll
    for (int part = 0; part < FEATURES / WARP; ++part) {
      const int feature = part * WARP + lane;
      if (query < args.queries && feature < args.value_features) {
        args.output.at(head.batch, head.head, query, feature) = sums[row][part] / total;
      }
    }
  }
}
