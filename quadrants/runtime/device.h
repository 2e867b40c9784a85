#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string_view>

#include "quadrants/core/artifact/artifact.h"

namespace qd::runtime {

// The caller of one launch.
class Host {
 public:
  virtual ~Host() = default;

  // May come from any thread, but only after before_waiting() if not from the caller's.
  virtual void print(std::string_view text) = 0;
  virtual void warn(std::string_view /*message*/, const Location& /*where*/) {}
  // Called, perhaps repeatedly, before work that may take long.
  virtual void before_waiting() {}
  // Until this is called with null, setting `stop` to 1 interrupts the launch.
  virtual void watch(std::atomic<uint32_t>* /*stop*/) {}
};

// Loaded code. Any number of threads may launch it at once.
class Executable {
 public:
  virtual ~Executable() = default;

  // Runs to completion and writes one word for each result. Throws KernelFailure if a check fails.
  virtual void launch(std::span<uint64_t> arguments, std::span<uint64_t> results, Host& host) const = 0;
};

// Device memory. It never moves, and may outlive its device.
using Buffer = std::shared_ptr<std::byte>;

class Device {
 public:
  virtual ~Device() = default;

  // The memory is zeroed.
  virtual Buffer allocate(size_t bytes) = 0;
  // The executable must not outlive the device.
  virtual std::unique_ptr<Executable> load(Artifact artifact) = 0;
};

}  // namespace qd::runtime
