#pragma once

#include <array>
#include <vector>

#include "quadrants/core/artifact/gpu_abi.h"
#include "quadrants/runtime/gpu/memory_pool.h"

namespace qd::runtime {

// The values of all slots, for one launch.
struct Slots {
  uint64_t operator[](abi::GpuSlot slot) const { return extras[static_cast<size_t>(slot)]; }
  const std::byte* address_of(LaunchFlag flag) const {
    return runtime::address_of(flag, arguments.data(), reinterpret_cast<std::byte*>((*this)[abi::GpuSlot::Frame]));
  }

  std::span<const uint64_t> arguments;
  std::array<uint64_t, abi::kGpuSlots> extras;
};

// What the driver needs to run one function.
struct KernelCall {
  void* function = nullptr;
  uint32_t blocks = 1;
  uint32_t threads = 1;
  uint32_t shared_bytes = 0;
  std::vector<uint64_t> parameters;

  friend bool operator==(const KernelCall&, const KernelCall&) = default;
};

// An artifact's module, which all streams share.
class LoadedCode {
 public:
  // The context must be current. Throws if the artifact needs more than the device has.
  LoadedCode(Context& context, MemoryPool& pool, Artifact artifact);

  const Artifact& artifact() const { return artifact_; }
  bool takes_arguments_in_memory() const;
  // A task with nothing to do gets no blocks.
  void describe(uint64_t task, const Slots& slots, KernelCall& call) const;

 private:
  struct Function {
    void* handle = nullptr;
    uint32_t max_blocks = 0;
  };

  Function find(const Context& context, const GpuTask& task) const;

  Artifact artifact_;  // its image outlives the module
  std::shared_ptr<void> module_;
  std::vector<Function> functions_;
};

}  // namespace qd::runtime
