#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "driver/driver.h"

namespace qd::sim {
namespace {

Device::Work copying(void* destination, const void* source, size_t bytes) {
  return [=] {
    std::memmove(destination, source, bytes);
    return std::nullopt;
  };
}

}  // namespace

uint64_t Driver::allocate(int device, size_t bytes) {
  devices_[device].check();
  require(bytes != 0);
  return devices_[device].memory.allocate(bytes, settings.memory_bytes);
}

void Driver::free(int device, uint64_t address) {
  drain_all();
  const bool freed = std::ranges::any_of(devices_, [&](Device& owner) { return owner.memory.free(address); });
  devices_[device].check();
  require(freed || address == 0, Status::kInvalidValue, "the address to free is not that of a device allocation");
}

void* Driver::allocate_pinned(int device, size_t bytes) {
  devices_[device].check();
  return bytes == 0 ? nullptr : pinned_.allocate(bytes, device);
}

uint64_t Driver::map_pinned(int device, void* host, unsigned flags) const {
  devices_[device].check();
  require(flags == 0 && check_host_range(host, 1));
  return reinterpret_cast<uint64_t>(host);
}

void Driver::free_pinned(int device, void* host) {
  drain_all();
  const bool freed = pinned_.free(reinterpret_cast<uint64_t>(host));
  devices_[device].check();
  require(freed || !host, Status::kInvalidValue, "the address to free is not that of a pinned allocation");
}

std::byte* Driver::device_range(uint64_t address, size_t bytes) const {
  for (const Device& owner : devices_) {
    if (std::byte* found = owner.memory.find(address, bytes)) return found;
  }
  if (std::byte* found = pinned_.find(address, bytes)) return found;
  throw Error{Status::kInvalidValue, fmt::format("the {} bytes at {:#x} are not inside an allocation", bytes, address)};
}

bool Driver::check_host_range(const void* host, size_t bytes) const {
  const auto address = reinterpret_cast<uint64_t>(host);
  require(host && !DeviceMemory::is_device_address(address), Status::kInvalidValue, "a host address was expected");
  if (!pinned_.find(address, 1)) return false;
  require(pinned_.find(address, bytes), Status::kInvalidValue, "the range runs past its pinned allocation");
  return true;
}

void Driver::upload(int device, uint64_t destination, const void* source, size_t bytes, void* stream) {
  check_stream(device, stream);
  if (bytes == 0) return;
  std::byte* target = device_range(destination, bytes);
  if (check_host_range(source, bytes)) {
    submit(device, stream, copying(target, source, bytes));
    return;
  }
  submit(device, stream, [target, snapshot = std::string(static_cast<const char*>(source), bytes)] {
    std::memcpy(target, snapshot.data(), snapshot.size());
    return std::nullopt;
  });
}

void Driver::download(int device, void* destination, uint64_t source, size_t bytes) {
  devices_[device].check();
  if (bytes == 0) return;
  const std::byte* origin = device_range(source, bytes);
  check_host_range(destination, bytes);
  devices_[device].run_to(devices_[device].mark_in_order(0));
  devices_[device].check();
  std::memmove(destination, origin, bytes);
}

void Driver::copy(int device, uint64_t destination, uint64_t source, size_t bytes, void* stream) {
  check_stream(device, stream);
  if (bytes == 0) return;
  std::byte* target = device_range(destination, bytes);
  const std::byte* origin = device_range(source, bytes);
  const uint64_t distance = std::max(destination, source) - std::min(destination, source);
  require(distance == 0 || distance >= bytes, Status::kInvalidValue, "a copy between overlapping ranges is undefined");
  submit(device, stream, copying(target, origin, bytes));
}

void Driver::set_bytes(int device, uint64_t destination, unsigned char value, size_t bytes, void* stream) {
  check_stream(device, stream);
  if (bytes == 0) return;
  submit(device, stream, [target = device_range(destination, bytes), value, bytes] {
    std::memset(target, value, bytes);
    return std::nullopt;
  });
}

}  // namespace qd::sim
