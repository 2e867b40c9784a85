#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "quadrants/api/compiler.h"
#include "quadrants/runtime/device.h"
#include "quadrants/runtime/gpu/gpu_info.h"

namespace qd {

// A device and the way to compile for it. Kernels and storage share ownership of it.
class Runtime {
 public:
  struct Options {
    std::optional<runtime::GpuInfo> gpu;  // or else the CPU
    int threads = 1;
    uint64_t random_seed = 0;
    bool waits_for_each_launch = false;
    CompileOptions compile;  // with no target, for the best that the device runs
  };

  explicit Runtime(Options options);

  runtime::Device& device() { return *device_; }
  // Which GPU that is, if it is one.
  const std::optional<runtime::GpuId>& gpu() const { return gpu_; }
  // The device, or another GPU that holds an argument. The latter is opened on first use, and only serves to copy.
  runtime::Device& device_of(runtime::GpuId gpu);
  const CompileOptions& compile_options() const { return compile_; }
  // For kernels that are made afterwards, which must not be happening meanwhile.
  void reconfigure(bool in_order, int gpu_block_size) {
    compile_.in_order = in_order;
    compile_.gpu_block_size = gpu_block_size;
  }

 private:
  CompileOptions compile_;
  std::unique_ptr<runtime::Device> device_;
  std::optional<runtime::GpuId> gpu_;
  std::mutex opening_;
  std::map<runtime::GpuId, std::unique_ptr<runtime::Device>> other_gpus_;
};

}  // namespace qd
