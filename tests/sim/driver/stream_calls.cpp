#include "driver/driver.h"

namespace qd::sim {

void* Driver::create_stream(int device, unsigned flags) {
  constexpr unsigned kNonBlocking = 1;
  devices_[device].check();
  require(flags == kNonBlocking, Status::kInvalidValue, "only non-blocking streams are simulated");
  devices_[device].add_stream(next_handle_);
  return reinterpret_cast<void*>(next_handle_++);
}

void Driver::destroy_stream(int device, void* stream) {
  require(stream_number(stream) != 0 && devices_[device].has_stream(stream_number(stream)), Status::kInvalidHandle);
  devices_[device].remove_stream(stream_number(stream));
}

void* Driver::create_event(int device, unsigned flags) {
  constexpr unsigned kKnownFlags = 0x3;  // blocking sync, and no timing
  devices_[device].check();
  require((flags & ~kKnownFlags) == 0);
  events_[next_handle_] = {device};
  return reinterpret_cast<void*>(next_handle_++);
}

Driver::Event& Driver::event(int device, void* handle) {
  const auto found = events_.find(reinterpret_cast<uintptr_t>(handle));
  require(found != events_.end() && found->second.device == device, Status::kInvalidHandle,
          "the device has no such event");
  return found->second;
}

void Driver::destroy_event(int device, void* handle) {
  event(device, handle);
  events_.erase(reinterpret_cast<uintptr_t>(handle));
  devices_[device].check();
}

void Driver::record_event(int device, void* handle, void* stream) {
  check_stream(device, stream);
  event(device, handle).mark = devices_[device].mark(stream_number(stream));
}

void Driver::wait_for_event(int device, void* stream, void* handle, unsigned flags) {
  check_stream(device, stream);
  require(flags == 0);
  submit(device, stream, [this, device, mark = event(device, handle).mark] {
    devices_[device].run_to(mark);
    return std::nullopt;
  });
}

}  // namespace qd::sim
