#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "quadrants/types.h"

namespace quadrants {

enum class Arch : uint8_t { Cpu, Cuda, Amdgpu };

enum class LogKind : uint8_t {
  Print,    // what kernels print, with its newlines, in pieces of any size
  Warning,  // one message, with no final newline
};

// It is called from any thread, but by one at a time. It must not use the device. What it throws fails the launch.
using LogSink = std::function<void(LogKind, std::string_view)>;

struct DeviceOptions {
  Arch arch = Arch::Cpu;
  int index = 0;             // of the GPU
  int threads = 0;           // for the CPU's parallel loops; 0 is one for each core
  std::string cpu_target{};  // "sse", "avx2" or "avx512", instead of the processor's best
  uint64_t random_seed = 0;
  LogSink log{};  // by default, prints go to standard output and warnings to standard error
  // If set, each call on a GPU is ordered as if its work went to the CUstream or hipStream_t that this returns.
  std::function<void*()> current_stream{};
};

namespace detail {
struct DeviceState;
}

// A runtime. Any number can exist at once, each with its own options, random numbers, failures and loaded code.
//
// Its work happens in the order of the calls. On the CPU, a launch returns when it is done. On a GPU, one that has no
// results, prints or host buffers returns at once, and if it fails, a later call on the device throws.
class QUADRANTS_API Device {
 public:
  // Throws a DeviceError that says why the device cannot be used.
  explicit Device(DeviceOptions options = {});

  Arch arch() const;
  // The processor's or the GPU's.
  const std::string& name() const;
  // What it runs best, such as "avx2", "sm_90" or "gfx942".
  const std::string& target() const;

  // Waits for its launches, but not for those of its streams, and throws if one has failed.
  void synchronize() const;

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::DeviceState> state_;
};

}  // namespace quadrants
