#include "driver/driver.h"

#include <cstdio>
#include <utility>

namespace qd::sim {

Settings Settings::defaults(Vendor vendor) {
  if (vendor == Vendor::kCuda) return {.hardware = *Hardware::named(vendor, "sm_75"), .version = 13000};
  return {.hardware = *Hardware::named(vendor, "gfx90a"), .version = 60342134};
}

Driver::Driver(Vendor vendor) : settings(Settings::defaults(vendor)) {
  for (int i = 0; i < kMaxDevices; ++i) devices_.emplace_back(static_cast<int>(vendor) * kMaxDevices + i);
}

void Driver::reset() {
  settings = Settings::defaults(settings.hardware.vendor);
  for (Device& device : devices_) device.recover();
  calls.clear();
  launches.clear();
  abandoned_ = {};
  calls_until_failure_ = 0;
}

void Driver::fail_call(uint64_t ordinal, int status) {
  calls_until_failure_ = ordinal;
  injected_status_ = status;
}

int Driver::begin_call(const char* name) {
  if (calls.size() == kCallsKept) calls.pop_front();
  calls.push_back(name);
  if (calls_until_failure_ == 0) return 0;
  --calls_until_failure_;
  return calls_until_failure_ == 0 ? injected_status_ : 0;
}

LiveCounts Driver::live() const {
  LiveCounts counts = abandoned_;
  counts.pinned_allocations += pinned_.count();
  counts.modules += modules_.size();
  for (const Device& device : devices_) {
    counts.device_allocations += device.memory.count();
    counts.contexts += device.retains;
  }
  return counts;
}

size_t Driver::pending() const {
  size_t count = 0;
  for (const Device& device : devices_) count += device.pending();
  return count;
}

size_t Driver::handles() const {
  size_t count = events_.size() + graphs_.count();
  for (const Device& device : devices_) count += device.stream_count();
  return count;
}

void Driver::check_ordinal(int ordinal) const {
  require(ordinal >= 0 && ordinal < settings.device_count, Status::kInvalidDevice);
}

void Driver::device_name(char* name, int room, int ordinal) const {
  require(name && room > 0);
  check_ordinal(ordinal);
  const std::string& arch = settings.hardware.arch;
  std::snprintf(name, room, "Simulated %s %s", settings.hardware.vendor == Vendor::kCuda ? "NVIDIA" : "AMD",
                arch.substr(0, arch.find(':')).c_str());
}

void Driver::check_stream(int device, void* stream) const {
  devices_[device].check();
  require(devices_[device].has_stream(stream_number(stream)), Status::kInvalidHandle, "the device has no such stream");
}

void Driver::submit(int device, void* stream, Device::Work work) {
  devices_[device].enqueue(stream_number(stream), std::move(work));
  if (settings.eager) devices_[device].drain();
}

void Driver::drain_all() {
  for (Device& device : devices_) device.drain();
}

void Driver::synchronize(int device, void* stream) {
  check_stream(device, stream);
  devices_[device].run_to(devices_[device].mark(stream_number(stream)));
  devices_[device].check();
}

void Driver::retain_context(int device) {
  // A sticky error outlives the context, and no new one can be made.
  if (!has_context(device)) devices_[device].check();
  ++devices_[device].retains;
}

void Driver::release_context(int device) {
  require(has_context(device), Status::kInvalidContext);
  if (--devices_[device].retains != 0) return;
  drain_all();
  abandoned_.device_allocations += devices_[device].memory.count();
  devices_[device].memory.clear();
  abandoned_.pinned_allocations += pinned_.free_all_of(device);
  abandoned_.modules += std::erase_if(modules_, [&](const auto& entry) { return entry.second.device == device; });
}

}  // namespace qd::sim
