// The face of libamdhip64.so.6.
#include <cstring>
#include <utility>

#include "driver/driver.h"
#include "driver/status_names.h"

namespace qd::sim {

// Never destroyed, so that the library can be called while the process exits.
Driver& driver() {
  static auto* const instance = new Driver(Vendor::kAmd);
  return *instance;
}

namespace {

thread_local int current_device = 0;
thread_local int last_error = 0;

uint64_t number(const void* address) { return reinterpret_cast<uint64_t>(address); }

// HIP initialises itself at any call.
template <typename Body>
int with_devices(const char* name, const Body& body) {
  const int status = driver().call(name, [&](Driver& self) {
    require(self.settings.device_count != 0, Status::kNoDevice);
    body(self);
  });
  if (status != 0) last_error = status;
  return status;
}

template <typename Body>
int on_device(const char* name, const Body& body) {
  return with_devices(name, [&](Driver& self) {
    self.check_ordinal(current_device);
    body(self, current_device);
  });
}

uint32_t attribute_value(const Hardware& hardware, int attribute) {
  switch (attribute) {
    case 3:  // CanMapHostMemory
      return 1;
    case 26:  // MaxBlockDimX
    case 56:  // MaxThreadsPerBlock
      return kMaxBlockThreads;
    case 29:  // MaxGridDimX
      return kMaxGridBlocks;
    case 57:  // MaxThreadsPerMultiProcessor
      return hardware.threads_per_multiprocessor;
    case 63:  // MultiprocessorCount
      return kMultiprocessors;
    case 74:  // MaxSharedMemoryPerBlock
      return hardware.max_shared_bytes;
    case 87:  // WarpSize
      return hardware.lanes;
    default:
      throw Error{Status::kInvalidValue, "device attribute " + std::to_string(attribute) + " is not simulated"};
  }
}

// Of hipDeviceProp_t, only `name` and `gcnArchName` are filled in. The rest is zero.
int get_properties(const char* call, void* properties, int device, size_t size, size_t arch_offset) {
  constexpr int kNameBytes = 256;
  return with_devices(call, [&](Driver& self) {
    require(properties);
    self.check_ordinal(device);
    auto* bytes = static_cast<char*>(std::memset(properties, 0, size));
    self.device_name(bytes, kNameBytes, device);
    self.settings.hardware.arch.copy(bytes + arch_offset, kNameBytes - 1);
  });
}

// hipKernelNodeParams
struct KernelNode {
  unsigned block[3];
  void** extra;
  void* function;
  unsigned grid[3];
  void** parameters;
  unsigned shared_bytes;
};

LaunchRequest request_of(const KernelNode* node) {
  require(node);
  return {node->function,
          {node->grid[0], node->grid[1], node->grid[2]},
          {node->block[0], node->block[1], node->block[2]},
          node->shared_bytes,
          nullptr,
          node->parameters,
          node->extra};
}

const StatusName& known_status(int status) {
  constexpr int kUnknown = 999;
  const StatusName* entry = find_status(status, &StatusName::hip);
  return entry ? *entry : *find_status(kUnknown, &StatusName::hip);
}

}  // namespace

QD_SIM_EXPORT const char* hipGetErrorName(int status) { return known_status(status).hip; }
QD_SIM_EXPORT const char* hipGetErrorString(int status) { return known_status(status).text; }

QD_SIM_EXPORT int hipGetLastError() { return std::exchange(last_error, 0); }

QD_SIM_EXPORT int hipInit(unsigned flags) {
  return with_devices(__func__, [&](Driver&) { require(flags == 0); });
}

QD_SIM_EXPORT int hipRuntimeGetVersion(int* version) {
  return driver().call(__func__, [&](Driver& self) {
    require(version);
    *version = self.settings.version;
  });
}

QD_SIM_EXPORT int hipGetDeviceCount(int* count) {
  return driver().call(__func__, [&](Driver& self) {
    require(count);
    *count = self.settings.device_count;
    require(*count != 0, Status::kNoDevice);
  });
}

QD_SIM_EXPORT int hipDeviceGet(int* device, int ordinal) {
  return with_devices(__func__, [&](Driver& self) {
    require(device);
    self.check_ordinal(ordinal);
    *device = ordinal;
  });
}

QD_SIM_EXPORT int hipDeviceGetName(char* name, int room, int device) {
  return with_devices(__func__, [&](Driver& self) { self.device_name(name, room, device); });
}

QD_SIM_EXPORT int hipDeviceGetAttribute(int* value, int attribute, int device) {
  return with_devices(__func__, [&](Driver& self) {
    require(value);
    self.check_ordinal(device);
    *value = static_cast<int>(attribute_value(self.settings.hardware, attribute));
  });
}

QD_SIM_EXPORT int hipGetDeviceProperties(void* properties, int device) {
  return get_properties(__func__, properties, device, 792, 396);
}

QD_SIM_EXPORT int hipGetDevicePropertiesR0600(void* properties, int device) {
  return get_properties(__func__, properties, device, 1472, 1160);
}

QD_SIM_EXPORT int hipGetDevice(int* device) {
  return with_devices(__func__, [&](Driver&) {
    require(device);
    *device = current_device;
  });
}

QD_SIM_EXPORT int hipSetDevice(int device) {
  return with_devices(__func__, [&](Driver& self) {
    self.check_ordinal(device);
    current_device = device;
  });
}

QD_SIM_EXPORT int hipMalloc(void** address, size_t bytes) {
  return on_device(__func__, [&](Driver& self, int device) {
    require(address);
    *address = bytes == 0 ? nullptr : reinterpret_cast<void*>(self.allocate(device, bytes));
  });
}

QD_SIM_EXPORT int hipFree(void* address) {
  return on_device(__func__, [&](Driver& self, int device) { self.free(device, number(address)); });
}

QD_SIM_EXPORT int hipHostMalloc(void** host, size_t bytes, unsigned flags) {
  constexpr unsigned kCoherence = 0xc0000000;   // Coherent and NonCoherent, which exclude each other
  constexpr unsigned kOtherFlags = 0x20000007;  // NumaUser, Portable, Mapped and WriteCombined
  return on_device(__func__, [&](Driver& self, int device) {
    require(host && (flags & ~(kCoherence | kOtherFlags)) == 0 && (flags & kCoherence) != kCoherence);
    *host = self.allocate_pinned(device, bytes);
  });
}

QD_SIM_EXPORT int hipHostGetDevicePointer(void** address, void* host, unsigned flags) {
  return on_device(__func__, [&](Driver& self, int device) {
    require(address);
    *address = reinterpret_cast<void*>(self.map_pinned(device, host, flags));
  });
}

QD_SIM_EXPORT int hipHostFree(void* host) {
  return on_device(__func__, [&](Driver& self, int device) { self.free_pinned(device, host); });
}

QD_SIM_EXPORT int hipMemcpyHtoDAsync(void* destination, const void* source, size_t bytes, void* stream) {
  return on_device(__func__,
                   [&](Driver& self, int device) { self.upload(device, number(destination), source, bytes, stream); });
}

QD_SIM_EXPORT int hipMemcpyDtoH(void* destination, void* source, size_t bytes) {
  return on_device(__func__,
                   [&](Driver& self, int device) { self.download(device, destination, number(source), bytes); });
}

QD_SIM_EXPORT int hipMemcpyDtoDAsync(void* destination, void* source, size_t bytes, void* stream) {
  return on_device(__func__, [&](Driver& self, int device) {
    self.copy(device, number(destination), number(source), bytes, stream);
  });
}

QD_SIM_EXPORT int hipMemsetD8Async(void* destination, unsigned char value, size_t bytes, void* stream) {
  return on_device(
      __func__, [&](Driver& self, int device) { self.set_bytes(device, number(destination), value, bytes, stream); });
}

QD_SIM_EXPORT int hipModuleLoadData(void** module, const void* image) {
  return on_device(__func__, [&](Driver& self, int device) {
    require(module);
    *module = self.load_module(device, image);
  });
}

QD_SIM_EXPORT int hipModuleUnload(void* module) {
  return on_device(__func__, [&](Driver& self, int device) { self.unload_module(device, module); });
}

QD_SIM_EXPORT int hipModuleGetFunction(void** function, void* module, const char* name) {
  return on_device(__func__, [&](Driver& self, int device) {
    require(function);
    *function = self.find_function(device, module, name);
  });
}

QD_SIM_EXPORT int hipModuleLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                        void* stream, void** parameters, void** extra) {
  return on_device(__func__, [&](Driver& self, int device) {
    self.launch(
        device,
        {function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream, parameters, extra});
  });
}

