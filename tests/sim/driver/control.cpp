// What tests steer a simulated driver with. simulator.py wraps and documents these.
#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "driver/driver.h"

namespace qd::sim {
namespace {

template <typename Body>
auto locked(const Body& body) {
  const std::lock_guard lock(driver().mutex);
  return body(driver());
}

// Holds a result until the calling thread asks for another.
std::string& fresh_text() {
  thread_local std::string text;
  text.clear();
  return text;
}

}  // namespace

QD_SIM_EXPORT void qd_sim_reset() {
  locked([](Driver& self) { self.reset(); });
}

// Gives false for an unknown name or a value out of range.
QD_SIM_EXPORT bool qd_sim_set(const char* setting, double value) {
  if (!(value >= 0)) return false;
  return locked([&, name = std::string_view(setting)](Driver& self) {
    Settings& settings = self.settings;
    if (name == "strict_barriers") {
      settings.rules.strict_barriers = value != 0;
    } else if (name == "watchdog_seconds") {
      settings.rules.watchdog_seconds = value;
    } else if (name == "eager") {
      settings.eager = value != 0;
    } else if (name == "conditional_nodes") {
      settings.conditional_nodes = value != 0;
    } else if (name == "memory_bytes" && value <= 0x1p53) {
      settings.memory_bytes = static_cast<size_t>(value);
    } else if (name == "version" && value <= INT32_MAX) {
      settings.version = static_cast<int>(value);
    } else if (name == "device_count" && value <= Driver::kMaxDevices) {
      settings.device_count = static_cast<int>(value);
    } else {
      return false;
    }
    return true;
  });
}

QD_SIM_EXPORT bool qd_sim_set_arch(const char* arch) {
  return locked([&](Driver& self) {
    const std::optional<Hardware> hardware = Hardware::named(self.settings.hardware.vendor, arch);
    if (hardware) self.settings.hardware = *hardware;
    return hardware.has_value();
  });
}

QD_SIM_EXPORT void qd_sim_fail_call(uint64_t ordinal, int status) {
  locked([&](Driver& self) { self.fail_call(ordinal, status); });
}

// One name on each line.
QD_SIM_EXPORT const char* qd_sim_calls() {
  std::string& text = fresh_text();
  locked([&](Driver& self) {
    for (const char* name : self.calls) text.append(name).push_back('\n');
  });
  return text.c_str();
}

QD_SIM_EXPORT void qd_sim_clear_calls() {
  locked([](Driver& self) { self.calls.clear(); });
}

// On each line, between single spaces: the name, blocks, threads, shared bytes, and the parameters in hexadecimal.
QD_SIM_EXPORT const char* qd_sim_launches() {
  std::string& text = fresh_text();
  locked([&](Driver& self) {
    for (const LaunchRecord& launch : self.launches) {
      text += fmt::format("{} {} {} {} ", launch.name, launch.blocks, launch.threads, launch.shared_bytes);
      for (const std::byte byte : launch.parameters) text += fmt::format("{:02x}", std::to_integer<int>(byte));
      text += '\n';
    }
  });
  return text.c_str();
}

QD_SIM_EXPORT void qd_sim_clear_launches() {
  locked([](Driver& self) { self.launches.clear(); });
}

QD_SIM_EXPORT void qd_sim_live(LiveCounts* counts) {
  *counts = locked([](Driver& self) { return self.live(); });
}

QD_SIM_EXPORT uint64_t qd_sim_handles() {
  return locked([](Driver& self) { return self.handles(); });
}

QD_SIM_EXPORT uint64_t qd_sim_pending() {
  return locked([](Driver& self) { return self.pending(); });
}

}  // namespace qd::sim
