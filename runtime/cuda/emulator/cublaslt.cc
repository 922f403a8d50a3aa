// cuBLASLt's product of column-major float matrices, with the rules that its manual gives.

#include <cmath>
#include <cstring>

#include "emulator.h"

using namespace emulator;

struct Operation {
  cublasComputeType_t compute;
  int32_t transposes[2] = {CUBLAS_OP_N, CUBLAS_OP_N};
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const float* bias = nullptr;
};

struct Layout {
  int64_t rows, columns, leading;
  int32_t batches = 1;
  int64_t batch_stride = 0;

  size_t bytes() const { return 4 * ((batches - 1) * batch_stride + (columns - 1) * leading + rows); }
  int64_t at(int64_t batch, int64_t row, int64_t column, bool is_transposed = false) const {
    return batch * batch_stride + (is_transposed ? row * leading + column : column * leading + row);
  }
};

struct Preference {
  uint64_t workspace = 0;
  uint32_t alignments[4] = {256, 256, 256, 256};
};

namespace {

// An algorithm needs all that it was offered.
struct Algorithm {
  Preference needs;
  uintptr_t bias_alignment;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

cublasStatus_t refuse(const char* why) {
  Turn my_turn(turn);
  complain(why);
  return CUBLAS_STATUS_INVALID_VALUE;
}

template <typename T>
cublasStatus_t set(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof field) return refuse("an attribute has the wrong size");
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Handle, typename T>
cublasStatus_t create(Handle* handle, const T& value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t destroy(T& value) {
  delete &value;
  return CUBLAS_STATUS_SUCCESS;
}

Operation& open(cublasLtMatmulDesc_t handle) { return *reinterpret_cast<Operation*>(handle); }
Layout& open(cublasLtMatrixLayout_t handle) { return *reinterpret_cast<Layout*>(handle); }
Preference& open(cublasLtMatmulPreference_t handle) { return *reinterpret_cast<Preference*>(handle); }

// d = epilogue(alpha a b + beta c)
struct Product {
  Operation operation;
  Layout a, b, c, d;

  int64_t depth() const { return operation.transposes[0] ? a.rows : a.columns; }

  bool fits() const {
    const auto [a_turns, b_turns] = operation.transposes;
    return d.rows == (a_turns ? a.columns : a.rows) && d.columns == (b_turns ? b.rows : b.columns) &&
           depth() == (b_turns ? b.columns : b.rows) && c.rows == d.rows && c.columns == d.columns &&
           a.batches == d.batches && b.batches == d.batches && c.batches == d.batches &&
           (d.batches == 1 || d.batch_stride >= d.leading * d.columns);
  }

  float sum(const float* left, const float* right, int64_t batch, int64_t row, int64_t column) const {
    const bool rounds = operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    double total = 0;
    for (int64_t k = 0; k < depth(); ++k) {
      const float x = left[a.at(batch, row, k, operation.transposes[0])];
      const float y = right[b.at(batch, k, column, operation.transposes[1])];
      total += rounds ? emulator_round_to_tf32(x) * emulator_round_to_tf32(y) : x * y;
    }
    return total;
  }

  void run(float alpha, const float* left, const float* right, float beta, const float* added, float* output) const {
    for (int64_t batch = 0; batch < d.batches; ++batch) {
      for (int64_t column = 0; column < d.columns; ++column) {
        for (int64_t row = 0; row < d.rows; ++row) {
          float value = alpha * sum(left, right, batch, row, column);
          if (beta != 0) value += beta * added[c.at(batch, row, column)];
          if (operation.epilogue & CUBLASLT_EPILOGUE_BIAS) value += operation.bias[row];
          if (operation.epilogue & CUBLASLT_EPILOGUE_RELU && value < 0) value = 0;
          output[d.at(batch, row, column)] = value;
        }
      }
    }
  }
};

}  // namespace

extern "C" {

size_t cublasLtGetVersion() { return 120000; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return has_context() ? create(handle, 0) : refuse("cublasLtCreate has no current context");
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute, cudaDataType_t scale) {
  const bool is_float = compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  return is_float && scale == CUDA_R_32F ? create(handle, Operation{compute}) : refuse(__func__);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return set(open(handle).transposes[0], value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return set(open(handle).transposes[1], value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return set(open(handle).epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return set(open(handle).bias, value, bytes);
    default: return refuse(__func__);
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType_t type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  if (type != CUDA_R_32F || rows == 0 || columns == 0 || leading < int64_t(rows)) return refuse(__func__);
  return create(handle, Layout{int64_t(rows), int64_t(columns), leading});
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle, cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return set(open(handle).batches, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return set(open(handle).batch_stride, value, bytes);
    default: return refuse(__func__);
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) { return create(handle, Preference{}); }

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return set(open(handle).workspace, value, bytes);
  const unsigned matrix = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  return matrix < 4 ? set(open(handle).alignments[matrix], value, bytes) : refuse(__func__);
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return destroy(open(handle)); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) { return destroy(open(handle)); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) { return destroy(open(handle)); }

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                                              cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  const Product product = {open(operation), open(a), open(b), open(c), open(d)};
  if (!has_context() || wanted < 1 || !product.fits()) return refuse(__func__);
  *found = 0;
  // The real library has no epilogue for some shapes. Which ones is its own affair.
  if (product.operation.epilogue != CUBLASLT_EPILOGUE_DEFAULT && product.d.rows % 2 == 1) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const uintptr_t bias = uintptr_t(product.operation.bias) | 256;
  const Algorithm algorithm = {open(preference), bias & -bias};
  results[(*found)++] = {{}, algorithm.needs.workspace, CUBLAS_STATUS_SUCCESS, 1, {}};
  std::memcpy(&results[0].algo, &algorithm, sizeof algorithm);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen, void* workspace,
                              size_t workspace_bytes, CUstream stream) {
  Turn my_turn(turn);
  const Product product = {open(operation), open(a_layout), open(b_layout), open(c_layout), open(d_layout)};
  const float* bias = product.operation.bias;
  const bool has_bias = product.operation.epilogue & CUBLASLT_EPILOGUE_BIAS;
  const Algorithm& algorithm = *reinterpret_cast<const Algorithm*>(chosen);
  if (!product.fits() || workspace_bytes < algorithm.needs.workspace) return refuse(__func__);

  const struct {
    const void* start;
    size_t bytes, alignment;
  } operands[] = {
      {a, product.a.bytes(), algorithm.needs.alignments[0]},
      {b, product.b.bytes(), algorithm.needs.alignments[1]},
      {c, product.c.bytes(), algorithm.needs.alignments[2]},
      {d, product.d.bytes(), algorithm.needs.alignments[3]},
      {bias, has_bias ? size_t(4 * product.d.rows) : 0, algorithm.bias_alignment},
      {workspace, workspace_bytes, 256},
  };
  const float gain = *static_cast<const float*>(alpha), kept = *static_cast<const float*>(beta);
  const CUresult queued = enqueue(stream, [=](int device) {
    for (const auto& [start, bytes, alignment] : operands) {
      if (uintptr_t(start) % alignment != 0) throw Fault{"a product's operand is misaligned"};
      if (bytes && !is_allocated(uintptr_t(start), bytes, device)) throw Fault{"a product went outside its allocations"};
    }
    if (skips_arithmetic) return;
    if (workspace) std::memset(workspace, 0xff, std::min(workspace_bytes, size_t{4096}));
    product.run(gain, static_cast<const float*>(a), static_cast<const float*>(b), kept,
                static_cast<const float*>(c), static_cast<float*>(d));
  });
  return queued == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
}
