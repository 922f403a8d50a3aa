/* Runs the tier 1 models that TensorFlow saved, and compares with the answers that it recorded.
 * tests/conformance/README.md describes the files. */
#include <math.h>

#include "check.h"
#include "json.h"

enum { MAX_RANK = 8, MAX_TENSORS = 16 };

/* The bytes that the cases' spans point into. */
static TF_Buffer* blob;

static void release(void* data, size_t length) {
  (void)length;
  free(data);
}

/* A NUL follows the contents. */
static TF_Buffer* read_file(const char* name) {
  FILE* file = fopen(model_path(name), "rb");
  if (!file) FAIL("cannot open %s", model_path(name));
  EXPECT(fseek(file, 0, SEEK_END) == 0);
  size_t length = (size_t)ftell(file);
  rewind(file);
  char* data = calloc(length + 1, 1);
  EXPECT(data && fread(data, 1, length, file) == length);
  fclose(file);
  TF_Buffer* buffer = TF_NewBuffer();
  *buffer = (TF_Buffer){data, length, release};
  return buffer;
}

static TF_DataType dtype_named(const char* name) {
  if (!strcmp(name, "float32")) return TF_FLOAT;
  if (!strcmp(name, "float64")) return TF_DOUBLE;
  if (!strcmp(name, "int32")) return TF_INT32;
  if (!strcmp(name, "int64")) return TF_INT64;
  if (!strcmp(name, "uint8")) return TF_UINT8;
  FAIL("this program cannot read %s tensors", name);
}

static TF_Tensor* recorded_tensor(const char* entry) {
  int64_t dims[MAX_RANK];
  int rank = 0;
  JSON_EACH(size, json_get(entry, "shape")) {
    EXPECT(rank < MAX_RANK);
    dims[rank++] = atoll(size);
  }
  size_t offset, size;
  EXPECT(sscanf(json_get(entry, "at"), "[%zu,%zu]", &offset, &size) == 2);
  TF_DataType dtype = dtype_named(json_text(json_get(entry, "dtype")));
  TF_Tensor* tensor = TF_AllocateTensor(dtype, dims, rank, size);
  EXPECT(tensor && offset + size <= blob->length);
  if (size) memcpy(TF_TensorData(tensor), (const char*)blob->data + offset, size);
  return tensor;
}

/* A long double holds any of these exactly. */
static long double element(const TF_Tensor* tensor, int64_t index) {
  const void* data = TF_TensorData(tensor);
  switch (TF_TensorType(tensor)) {
    case TF_FLOAT: return ((const float*)data)[index];
    case TF_DOUBLE: return ((const double*)data)[index];
    case TF_INT32: return ((const int32_t*)data)[index];
    case TF_INT64: return ((const int64_t*)data)[index];
    default: return ((const uint8_t*)data)[index];
  }
}

static void expect_recorded(const TF_Tensor* got, const char* name, const char* entry) {
  TF_Tensor* want = recorded_tensor(entry);
  const char* tolerance = json_get(entry, "tol");
  double rtol = 0, atol = 0;
  if (tolerance) EXPECT(sscanf(tolerance, "[%lf,%lf]", &rtol, &atol) == 2);
  EXPECT(TF_TensorType(got) == TF_TensorType(want) && TF_NumDims(got) == TF_NumDims(want));
  for (int axis = 0; axis < TF_NumDims(want); axis++) {
    EXPECT(TF_Dim(got, axis) == TF_Dim(want, axis));
  }
  for (int64_t i = 0; i < TF_TensorElementCount(want); i++) {
    long double a = element(got, i), b = element(want, i);
    if (a != b && !(isfinite((double)b) && fabsl(a - b) <= atol + rtol * fabsl(b))) {
      FAIL("%s[%lld] is %Lg, but TensorFlow gave %Lg", json_text(name), (long long)i, a, b);
    }
  }
  TF_DeleteTensor(want);
}

static TF_Output output_named(TF_Graph* graph, const char* string) {
  char *name = json_text(string), *colon = strchr(name, ':');
  if (colon) *colon = '\0';
  return output_of(graph, name, colon ? atoi(colon + 1) : 0);
}

static void run_step(TF_Session* session, TF_Graph* graph, const char* step) {
  TF_Output inputs[MAX_TENSORS], outputs[MAX_TENSORS];
  TF_Tensor *values[MAX_TENSORS], *results[MAX_TENSORS];
  const TF_Operation* targets[MAX_TENSORS];
  int fed = 0, fetched = 0, targeted = 0, compared = 0;
  JSON_EACH(name, json_get(step, "feeds")) {
    EXPECT(fed < MAX_TENSORS);
    inputs[fed] = output_named(graph, name);
    values[fed++] = recorded_tensor(json_value(name));
  }
  JSON_EACH(name, json_get(step, "fetches")) {
    EXPECT(fetched < MAX_TENSORS);
    outputs[fetched++] = output_named(graph, name);
  }
  JSON_EACH(name, json_get(step, "targets")) {
    EXPECT(targeted < MAX_TENSORS);
    targets[targeted++] = output_named(graph, name).oper;
  }
  EXPECT(fetched + targeted > 0);
  TF_SessionRun(session, NULL, inputs, values, fed, outputs, results, fetched, targets, targeted,
                NULL, status);
  EXPECT_OK();
  JSON_EACH(name, json_get(step, "fetches")) {
    expect_recorded(results[compared++], name, json_value(name));
  }
  while (fed > 0) TF_DeleteTensor(values[--fed]);
  while (fetched > 0) TF_DeleteTensor(results[--fetched]);
}

static void run_model(const char* model) {
  TF_Graph* graph = TF_NewGraph();
  TF_Session* session;
  if (json_get(model, "saved_model")) {
    session = load_model(json_text(json_get(model, "saved_model")), graph, NULL);
    EXPECT_OK();
  } else {
    import_into(graph, read_file(json_text(json_get(model, "graph_file"))));
    EXPECT_OK();
    session = new_session(graph);
  }
  EXPECT(json_first(json_get(model, "steps")));
  JSON_EACH(step, json_get(model, "steps")) run_step(session, graph, step);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

int main(int argc, char** argv) {
  int checks_run = 0;
  start(argc, argv);
  TF_Buffer* models = read_file("models.jsonl");
  blob = read_file("models.bin");
  for (char* model = strtok((char*)models->data, "\n"); model; model = strtok(NULL, "\n")) {
    if (atoi(json_get(model, "tier")) != 1) continue;
    const char* name = json_text(json_get(model, "name"));
    if (argc == 2) {
      puts(name);
    } else if (!strcmp(name, argv[2])) {
      run_model(model);
      checks_run++;
    }
  }
  TF_DeleteBuffer(blob);
  TF_DeleteBuffer(models);
  return finish(argc, argv, checks_run);
}
