// The face of libcuda.so.1.
#include <array>
#include <tuple>

#include "driver/driver.h"
#include "driver/status_names.h"

namespace qd::sim {

// Never destroyed, so that the library can be called while the process exits.
Driver& driver() {
  static auto* const instance = new Driver(Vendor::kCuda);
  return *instance;
}

namespace {

using DevicePointer = unsigned long long;

// A device's primary context is named by the address of its byte here.
char primary_contexts[Driver::kMaxDevices];
thread_local char* current_context = nullptr;

template <typename Body>
int initialized(const char* name, const Body& body) {
  return driver().call(name, [&](Driver& self) {
    require(self.initialized && self.settings.device_count != 0, Status::kNotInitialized);
    body(self);
  });
}

template <typename Body>
int in_context(const char* name, const Body& body) {
  return initialized(name, [&](Driver& self) {
    require(current_context, Status::kInvalidContext, "the calling thread has no current context");
    const auto device = static_cast<int>(current_context - primary_contexts);
    require(self.has_context(device), Status::kContextIsDestroyed, "the current context has been released");
    body(self, device);
  });
}

uint32_t attribute_value(const Hardware& hardware, int attribute) {
  switch (attribute) {
    case 1:  // MAX_THREADS_PER_BLOCK
    case 2:  // MAX_BLOCK_DIM_X
      return kMaxBlockThreads;
    case 5:  // MAX_GRID_DIM_X
      return kMaxGridBlocks;
    case 8:  // MAX_SHARED_MEMORY_PER_BLOCK
      return hardware.default_shared_bytes;
    case 10:  // WARP_SIZE
      return hardware.lanes;
    case 13:  // CLOCK_RATE
      return 1'000'000;
    case 16:  // MULTIPROCESSOR_COUNT
      return kMultiprocessors;
    case 19:  // CAN_MAP_HOST_MEMORY
    case 41:  // UNIFIED_ADDRESSING
      return 1;
    case 39:  // MAX_THREADS_PER_MULTIPROCESSOR
      return hardware.threads_per_multiprocessor;
    case 75:  // COMPUTE_CAPABILITY_MAJOR
      return hardware.model / 10;
    case 76:  // COMPUTE_CAPABILITY_MINOR
      return hardware.model % 10;
    case 97:  // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
      return hardware.max_shared_bytes;
    case 106:  // MAX_BLOCKS_PER_MULTIPROCESSOR
      return hardware.blocks_per_multiprocessor;
    default:
      throw Error{Status::kInvalidValue, "device attribute " + std::to_string(attribute) + " is not simulated"};
  }
}

// CUDA_KERNEL_NODE_PARAMS_v2, up to the members that count only without a function.
struct KernelNode {
  void* function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** parameters;
  void** extra;
};

// CUgraphNodeParams, for a conditional node.
struct ConditionalNode {
  int node_type;
  std::array<int, 3> reserved;
  uint64_t condition;
  int type;
  unsigned size;
  void** bodies;
  void* context;
  std::array<int64_t, 26> unused;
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

int describe_status(int status, const char** result, const char* StatusName::* column) {
  const StatusName* entry = find_status(status, &StatusName::cuda);
  if (result) *result = entry ? entry->*column : nullptr;
  return static_cast<int>(result && entry ? Status::kSuccess : Status::kInvalidValue);
}

}  // namespace

QD_SIM_EXPORT int cuGetErrorName(int status, const char** name) {
  return describe_status(status, name, &StatusName::cuda);
}

QD_SIM_EXPORT int cuGetErrorString(int status, const char** text) {
  return describe_status(status, text, &StatusName::text);
}

QD_SIM_EXPORT int cuInit(unsigned flags) {
  return driver().call(__func__, [&](Driver& self) {
    require(flags == 0);
    require(self.settings.device_count != 0, Status::kNoDevice);
    self.initialized = true;
  });
}

QD_SIM_EXPORT int cuDriverGetVersion(int* version) {
  return driver().call(__func__, [&](Driver& self) {
    require(version);
    *version = self.settings.version;
  });
}

QD_SIM_EXPORT int cuDeviceGetCount(int* count) {
  return initialized(__func__, [&](Driver& self) {
    require(count);
    *count = self.settings.device_count;
  });
}

QD_SIM_EXPORT int cuDeviceGet(int* device, int ordinal) {
  return initialized(__func__, [&](Driver& self) {
    require(device);
    self.check_ordinal(ordinal);
    *device = ordinal;
  });
}

QD_SIM_EXPORT int cuDeviceGetName(char* name, int room, int device) {
  return initialized(__func__, [&](Driver& self) { self.device_name(name, room, device); });
}

QD_SIM_EXPORT int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return initialized(__func__, [&](Driver& self) {
    require(value);
    self.check_ordinal(device);
    *value = static_cast<int>(attribute_value(self.settings.hardware, attribute));
  });
}

QD_SIM_EXPORT int cuDevicePrimaryCtxRetain(void** context, int device) {
  return initialized(__func__, [&](Driver& self) {
    require(context);
    self.check_ordinal(device);
    self.retain_context(device);
    *context = &primary_contexts[device];
  });
}

QD_SIM_EXPORT int cuDevicePrimaryCtxRelease_v2(int device) {
  return initialized(__func__, [&](Driver& self) {
    self.check_ordinal(device);
    self.release_context(device);
  });
}

QD_SIM_EXPORT int cuCtxGetCurrent(void** context) {
  return initialized(__func__, [&](Driver&) {
    require(context);
    *context = current_context;
  });
}

QD_SIM_EXPORT int cuCtxSetCurrent(void* context) {
  return initialized(__func__, [&](Driver&) {
    const uintptr_t device = reinterpret_cast<uintptr_t>(context) - reinterpret_cast<uintptr_t>(primary_contexts);
    require(!context || device < Driver::kMaxDevices, Status::kInvalidContext);
    current_context = static_cast<char*>(context);
  });
}

QD_SIM_EXPORT int cuMemAlloc_v2(DevicePointer* address, size_t bytes) {
  return in_context(__func__, [&](Driver& self, int device) {
    require(address);
    *address = self.allocate(device, bytes);
  });
}

QD_SIM_EXPORT int cuMemFree_v2(DevicePointer address) {
  return in_context(__func__, [&](Driver& self, int device) { self.free(device, address); });
}

QD_SIM_EXPORT int cuMemHostAlloc(void** host, size_t bytes, unsigned flags) {
  constexpr unsigned kKnownFlags = 0x7;  // PORTABLE, DEVICEMAP and WRITECOMBINED
  return in_context(__func__, [&](Driver& self, int device) {
    require(host && (flags & ~kKnownFlags) == 0);
    *host = self.allocate_pinned(device, bytes);
  });
}

QD_SIM_EXPORT int cuMemHostGetDevicePointer_v2(DevicePointer* address, void* host, unsigned flags) {
  return in_context(__func__, [&](Driver& self, int device) {
    require(address);
    *address = self.map_pinned(device, host, flags);
  });
}

QD_SIM_EXPORT int cuMemFreeHost(void* host) {
  return in_context(__func__, [&](Driver& self, int device) { self.free_pinned(device, host); });
}

QD_SIM_EXPORT int cuMemcpyHtoDAsync_v2(DevicePointer destination, const void* source, size_t bytes, void* stream) {
  return in_context(__func__,
                    [&](Driver& self, int device) { self.upload(device, destination, source, bytes, stream); });
}

QD_SIM_EXPORT int cuMemcpyDtoH_v2(void* destination, DevicePointer source, size_t bytes) {
  return in_context(__func__, [&](Driver& self, int device) { self.download(device, destination, source, bytes); });
}

QD_SIM_EXPORT int cuMemcpyDtoDAsync_v2(DevicePointer destination, DevicePointer source, size_t bytes, void* stream) {
  return in_context(__func__, [&](Driver& self, int device) { self.copy(device, destination, source, bytes, stream); });
}

QD_SIM_EXPORT int cuMemsetD8Async(DevicePointer destination, unsigned char value, size_t bytes, void* stream) {
  return in_context(__func__,
                    [&](Driver& self, int device) { self.set_bytes(device, destination, value, bytes, stream); });
}

QD_SIM_EXPORT int cuModuleLoadData(void** module, const void* image) {
  return in_context(__func__, [&](Driver& self, int device) {
    require(module);
    *module = self.load_module(device, image);
  });
}

QD_SIM_EXPORT int cuModuleUnload(void* module) {
  return in_context(__func__, [&](Driver& self, int device) { self.unload_module(device, module); });
}

QD_SIM_EXPORT int cuModuleGetFunction(void** function, void* module, const char* name) {
  return in_context(__func__, [&](Driver& self, int device) {
    require(function);
    *function = self.find_function(device, module, name);
  });
}

QD_SIM_EXPORT int cuFuncSetAttribute(void* function, int attribute, int value) {
  constexpr int kMaxDynamicSharedSizeBytes = 8;
  return in_context(__func__, [&](Driver& self, int device) {
    require(attribute == kMaxDynamicSharedSizeBytes, Status::kInvalidValue, "the function attribute is not simulated");
    self.allow_shared_bytes(device, function, value);
  });
}

QD_SIM_EXPORT int cuLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                 unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream,
                                 void** parameters, void** extra) {
  return in_context(__func__, [&](Driver& self, int device) {
    self.launch(
        device,
        {function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream, parameters, extra});
  });
}

