#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string_view>

#include "quadrants/core/artifact/artifact.h"
#include "quadrants/core/artifact/gpu_target.h"

namespace qd::runtime {

class Device;
struct Gemm;

inline const std::byte* address_of(LaunchFlag flag, const uint64_t* arguments, const std::byte* frame) {
  return flag.slot == 0 ? frame + flag.offset : reinterpret_cast<const std::byte*>(arguments[flag.slot]);
}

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

  // Where the launch goes: one of the streams that the executable's device has made, or else that device itself.
  Device* stream = nullptr;
};

// Loaded code. Any number of threads may launch it at once.
class Executable {
 public:
  virtual ~Executable() = default;

  // Writes one word for each result, and throws KernelFailure if a check fails. Unless `wait` is set, a GPU may return
  // before a kernel that neither prints nor has results is done. A later call then throws its failure.
  virtual void launch(std::span<uint64_t> arguments, std::span<uint64_t> results, Host& host, bool wait) const = 0;
};

struct GpuId {
  GpuVendor vendor;
  int index;

  friend auto operator<=>(const GpuId&, const GpuId&) = default;
};

// Another library that works on a GPU's memory, through streams of its own.
class Peer {
 public:
  virtual ~Peer() = default;

  // Where its next work from this thread would go.
  virtual void* current_stream(GpuId gpu) const = 0;
};

// Device memory. It never moves, and may outlive its device.
using Buffer = std::shared_ptr<std::byte>;

enum class Contents : uint8_t { Zeros, Unspecified };
enum class Direction : uint8_t { ToDevice, ToHost, Within };

// How a stream stands to the device that made it.
enum class Ordering : uint8_t {
  // Each waits for the other's earlier work, so memory is never reused too soon. Waiting for the device, or copying
  // to or from the host, throws the stream's failures too.
  WithDevice,
  // Its user calls hand_over, keeps memory alive, and collects its failures.
  Free,
};

// The point that a stream's work had reached when this was last recorded.
using Event = std::shared_ptr<void>;

// Everything happens in the order of the calls. Any of them may throw the failure of an earlier launch, and then has
// no effect. All are thread-safe.
class Device {
 public:
  Device(uint64_t random_seed, bool is_host) : is_host(is_host), next_key_(random_seed * 0xD1342543DE82EF95) {}
  virtual ~Device() = default;

  virtual Buffer allocate(size_t bytes, Contents contents) = 0;
  virtual void clear(std::byte* data, size_t bytes) = 0;
  // Returns once the host's side is done.
  virtual void copy(std::byte* to, const std::byte* from, size_t bytes, Direction direction) = 0;
  // The executable must not outlive the device.
  virtual std::unique_ptr<Executable> load(Artifact artifact) = 0;
  // Returns false, having done nothing, if the device has no code of its own for this product.
  virtual bool multiply(const Gemm& gemm, Host& host) = 0;

  // From now on, each call is ordered as if its work went to the peer's current stream. The peer must outlive the
  // device. `host` may be null.
  virtual void follow(const Peer& /*peer*/, Host* /*host*/) {}
  // Makes a stream of the driver wait for all work so far.
  virtual void hand_over(void* /*stream*/) {}

  // A second queue of work on this GPU, with failures and temporary memory of its own. It must not outlive the device.
  // The CPU gives null, and so has no use for the calls after this.
  virtual std::shared_ptr<Device> make_stream(Ordering /*ordering*/) { return nullptr; }
  virtual void* driver_stream() const { return nullptr; }
  virtual Event make_event() { return nullptr; }
  virtual void record(const Event& /*event*/) {}
  // The first makes later work wait, and the second the caller.
  virtual void wait_for(const Event& /*event*/) {}
  virtual void synchronize_with(const Event& /*event*/) {}

  virtual void synchronize() {}
  // After a fault. Every call then throws a DeviceError.
  virtual bool is_lost() const { return false; }

  uint64_t next_random_key() { return next_key_.fetch_add(1, std::memory_order_relaxed); }

  const bool is_host;  // its memory is the host's

 private:
  std::atomic<uint64_t> next_key_;
};

}  // namespace qd::runtime
