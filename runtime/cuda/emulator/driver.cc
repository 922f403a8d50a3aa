// The driver API. A stream does nothing until it is waited for, which is as late as a real one may.
//
// It is stricter than a driver wherever a driver would let a mistake pass by luck.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "emulator.h"

using namespace emulator;
using Work = std::vector<std::function<void(int)>>;

struct CUctx_st {
  int device;
  // After a fault, every wait fails.
  bool has_faulted = false;
};
struct CUstream_st {
  CUcontext context;
  Work queued;
  std::optional<Work> captured;
};
struct CUmod_st {
  CUcontext context;
  const EmulatedKernel* kernel;
};
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st {
  Work work;
};

namespace {

std::vector<CUctx_st>& contexts = *new std::vector<CUctx_st>;
std::map<const char*, size_t>& pinned = *new std::map<const char*, size_t>;
std::map<std::string, long>& counts = *new std::map<std::string, long>;
thread_local CUcontext context_stack[8];
thread_local size_t depth;
thread_local bool is_capturing;

CUcontext current() { return depth > 0 ? context_stack[depth - 1] : nullptr; }

CUresult refuse(CUresult result, const char* why) {
  complain(why);
  return result;
}

// Begins a call that needs a context, and that a capture on this thread forbids unless it `queues`.
CUresult enter(const char* function, bool queues) {
  ++counts[function];
  if (!current()) return refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  if (is_capturing && !queues) return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, function);
  return CUDA_SUCCESS;
}

#define ENTER(queues) \
  Turn my_turn(turn); \
  if (CUresult result = enter(__func__, queues)) return result

bool is_pinned(const void* address, size_t bytes) {
  const char* start = static_cast<const char*>(address);
  auto after = pinned.upper_bound(start);
  return after != pinned.begin() && start + bytes <= std::prev(after)->first + std::prev(after)->second;
}

CUresult copy(CUstream stream, void* to, const void* from, size_t bytes, bool is_upload) {
  return enqueue(stream, [=](int device) {
    if (!is_pinned(is_upload ? from : to, bytes)) throw Fault{"a copy's host memory is not pinned"};
    if (!is_allocated(uintptr_t(is_upload ? to : from), bytes, device)) {
      throw Fault{"a copy went outside its allocation"};
    }
    std::memcpy(to, from, bytes);
  });
}

// CUDA_VISIBLE_DEVICES ends at its first entry that is not a device's number.
std::vector<CUctx_st> visible_devices() {
  const long count = setting("EMULATED_GPUS", 1);
  std::vector<CUctx_st> visible;
  if (const char* list = std::getenv("CUDA_VISIBLE_DEVICES")) {
    std::istringstream entries(list);
    for (int device; entries >> device && device >= 0 && device < count; entries.ignore()) {
      visible.push_back({device});
    }
  } else {
    for (int device = 0; device < count; ++device) visible.push_back({device});
  }
  return visible;
}

CUresult expect_device(CUdevice device) {
  if (contexts.empty()) return refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  return size_t(device) < contexts.size() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

}  // namespace

void emulator::complain(const char* why) {
  ++counts["mistakes"];
  std::fprintf(stderr, "emulated GPU: %s\n", why);
}

bool emulator::has_context() { return current() != nullptr; }

CUresult emulator::enqueue(CUstream stream, std::function<void(int)> work) {
  if (!stream || stream->context != current()) {
    return refuse(CUDA_ERROR_INVALID_HANDLE, "the stream is not of the current context");
  }
  (stream->captured ? *stream->captured : stream->queued).push_back(std::move(work));
  return CUDA_SUCCESS;
}

extern "C" {

// For tests: how often a driver function was called, or the number of "mistakes".
long emulator_count(const char* name) {
  Turn my_turn(turn);
  return counts[name];
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_NO_DEVICE ? "no device is visible" : "see the emulator's message";
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  Turn my_turn(turn);
  if (flags != 0) return refuse(CUDA_ERROR_INVALID_VALUE, "cuInit takes no flags");
  if (contexts.empty()) contexts = visible_devices();
  return contexts.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = setting("EMULATED_CUDA_VERSION", 12040);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = contexts.size();
  return expect_device(0);
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) { return expect_device(*device = ordinal); }

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  if (CUresult result = expect_device(device)) return result;
  std::snprintf(name, size, "Emulated GPU %d", contexts[device].device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  *bytes = total_bytes();
  return expect_device(device);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const long capability = setting("EMULATED_GPU_CAPABILITY", 80);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 2; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; break;
    default: return refuse(CUDA_ERROR_INVALID_VALUE, "this attribute is not emulated");
  }
  return expect_device(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = contexts.data() + device;
  return expect_device(device);
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  if (!context || depth == std::size(context_stack)) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "a context is null, or contexts are never popped");
  }
  context_stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  ENTER(true);
  *context = context_stack[--depth];
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  ENTER(false);
  *free = free_bytes(current()->device), *total = total_bytes();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  ENTER(false);
  return allocate(address, bytes, current()->device);
}

