#include "quadrants/runtime/gpu/gpu_info.h"

#include <fmt/format.h>

#include <vector>

#include "quadrants/runtime/gpu/driver.h"

namespace qd::runtime {
namespace {

std::string describe_version(const Driver& driver, int version) {
  const int major = driver.is_cuda() ? 1000 : 10'000'000;
  return fmt::format("{} {}.{}", driver.is_cuda() ? "CUDA" : "HIP", version / major, version % major / (major / 100));
}

int checked_version(const Driver& driver) {
  int version = 0;
  driver.call(&Driver::version, &version);
  if (version >= driver.constants().oldest_version) return version;
  throw RuntimeError(
      fmt::format("the driver is for {}; {}", describe_version(driver, version), installation_advice(driver.vendor)));
}

int count_devices(const Driver& driver) {
  int count = 0;
  try {
    // Without a GPU, HIP 5 says so only here. Its hipInit reports an invalid device.
    if (!driver.is_cuda()) driver.call(&Driver::device_count, &count);
    driver.call(&Driver::init, 0);
    driver.call(&Driver::device_count, &count);
  } catch (const DriverError& error) {
    if (error.status() != kNoDevice) throw;
  }
  return count;
}

int attribute(const Driver& driver, const GpuInfo& device, int which) {
  int value = 0;
  driver.call(&Driver::attribute, &value, which, device.handle);
  return value;
}

GpuTarget cuda_target(const GpuInfo& device, int driver_version) {
  // CUDA 12.x reads PTX 8.x, and one less from 12.6 on.
  const int newest_ptx = driver_version >= 13000 ? 90 : 80 + driver_version % 1000 / 10 - (driver_version >= 12060);
  const GpuTarget* best = nullptr;
  for (const GpuTarget& target : kGpuTargets) {
    if (target.vendor == GpuVendor::Nvidia && target.capability <= device.capability &&
        target.ptx_version <= newest_ptx)
      best = &target;
  }
  if (best) return *best;
  throw RuntimeError(fmt::format("{} has compute capability {}.{}, and 7.5 is needed", device.name,
                                 device.capability / 10, device.capability % 10));
}

GpuTarget hip_target(const Driver& driver, const GpuInfo& device) {
  std::vector<char> properties(kHipPropertiesRoom + 1);
  driver.call(&Driver::hip_properties, properties.data(), device.index);
  std::string_view name = &properties[driver.hip_arch_offset];
  name = name.substr(0, name.find(':'));
  if (const GpuTarget* target = gpu_target_named(name)) return *target;
  std::string known;
  for (const GpuTarget& target : kGpuTargets) {
    if (target.vendor == GpuVendor::Amd) known += fmt::format(" {}", target.name);
  }
  throw RuntimeError(fmt::format("{} is a '{}', and the AMD targets are{}", device.name, name, known));
}

}  // namespace

GpuInfo find_gpu(GpuVendor vendor, int index) {
  const Driver& driver = Driver::of(vendor);
  driver.refuse_if_inherited();
  const int count = count_devices(driver);
  if (count == 0) throw RuntimeError("the driver finds no GPU");
  const int version = checked_version(driver);
  if (index < 0 || index >= count)
    throw RuntimeError(fmt::format("there is no GPU {}: the driver finds {}", index, count));

  GpuInfo device{.driver = describe_version(driver, version), .index = index};
  driver.call(&Driver::device, &device.handle, index);
  std::array<char, 256> name{};
  driver.call(&Driver::device_name, name.data(), static_cast<int>(name.size()) - 1, device.handle);
  device.name = name.data();
  if (driver.is_cuda()) {
    device.capability =
        attribute(driver, device, kCudaCapabilityMajor) * 10 + attribute(driver, device, kCudaCapabilityMinor);
    device.clock_kilohertz = attribute(driver, device, kCudaClockKilohertz);
    device.has_conditional_nodes = version >= kCudaConditionalVersion && driver.recent_cuda_create_condition.address &&
                                   driver.recent_cuda_add_node.address;
  }
  device.target = driver.is_cuda() ? cuda_target(device, version) : hip_target(driver, device);
  device.multiprocessors = attribute(driver, device, driver.constants().multiprocessors);
  device.threads_per_multiprocessor = attribute(driver, device, driver.constants().threads_per_multiprocessor);
  device.shared_bytes_per_block = attribute(driver, device, driver.constants().shared_bytes_per_block);
  return device;
}

}  // namespace qd::runtime
