// A PJRT plugin of type HOSTRT whose buffers are in host memory, with one kernel (Neg, float).
// The option `devices` says how many devices a client has. A transfer happens when it is awaited.
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "probes.h"
#include "tensorflow/c/experimental/next_pluggable_device/c_api.h"
#include "tensorflow/core/common_runtime/next_pluggable_device/c/plugin_c_api.h"

// `allocations` counts the live buffers.
DeviceProbe probe;

namespace {

struct Error {
  PJRT_Error_Code code;
  std::string message;
};
struct Client {
  std::vector<char> devices;
  std::vector<PJRT_Device*> handles;
};
struct Buffer {
  PJRT_Device* device;
  PJRT_Buffer_Type type;
  std::vector<int64_t> dims;
  std::vector<char> bytes;
};
using Event = std::function<void()>;

// The header's handles are opaque, or have fields that only some versions know.
template <class Own, class Handle>
Own* own(Handle* handle) { return reinterpret_cast<Own*>(const_cast<std::remove_const_t<Handle>*>(handle)); }

PJRT_Error* invalid(const std::string& message) {
  return own<PJRT_Error>(new Error{PJRT_Error_Code_INVALID_ARGUMENT, message});
}

PJRT_Buffer* new_buffer(Buffer buffer) {
  COUNT(probe.allocations);
  return own<PJRT_Buffer>(new Buffer(std::move(buffer)));
}

PJRT_Error* create_client(PJRT_Client_Create_Args* args) {
  if (args->struct_size < PJRT_Client_Create_Args_STRUCT_SIZE) return invalid("a short struct");
  int64_t count = 1;
  for (size_t i = 0; i < args->num_options; i++) {
    const PJRT_NamedValue& option = args->create_options[i];
    std::string name(option.name, option.name_size);
    if (name != "devices" || option.type != PJRT_NamedValue_kInt64) return invalid("unknown option " + name);
    count = option.int64_value;
  }
  Client* client = new Client{std::vector<char>(count), {}};
  for (char& device : client->devices) client->handles.push_back(own<PJRT_Device>(&device));
  args->client = own<PJRT_Client>(client);
  return nullptr;
}

PJRT_Error* from_host(PJRT_Client_BufferFromHostBuffer_Args* args) {
  if (args->struct_size < PJRT_Client_BufferFromHostBuffer_Args_STRUCT_SIZE) return invalid("a short struct");
  if (args->type != PJRT_Buffer_Type_F32 && args->type != PJRT_Buffer_Type_S32) return invalid("32 bits only");
  size_t size = 4;
  for (size_t i = 0; i < args->num_dims; i++) size *= args->dims[i];
  COUNT(probe.to_device);
  args->buffer = new_buffer({args->device, args->type, {args->dims, args->dims + args->num_dims}, std::vector<char>(size)});
  char* target = own<Buffer>(args->buffer)->bytes.data();
  args->done_with_host_buffer = own<PJRT_Event>(new Event([=, data = args->data] { memcpy(target, data, size); }));
  return nullptr;
}

PJRT_Error* to_host(PJRT_Buffer_ToHostBuffer_Args* args) {
  const Buffer* buffer = own<Buffer>(args->src);
  const PJRT_Buffer_MemoryLayout* layout = args->host_layout;
  size_t rank = buffer->dims.size();
  if (!layout || layout->type != PJRT_Buffer_MemoryLayout_Type_Tiled || layout->tiled.minor_to_major_size != rank ||
      (rank && layout->tiled.minor_to_major[rank - 1] != 0))
    return invalid("not a row-major layout");
  if (args->dst_size < buffer->bytes.size()) return invalid("too little room");
  COUNT(probe.to_host);
  args->event = own<PJRT_Event>(new Event([=, to = args->dst] { memcpy(to, buffer->bytes.data(), buffer->bytes.size()); }));
  return nullptr;
}

void negate(void*, TF_OpKernelContext* ctx) {
  TF_Status* s = TF_NewStatus();
  TF_Tensor* input;
  TF_GetInput(ctx, 0, &input, s);
  if (TF_TensorElementCount(input) == 0) {
    TF_SetOutput(ctx, 0, input, s);  // An empty tensor has no buffer.
  } else if (PJRT_Buffer* source = TF_GetPjRtCBuffer(input, s)) {
    Buffer result = *own<Buffer>(source);
    float* values = own<float>(result.bytes.data());
    for (size_t i = 0; i < result.bytes.size() / 4; i++) values[i] = -values[i];
    TF_Tensor* output = TF_AllocateOutput(ctx, 0, TF_FLOAT, result.dims.data(), result.dims.size(), result.bytes.size(), s);
    TF_CreatePjRtBuffer(output, new_buffer(result), "HOSTRT", s);
    TF_DeleteTensor(output);
  }
  COUNT(probe.computes);
  probe.last_device = TF_GetDeviceId(ctx);
  if (TF_GetCode(s) != TF_OK) TF_OpKernelContext_Failure(ctx, s);
  TF_DeleteTensor(input), TF_DeleteStatus(s);
}

PJRT_Api make_api() {
  PJRT_Api api = {};
  api.struct_size = PJRT_Api_STRUCT_SIZE;
  api.pjrt_api_version = {PJRT_Api_Version_STRUCT_SIZE, nullptr, PJRT_API_MAJOR, PJRT_API_MINOR};
  api.PJRT_Error_Destroy = [](auto* a) { delete own<Error>(a->error); };
  api.PJRT_Error_Message = [](auto* a) {
    a->message = own<Error>(a->error)->message.data(), a->message_size = own<Error>(a->error)->message.size();
  };
#define INFALLIBLY(statement) [](auto* a) -> PJRT_Error* { statement; return nullptr; }
  api.PJRT_Error_GetCode = INFALLIBLY(a->code = own<Error>(a->error)->code);
  api.PJRT_Plugin_Initialize = INFALLIBLY(probe.platform_order = ++probe.clock);
  api.PJRT_Event_Await = INFALLIBLY((*own<Event>(a->event))());
  api.PJRT_Event_Destroy = INFALLIBLY(delete own<Event>(a->event));
  api.PJRT_Client_Create = create_client;
  api.PJRT_Client_Destroy = INFALLIBLY(delete own<Client>(a->client));
  api.PJRT_Client_PlatformName = INFALLIBLY(a->platform_name = "cpu"; a->platform_name_size = 3);
  api.PJRT_Client_Devices = INFALLIBLY(auto& all = own<Client>(a->client)->handles; a->devices = all.data(); a->num_devices = all.size());
  api.PJRT_Client_AddressableDevices = INFALLIBLY(
      auto& all = own<Client>(a->client)->handles; a->addressable_devices = all.data(); a->num_addressable_devices = all.size());
  api.PJRT_Client_BufferFromHostBuffer = from_host;
  api.PJRT_Buffer_Destroy = INFALLIBLY(__atomic_sub_fetch(&probe.allocations, 1, __ATOMIC_SEQ_CST); delete own<Buffer>(a->buffer));
  api.PJRT_Buffer_ElementType = INFALLIBLY(a->type = own<Buffer>(a->buffer)->type);
  api.PJRT_Buffer_Dimensions = INFALLIBLY(auto& dims = own<Buffer>(a->buffer)->dims; a->dims = dims.data(); a->num_dims = dims.size());
  api.PJRT_Buffer_Device = INFALLIBLY(a->device = own<Buffer>(a->buffer)->device);
  api.PJRT_Buffer_ToHostBuffer = to_host;
  return api;
}

}  // namespace

extern "C" const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api api = make_api();
  return &api;
}

#ifndef PLAIN_PJRT
const TFNPD_Api* TFNPD_InitPlugin(TFNPD_PluginParams* params, TF_Status*) {
  static const TFNPD_Api api = {TFNPD_Api_STRUCT_SIZE};
  params->device_type = "HOSTRT";
  return &api;
}

void TF_InitKernel() {
  probe.kernel_order = ++probe.clock;
  TF_Status* s = TF_NewStatus();
  TF_KernelBuilder* kernel = TF_NewKernelBuilder("Neg", "HOSTRT", nullptr, negate, nullptr);
  TF_KernelBuilder_TypeConstraint(kernel, "T", TF_FLOAT, s);
  TF_RegisterKernelBuilder("HostRtNeg", kernel, s);
  TF_DeleteStatus(s);
}
#endif
