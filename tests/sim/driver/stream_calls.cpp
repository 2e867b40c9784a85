#include <chrono>

#include "driver/driver.h"

namespace qd::sim {

void* Driver::create_stream(int device, unsigned flags) {
  constexpr unsigned kNonBlocking = 1;
  devices_[device].check();
  require(flags == 0 || flags == kNonBlocking);
  devices_[device].add_stream(next_handle_, flags == 0);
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
  constexpr unsigned kNoTiming = 2;
  events_[next_handle_] = {device, {}, (flags & kNoTiming) != 0 ? nullptr : std::make_shared<std::optional<double>>()};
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
  if (auto& reached = event(device, handle).reached) {
    reached = std::make_shared<std::optional<double>>();
    submit(device, stream, [reached] {
      *reached = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
      return std::nullopt;
    });
  }
  event(device, handle).mark = devices_[device].mark_in_order(stream_number(stream));
}

void Driver::finish_event(int device, void* handle) {
  devices_[device].run_to(event(device, handle).mark);
  devices_[device].check();
}

float Driver::milliseconds_between(int device, void* first, void* second) {
  devices_[device].check();
  const auto time_of = [&](void* handle) {
    const auto& reached = event(device, handle).reached;
    require(reached && reached->has_value(), Status::kInvalidHandle, "the event keeps no time, or is not reached");
    return reached->value_or(0);
  };
  return static_cast<float>(time_of(second) - time_of(first));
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
