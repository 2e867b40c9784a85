#pragma once

#include <memory>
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
  const CompileOptions& compile_options() const { return compile_; }
  // For kernels that are made afterwards, which must not be happening meanwhile.
  void reconfigure(bool in_order, int gpu_block_size) {
    compile_.in_order = in_order;
    compile_.gpu_block_size = gpu_block_size;
  }

 private:
  CompileOptions compile_;
  std::unique_ptr<runtime::Device> device_;
};

}  // namespace qd
