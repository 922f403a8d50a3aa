/* Helpers for the checks of kernels, devices and collectives. */
#ifndef CHECK_DEVICES_H
#define CHECK_DEVICES_H
#include "check_eager.h"
#include "probes.h"
#include "tensorflow/c/c_api_experimental.h"

static inline DeviceProbe* load_device(const char* path) {
  TF_Library* library = TF_LoadPluggableDeviceLibrary(path, s);
  OK();
  TF_DeletePluggableDeviceLibraryHandle(library);
  return (DeviceProbe*)plugin_probe(path);
}

static inline TF_Output on(const char* device, TF_OperationDescription* d) {
  TF_SetDevice(d, device);
  return finish(d);
}

static inline int device_total(TF_Session* sess) { return TF_DeviceListCount(TF_SessionListDevices(sess, s)); }

/* A float variable of any shape. */
static inline TF_Output variable(TF_Graph* g, const char* name) {
  TF_OperationDescription* d = TF_NewOperation(g, "VarHandleOp", name);
  TF_SetAttrType(d, "dtype", TF_FLOAT);
  TF_SetAttrShape(d, "shape", NULL, -1);
  TF_SetAttrString(d, "shared_name", name, strlen(name));
  return finish(d);
}

static inline TF_Output read_variable(TF_Graph* g, const char* name, TF_Output resource) {
  TF_OperationDescription* d = begin1(g, "ReadVariableOp", name, resource);
  TF_SetAttrType(d, "dtype", TF_FLOAT);
  return finish(d);
}

/* A list of the rows of a float matrix, and back. */
static inline TF_Output to_list(TF_Graph* g, const char* name, TF_Output matrix, TF_Output row_shape) {
  return op2(g, "TensorListFromTensor", name, matrix, row_shape);
}

static inline TF_Output from_list(TF_Graph* g, const char* name, TF_Output list, TF_Output row_shape) {
  TF_OperationDescription* d = begin2(g, "TensorListStack", name, list, row_shape);
  TF_SetAttrType(d, "element_dtype", TF_FLOAT);
  return finish(d);
}
#endif
