#include "quadrants/runtime/gpu/driver.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <pthread.h>

#include <array>
#include <vector>

namespace qd::runtime {
namespace {

// By vendor. Only a child's first and only thread writes these.
std::array<bool, 2> inherited{};

template <GpuVendor vendor>
void note_fork() {
  inherited[static_cast<size_t>(vendor)] = true;
}

[[noreturn]] void unusable(GpuVendor vendor, std::string_view cause) {
  throw RuntimeError(fmt::format("{}; {}", cause, installation_advice(vendor)));
}

void* open_library(GpuVendor vendor) {
  const std::vector names = vendor == GpuVendor::Nvidia
                                ? std::vector{"libcuda.so.1"}
                                : std::vector{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                              "/opt/rocm/lib/libamdhip64.so", "libamdhip64.so"};
  // PyTorch brings its own HIP, and memory can be shared only within one copy.
  for (const int flags : {RTLD_NOLOAD, 0}) {
    for (const char* name : names) {
      if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL | flags)) return library;
    }
  }
  unusable(vendor, dlerror());
}

}  // namespace

const char* installation_advice(GpuVendor vendor) {
  return vendor == GpuVendor::Nvidia ? "install NVIDIA's driver, version 525 (CUDA 12.0) or later"
                                     : "install ROCm's HIP runtime, version 5.7 or later";
}

Driver::Driver(GpuVendor vendor) : vendor(vendor) {
  void* library = open_library(vendor);
  const auto bind = [&]<class Signature>(DriverFunction<Signature>& function, const char* name, bool is_needed = true) {
    if (*name == '\0') return;
    function = {reinterpret_cast<Signature*>(dlsym(library, name)), name};
    if (!function.address && is_needed) unusable(vendor, fmt::format("the driver is too old to have {}", name));
  };
#define QD_DRIVER(member, cuda, hip, ...) \
  bind(member, is_cuda() ? "" #cuda : "" #hip, !std::string_view(#member).starts_with("recent"));
#include "quadrants/runtime/gpu/driver.def"
#undef QD_DRIVER
  if (const char* newer = "hipGetDevicePropertiesR0600"; dlsym(library, newer)) {
    bind(hip_properties, newer);
    hip_arch_offset = kHip6ArchOffset;
  }
  if (pthread_atfork(nullptr, nullptr, is_cuda() ? note_fork<GpuVendor::Nvidia> : note_fork<GpuVendor::Amd>) != 0)
    throw std::bad_alloc();
}

bool Driver::is_inherited() const { return inherited[static_cast<size_t>(vendor)]; }

void Driver::refuse_if_inherited() const {
  if (!is_inherited()) return;
  throw DeviceError(
      "a GPU cannot be used after a fork from a process that has loaded its driver; use the 'spawn' start method");
}

const Driver& Driver::of(GpuVendor vendor) {
  if (vendor == GpuVendor::Nvidia) {
    static const Driver cuda(vendor);
    return cuda;
  }
  static const Driver hip(vendor);
  return hip;
}

void Driver::fail(const char* function, Status status) const {
  // HIP keeps the error for the thread, and PyTorch would report it as its own.
  if (!is_cuda()) hip_take_error.address();
  const char* name = is_cuda() ? nullptr : hip_error_name.address(status);
  const char* text = is_cuda() ? nullptr : hip_error_text.address(status);
  const bool known = !is_cuda() || (cuda_error_name.address(status, &name) == kSuccess &&
                                    cuda_error_text.address(status, &text) == kSuccess);
  throw DriverError(status, known && name && text ? fmt::format("{} failed with {} ({})", function, name, text)
                                                  : fmt::format("{} failed with error {}", function, status));
}

}  // namespace qd::runtime
