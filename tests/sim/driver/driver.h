// The state of one driver library, and what its calls do. The vendors' faces only adapt arguments and choose the
// device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <new>
#include <string>
#include <vector>

#include "compiler/program.h"
#include "driver/device.h"
#include "driver/graphs.h"
#include "driver/ptx_routine.h"
#include "machine/grid.h"

#define QD_SIM_EXPORT extern "C" __attribute__((visibility("default")))

namespace qd::sim {

struct Settings {
  static Settings defaults(Vendor vendor);

  Hardware hardware;
  int version;
  int device_count = 2;
  size_t memory_bytes = size_t{8} << 30;  // of each device
  bool eager = false;
  bool conditional_nodes = true;
  Rules rules;
};

struct LaunchRecord {
  std::string name;
  uint32_t blocks;
  uint32_t threads;
  uint32_t shared_bytes;
  std::vector<std::byte> parameters;
};

struct LaunchRequest {
  void* function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void* stream;
  void** parameters;
  void** extra;
};

struct LiveCounts {
  uint64_t device_allocations = 0;
  uint64_t pinned_allocations = 0;
  uint64_t modules = 0;
  uint64_t contexts = 0;
};

inline void require(bool condition, Status status = Status::kInvalidValue, const char* reason = "") {
  if (!condition) throw Error{status, reason};
}

// Everything but `call` needs `mutex` held, and reports a failure by throwing Error. An `int device` is a valid
// ordinal.
class Driver {
 public:
  static constexpr int kMaxDevices = 8;

  explicit Driver(Vendor vendor);

  // Makes one driver call: locks, logs, injects a failure if one is due, and turns exceptions into the status.
  template <typename Body>
  int call(const char* name, const Body& body) {
    const std::lock_guard lock(mutex);
    if (const int injected = begin_call(name)) return injected;
    try {
      body(*this);
      return 0;
    } catch (const Error& error) {
      report(error);
      return static_cast<int>(error.status);
    } catch (const std::bad_alloc&) {
      return static_cast<int>(Status::kOutOfMemory);
    }
  }

  // driver.cpp
  void reset();
  void fail_call(uint64_t ordinal, int status);
  LiveCounts live() const;
  size_t pending() const;
  size_t handles() const;
  void check_ordinal(int ordinal) const;
  void device_name(char* name, int room, int ordinal) const;
  void synchronize(int device, void* stream);
  void retain_context(int device);
  void release_context(int device);
  bool has_context(int device) const { return devices_[device].retains != 0; }

  // memory_calls.cpp. The calls that free do so even when they report a sticky error, so leak tests work after a fault.
  uint64_t allocate(int device, size_t bytes);
  void free(int device, uint64_t address);
  void* allocate_pinned(int device, size_t bytes);
  uint64_t map_pinned(int device, void* host, unsigned flags) const;
  void free_pinned(int device, void* host);
  void upload(int device, uint64_t destination, const void* source, size_t bytes, void* stream);
  void download(int device, void* destination, uint64_t source, size_t bytes);
  void copy(int device, uint64_t destination, uint64_t source, size_t bytes, void* stream);
  void set_bytes(int device, uint64_t destination, unsigned char value, size_t bytes, void* stream);

  // stream_calls.cpp
  void* create_stream(int device, unsigned flags);
  void destroy_stream(int device, void* stream);
  void* create_event(int device, unsigned flags);
  void destroy_event(int device, void* handle);
  void record_event(int device, void* handle, void* stream);
  void finish_event(int device, void* handle);
  float milliseconds_between(int device, void* first, void* second);
  void wait_for_event(int device, void* stream, void* handle, unsigned flags);

  // graph_calls.cpp
  using Dependencies = std::span<void* const>;
  void* create_graph(int device, unsigned flags);
  void destroy_graph(void* graph);
  void* add_kernel_node(int device, void* graph, Dependencies dependencies, const LaunchRequest& request);
  uint64_t create_condition(void* graph, unsigned initial, unsigned flags);
  // Gives the node, and the array of its bodies.
  std::pair<void*, void**> add_conditional_node(void* graph, Dependencies dependencies, Graphs::Conditional how);
  void* instantiate_graph(int device, void* graph, uint64_t flags);
  void destroy_executable_graph(void* executable);
  void update_kernel_node(int device, void* executable, void* node, const LaunchRequest& request);
  void launch_graph(int device, void* executable, void* stream);

  // module_calls.cpp
  void* load_module(int device, const void* image);
  void unload_module(int device, void* module);
  void* find_function(int device, void* module, const char* name);
  void allow_shared_bytes(int device, void* function, int bytes);
  void launch(int device, const LaunchRequest& request);

  std::mutex mutex;
  Settings settings;
  bool initialized = false;
  // Each log keeps only its latest entries.
  std::deque<const char*> calls;
  std::deque<LaunchRecord> launches;

 private:
  static constexpr size_t kCallsKept = 1 << 16;
  static constexpr size_t kLaunchesKept = 1 << 12;

  // A module's handle is a serial number that is never reused, and its functions' handles are the numbers after it.
  struct Module {
    int device;
    std::optional<Program> program;
    std::optional<PtxRoutine> routine;    // or else this
    std::vector<uint32_t> shared_limits;  // of each kernel

    const std::vector<Kernel>& kernels() const { return program ? program->kernels() : routine->kernels; }
  };
  struct Function {
    const Kernel& kernel;
    uint32_t& shared_limit;
    const PtxRoutine* routine;
  };

  struct Event {
    int device;
    Device::Mark mark;
    // If it keeps time: when the stream reached it, in milliseconds of the host, or nothing so far.
    std::shared_ptr<std::optional<double>> reached;
  };

  // Both vendors also name the legacy default stream with 1.
  static uintptr_t stream_number(void* stream) {
    const auto number = reinterpret_cast<uintptr_t>(stream);
    return number == 1 ? 0 : number;
  }

  Event& event(int device, void* handle);
  int begin_call(const char* name);
  // Throws unless the device can take work on this stream.
  void check_stream(int device, void* stream) const;
  void submit(int device, void* stream, Device::Work work);
  // Work on any device may use memory that is about to go.
  void drain_all();
  // The host bytes behind a range of device or pinned memory.
  std::byte* device_range(uint64_t address, size_t bytes) const;
  // Whether a host range is pinned.
  bool check_host_range(const void* host, size_t bytes) const;
  Function function(int device, void* handle);
  Launch checked(int device, const LaunchRequest& request);
  Device::Work work_of(int device, Launch launch, void* handle);
  void require_conditional_nodes() const;

  std::deque<Device> devices_;
  PinnedMemory pinned_;
  std::map<uintptr_t, Module> modules_;
  std::map<uintptr_t, Event> events_;
  Graphs graphs_;
  uintptr_t next_handle_ = 0x1000;
  // What was still there when a context ended. It would have leaked had another library held the context too.
  LiveCounts abandoned_;
  uint64_t calls_until_failure_ = 0;
  int injected_status_ = 0;
};

// The library's one driver. Its vendor's face defines this.
Driver& driver();

}  // namespace qd::sim