QD_SIM_EXPORT int hipStreamSynchronize(void* stream) {
  return on_device(__func__, [&](Driver& self, int device) { self.synchronize(device, stream); });
}

QD_SIM_EXPORT int hipStreamCreateWithFlags(void** stream, unsigned flags) {
  return on_device(__func__, [&](Driver& self, int device) {
    require(stream);
    *stream = self.create_stream(device, flags);
  });
}

QD_SIM_EXPORT int hipStreamDestroy(void* stream) {
  return on_device(__func__, [&](Driver& self, int device) { self.destroy_stream(device, stream); });
}

QD_SIM_EXPORT int hipEventCreateWithFlags(void** event, unsigned flags) {
  return on_device(__func__, [&](Driver& self, int device) {
    require(event);
    *event = self.create_event(device, flags);
  });
}

QD_SIM_EXPORT int hipEventDestroy(void* event) {
  return on_device(__func__, [&](Driver& self, int device) { self.destroy_event(device, event); });
}

QD_SIM_EXPORT int hipEventRecord(void* event, void* stream) {
  return on_device(__func__, [&](Driver& self, int device) { self.record_event(device, event, stream); });
}

QD_SIM_EXPORT int hipEventSynchronize(void* event) {
  return on_device(__func__, [&](Driver& self, int device) { self.finish_event(device, event); });
}

