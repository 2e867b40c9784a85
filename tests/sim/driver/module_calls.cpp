#include <fmt/format.h>

#include <utility>

#include "compiler/image.h"
#include "driver/driver.h"

namespace qd::sim {
namespace {

constexpr uintptr_t kBufferPointer = 1;
constexpr uintptr_t kBufferSize = 2;

std::vector<std::byte> read_parameters(const LaunchRequest& request, const Kernel& kernel, Vendor vendor) {
  require(!request.parameters || !request.extra, Status::kInvalidValue, "parameters were passed in both ways");
  std::vector<std::byte> bytes;
  const auto append = [&](const void* source, size_t size) {
    require(source || size == 0);
    bytes.insert(bytes.end(), static_cast<const std::byte*>(source), static_cast<const std::byte*>(source) + size);
  };
  if (request.parameters) {
    for (uint32_t i = 0; i < kernel.parameter_bytes / 8; ++i) append(request.parameters[i], 8);
    return bytes;
  }
  size_t size = 0;
  if (request.extra) {
    const auto key = [&](int index) { return reinterpret_cast<uintptr_t>(request.extra[index]); };
    const uintptr_t end = vendor == Vendor::kCuda ? 0 : 3;
    require(key(0) == kBufferPointer && key(2) == kBufferSize && request.extra[3] && key(4) == end,
            Status::kInvalidValue, "`extra` must hold the buffer, its size and the end marker");
    size = *static_cast<const size_t*>(request.extra[3]);
  }
  if (size != kernel.parameter_bytes) {
    throw Error{vendor == Vendor::kCuda ? Status::kLaunchOutOfResources : Status::kInvalidValue,
                fmt::format("{} takes {} bytes of parameters, not {}", kernel.name, kernel.parameter_bytes, size)};
  }
  if (request.extra) append(request.extra[1], size);
  return bytes;
}

void check_shape(const LaunchRequest& request, const Kernel& kernel, uint32_t shared_limit, Vendor vendor) {
  const unsigned blocks = request.grid[0];
  const unsigned threads = request.block[0];
  const auto reject = [&](Status status, const std::string& reason) {
    throw Error{status, fmt::format("cannot launch {} with {} blocks of {}: {}", kernel.name, blocks, threads, reason)};
  };
  for (const unsigned extent : {request.grid[1], request.grid[2], request.block[1], request.block[2]}) {
    if (extent != 1) reject(extent == 0 ? Status::kInvalidValue : Status::kNotSupported, "the y and z sizes must be 1");
  }
  if (blocks == 0 || blocks > kMaxGridBlocks) reject(Status::kInvalidValue, "the grid size is out of range");
  if (threads < kernel.min_threads || threads > kernel.max_threads) {
    reject(Status::kInvalidValue, fmt::format("it needs {} to {} threads", kernel.min_threads, kernel.max_threads));
  }
  if (vendor == Vendor::kAmd && uint64_t{blocks} * threads > UINT32_MAX) {
    reject(Status::kInvalidConfiguration, "there must be fewer than 2^32 threads");
  }
  if (request.shared_bytes > shared_limit) {
    reject(Status::kInvalidValue,
           fmt::format("{} bytes of shared memory exceed its limit of {}", request.shared_bytes, shared_limit));
  }
}

}  // namespace

void* Driver::load_module(int device, const void* image) {
  devices_[device].check();
  require(image);
  Module module{device};
  if (settings.hardware.vendor == Vendor::kCuda && PtxRoutine::sets_conditions(static_cast<const char*>(image))) {
    require_conditional_nodes();
    module.routine.emplace(accept_image(image, settings.hardware, settings.version));
  } else {
    module.program.emplace(image, settings.hardware, settings.version);
  }
  module.shared_limits.assign(module.kernels().size(), settings.hardware.default_shared_bytes);
  const uintptr_t handle = std::exchange(next_handle_, next_handle_ + 1 + module.shared_limits.size());
  modules_.emplace(handle, std::move(module));
  return reinterpret_cast<void*>(handle);
}

void Driver::unload_module(int device, void* module) {
  drain_all();
  const bool unloaded = modules_.erase(reinterpret_cast<uintptr_t>(module)) != 0;
  devices_[device].check();
  require(unloaded, Status::kInvalidHandle, "the module is not loaded");
}

void* Driver::find_function(int device, void* module, const char* name) {
  devices_[device].check();
  require(name);
  const auto entry = modules_.find(reinterpret_cast<uintptr_t>(module));
  require(entry != modules_.end(), Status::kInvalidHandle, "the module is not loaded");
  const std::vector<Kernel>& kernels = entry->second.kernels();
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (kernels[i].name == name) return reinterpret_cast<void*>(entry->first + 1 + i);
  }
  throw Error{Status::kNotFound};
}

Driver::Function Driver::function(int device, void* handle) {
  const auto number = reinterpret_cast<uintptr_t>(handle);
  if (const auto after = modules_.lower_bound(number); after != modules_.begin()) {
    auto& [first, module] = *std::prev(after);
    const size_t index = number - first - 1;
    if (index < module.shared_limits.size() && module.device == device) {
      return {module.kernels()[index], module.shared_limits[index], module.routine ? &*module.routine : nullptr};
    }
  }
  throw Error{Status::kInvalidHandle, "the function is not in a module of the current device"};
}

void Driver::allow_shared_bytes(int device, void* handle, int bytes) {
  devices_[device].check();
  const Function found = function(device, handle);
  require(bytes >= 0 && std::cmp_less_equal(bytes, settings.hardware.max_shared_bytes));
  found.shared_limit = bytes;
}

Launch Driver::checked(int device, const LaunchRequest& request) {
  const auto [kernel, shared_limit, routine] = function(device, request.function);
  const Vendor vendor = settings.hardware.vendor;
  check_shape(request, kernel, shared_limit, vendor);
  return {&kernel, request.grid[0], request.block[0], request.shared_bytes, read_parameters(request, kernel, vendor)};
}

Device::Work Driver::work_of(int device, Launch launch, void* handle) {
  return
      [this, device, launch = std::move(launch), routine = function(device, handle).routine]() -> std::optional<Error> {
        if (!routine) return Grid(launch, settings.hardware, settings.rules, devices_[device].memory, pinned_).run();
        const auto load = [&](uint64_t address) {
          const std::byte* found = devices_[device].memory.find(address, 4);
          require(found && address % 4 == 0, Status::kIllegalAddress, "a condition is read from a bad address");
          return *reinterpret_cast<const uint32_t*>(found);
        };
        try {
          routine->run(launch.parameters, {load, std::bind_front(&Graphs::set_condition, &graphs_)});
          return std::nullopt;
        } catch (const Error& fault) {
          return fault;
        }
      };
}

void Driver::launch(int device, const LaunchRequest& request) {
  check_stream(device, request.stream);
  Launch launch = checked(device, request);
  if (launches.size() == kLaunchesKept) launches.pop_front();
  launches.push_back({launch.kernel->name, launch.blocks, launch.threads, launch.shared_bytes, launch.parameters});
  submit(device, request.stream, work_of(device, std::move(launch), request.function));
}

}  // namespace qd::sim