QD_SIM_EXPORT int cuStreamSynchronize(void* stream) {
  return in_context(__func__, [&](Driver& self, int device) { self.synchronize(device, stream); });
}

QD_SIM_EXPORT int cuStreamCreate(void** stream, unsigned flags) {
  return in_context(__func__, [&](Driver& self, int device) {
    require(stream);
    *stream = self.create_stream(device, flags);
  });
}

QD_SIM_EXPORT int cuStreamDestroy_v2(void* stream) {
  return in_context(__func__, [&](Driver& self, int device) { self.destroy_stream(device, stream); });
}

QD_SIM_EXPORT int cuEventCreate(void** event, unsigned flags) {
  return in_context(__func__, [&](Driver& self, int device) {
    require(event);
    *event = self.create_event(device, flags);
  });
}

QD_SIM_EXPORT int cuEventDestroy_v2(void* event) {
  return in_context(__func__, [&](Driver& self, int device) { self.destroy_event(device, event); });
}

QD_SIM_EXPORT int cuEventRecord(void* event, void* stream) {
  return in_context(__func__, [&](Driver& self, int device) { self.record_event(device, event, stream); });
}

QD_SIM_EXPORT int cuEventSynchronize(void* event) {
  return in_context(__func__, [&](Driver& self, int device) { self.finish_event(device, event); });
}