QD_SIM_EXPORT int hipEventElapsedTime(float* milliseconds, void* first, void* second) {
  return on_device(__func__, [&](Driver& self, int device) {
    require(milliseconds);
    *milliseconds = self.milliseconds_between(device, first, second);
  });
}

QD_SIM_EXPORT int hipStreamWaitEvent(void* stream, void* event, unsigned flags) {
  return on_device(__func__, [&](Driver& self, int device) { self.wait_for_event(device, stream, event, flags); });
}

QD_SIM_EXPORT int hipGraphCreate(void** graph, unsigned flags) {
  return on_device(__func__, [&](Driver& self, int device) {
    require(graph);
    *graph = self.create_graph(device, flags);
  });
}

QD_SIM_EXPORT int hipGraphDestroy(void* graph) {
  return on_device(__func__, [&](Driver& self, int) { self.destroy_graph(graph); });
}

QD_SIM_EXPORT int hipGraphAddKernelNode(void** node, void* graph, void* const* dependencies, size_t count,
                                        const KernelNode* parameters) {
  return on_device(__func__, [&](Driver& self, int device) {
    require(node);
    *node = self.add_kernel_node(device, graph, {dependencies, count}, request_of(parameters));
  });
}

QD_SIM_EXPORT int hipGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long flags) {
  return on_device(__func__, [&](Driver& self, int device) {
    require(executable);
    *executable = self.instantiate_graph(device, graph, flags);
  });
}

QD_SIM_EXPORT int hipGraphExecDestroy(void* executable) {
  return on_device(__func__, [&](Driver& self, int) { self.destroy_executable_graph(executable); });
}

QD_SIM_EXPORT int hipGraphExecKernelNodeSetParams(void* executable, void* node, const KernelNode* parameters) {
  return on_device(__func__, [&](Driver& self, int device) {
    self.update_kernel_node(device, executable, node, request_of(parameters));
  });
}

QD_SIM_EXPORT int hipGraphLaunch(void* executable, void* stream) {
  return on_device(__func__, [&](Driver& self, int device) { self.launch_graph(device, executable, stream); });
}

}  // namespace qd::sim
