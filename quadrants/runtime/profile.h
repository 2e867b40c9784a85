// The process's record of how long launches and compiles took. All of it is thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace qd::runtime::profile {

enum class Activity : uint8_t { Launch, GpuLaunch, Trace, Compile };

struct Record {
  std::string_view name;  // it lives as long as the process
  Activity activity;
  uint64_t track;  // a thread, or a GPU's stream
  double start;    // on the monotonic clock
  double seconds;
};

inline std::atomic<bool> is_on = false;

// Returns the records since the last call, once the GPUs have run what they describe.
std::vector<Record> take();

// For a launch that has just been queued. `wait` gives its duration, or nothing if that is lost.
void add_queued(std::string_view name, uint64_t stream, std::function<std::optional<double>()> wait);

// Times its own life on this thread.
class Span {
 public:
  Span(Activity activity, std::string_view name) {
    if (is_on.load(std::memory_order_relaxed)) [[unlikely]]
      begin(activity, name);
  }
  Span(const Span&) = delete;
  ~Span() {
    if (record_) [[unlikely]]
      end();
  }

 private:
  void begin(Activity activity, std::string_view name);
  void end() noexcept;

  std::optional<Record> record_;
};

// While it lives, this thread's launches on the CPU are part of something that is timed as a whole.
class Unrecorded {
 public:
  Unrecorded();
  Unrecorded(const Unrecorded&) = delete;
  ~Unrecorded();
};

}  // namespace qd::runtime::profile