// A driver may wait for the device here, but need not. Work that is still queued will fault.
CUresult cuMemFree_v2(CUdeviceptr address) {
  ENTER(false);
  return release(address);
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  ENTER(false);
  *address = std::malloc(bytes);
  pinned[static_cast<char*>(*address)] = bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* address) {
  ENTER(false);
  if (!pinned.erase(static_cast<char*>(address))) return refuse(CUDA_ERROR_INVALID_VALUE, __func__);
  std::free(address);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  ENTER(true);
  return copy(stream, reinterpret_cast<void*>(to), from, bytes, true);
}

CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER(true);
  return copy(stream, to, reinterpret_cast<void*>(from), bytes, false);
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  ENTER(false);
  *stream = new CUstream_st{current(), {}, {}};
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER(false);
  if (stream->captured) return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, __func__);
  CUctx_st& context = *stream->context;
  try {
    for (auto& work : stream->queued) {
      if (!context.has_faulted) work(context.device);
    }
  } catch (const Fault& fault) {
    complain(fault.why);
    context.has_faulted = true;
  }
  stream->queued.clear();
  return context.has_faulted ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  ENTER(false);
  if (!stream->queued.empty()) complain("a stream was destroyed with work in it");
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  ENTER(false);
  if (stream->captured || mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) {
    return refuse(CUDA_ERROR_ILLEGAL_STATE, "a capture must be alone, and leave other threads be");
  }
  stream->captured.emplace();
  is_capturing = true;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  ENTER(true);
  if (!stream->captured || !is_capturing) return refuse(CUDA_ERROR_ILLEGAL_STATE, __func__);
  *graph = new CUgraph_st{std::move(*stream->captured)};
  stream->captured.reset();
  is_capturing = false;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  ENTER(false);
  if (setting("EMULATED_GRAPH_FAILURE", 0)) return CUDA_ERROR_OUT_OF_MEMORY;
  *executable = new CUgraphExec_st{graph->work};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  ENTER(false);
  return enqueue(stream, [all = executable->work](int device) {
    for (auto& work : all) work(device);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  ENTER(false);
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  ENTER(false);
  delete executable;
  return CUDA_SUCCESS;
}

// An image is its size and then a shared object, as nvrtc.cc makes it.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  ENTER(false);
  uint64_t size;
  std::memcpy(&size, image, sizeof size);
  // The linker tells objects apart by their paths, so the descriptor stays open.
  const int file = memfd_create("kernel", MFD_CLOEXEC);
  const bool is_written = write(file, static_cast<const char*>(image) + sizeof size, size) == ssize_t(size);
  void* object = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  if (!is_written || !object) return refuse(CUDA_ERROR_INVALID_IMAGE, object ? __func__ : dlerror());
  *module = new CUmod_st{current(), static_cast<EmulatedKernel*>(dlsym(object, "emulated_kernel"))};
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  ENTER(false);
  *function = reinterpret_cast<CUfunction>(module);
  return std::strcmp(name, module->kernel->name) ? refuse(CUDA_ERROR_NOT_FOUND, name) : CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  ENTER(true);
  const CUmod_st& module = *reinterpret_cast<CUmodule>(function);
  const EmulatedKernel* kernel = module.kernel;
  const auto wrong = [&](const char* what) {
    return refuse(CUDA_ERROR_INVALID_VALUE, (kernel->name + std::string(" has the wrong ") + what).c_str());
  };
  if (module.context != current()) return wrong("context");
  if (grid_x - 1 >= 0x7fffffff || grid_y - 1 >= 65535 || grid_z - 1 >= 65535) return wrong("grid");
  if (block_x != kernel->threads || block_y != 1 || block_z != 1 || shared_bytes) return wrong("block");
  if (parameters || !extra || extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER ||
      extra[2] != CU_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != CU_LAUNCH_PARAM_END) {
    return wrong("form of arguments");
  }
  const size_t bytes = *static_cast<size_t*>(extra[3]);
  if (bytes != kernel->argument_bytes || bytes > 4096) return wrong("size of arguments");
  std::vector<uint64_t> arguments((bytes + 7) / 8);
  std::memcpy(arguments.data(), extra[1], bytes);
  return enqueue(stream, [=](int device) {
    if (!skips_arithmetic) run_grid(*kernel, {grid_x, grid_y, grid_z}, arguments.data(), device);
  });
}
}