QD_SIM_EXPORT int cuEventElapsedTime(float* milliseconds, void* first, void* second) {
  return in_context(__func__, [&](Driver& self, int device) {
    require(milliseconds);
    *milliseconds = self.milliseconds_between(device, first, second);
  });
}

QD_SIM_EXPORT int cuStreamWaitEvent(void* stream, void* event, unsigned flags) {
  return in_context(__func__, [&](Driver& self, int device) { self.wait_for_event(device, stream, event, flags); });
}

QD_SIM_EXPORT int cuGraphCreate(void** graph, unsigned flags) {
  return in_context(__func__, [&](Driver& self, int device) {
    require(graph);
    *graph = self.create_graph(device, flags);
  });
}

QD_SIM_EXPORT int cuGraphDestroy(void* graph) {
  return in_context(__func__, [&](Driver& self, int) { self.destroy_graph(graph); });
}

QD_SIM_EXPORT int cuGraphAddKernelNode_v2(void** node, void* graph, void* const* dependencies, size_t count,
                                          const KernelNode* parameters) {
  return in_context(__func__, [&](Driver& self, int device) {
    require(node);
    *node = self.add_kernel_node(device, graph, {dependencies, count}, request_of(parameters));
  });
}

QD_SIM_EXPORT int cuGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long flags) {
  return in_context(__func__, [&](Driver& self, int device) {
    require(executable);
    *executable = self.instantiate_graph(device, graph, flags);
  });
}

QD_SIM_EXPORT int cuGraphExecDestroy(void* executable) {
  return in_context(__func__, [&](Driver& self, int) { self.destroy_executable_graph(executable); });
}

QD_SIM_EXPORT int cuGraphExecKernelNodeSetParams_v2(void* executable, void* node, const KernelNode* parameters) {
  return in_context(__func__, [&](Driver& self, int device) {
    self.update_kernel_node(device, executable, node, request_of(parameters));
  });
}

QD_SIM_EXPORT int cuGraphLaunch(void* executable, void* stream) {
  return in_context(__func__, [&](Driver& self, int device) { self.launch_graph(device, executable, stream); });
}

QD_SIM_EXPORT int cuGraphConditionalHandleCreate(uint64_t* condition, void* graph, void* context, unsigned initial,
                                                 unsigned flags) {
  return in_context(__func__, [&](Driver& self, int) {
    require(condition && context == current_context);
    *condition = self.create_condition(graph, initial, flags);
  });
}

QD_SIM_EXPORT int cuGraphAddNode_v2(void** node, void* graph, void* const* dependencies, const void* edges,
                                    size_t count, ConditionalNode* parameters) {
  constexpr int kConditional = 13;
  constexpr int kIf = 0;
  constexpr int kWhile = 1;
  return in_context(__func__, [&](Driver& self, int) {
    require(node && parameters);
    require(!edges && parameters->node_type == kConditional &&
                (parameters->type == kIf || parameters->type == kWhile) && parameters->size == 1,
            Status::kInvalidValue, "only conditional nodes with one body and plain edges are simulated");
    require(parameters->reserved == std::array<int, 3>{} && parameters->unused == std::array<int64_t, 26>{},
            Status::kInvalidValue, "unused bytes must be zero");
    require(parameters->context == current_context, Status::kInvalidContext);
    std::tie(*node, parameters->bodies) =
        self.add_conditional_node(graph, {dependencies, count}, {parameters->condition, parameters->type == kWhile});
  });
}

}  // namespace qd::sim
