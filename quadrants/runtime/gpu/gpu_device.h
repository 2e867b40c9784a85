#pragma once

#include "quadrants/runtime/device.h"
#include "quadrants/runtime/gpu/gpu_info.h"

namespace qd::runtime {

struct GpuDeviceOptions {
  uint64_t random_seed = 0;
  bool traps = false;  // its kernels are compiled to
  bool waits_for_each_launch = false;
};

// Whether a device whose own target is `own` runs code for `target`.
bool gpu_runs(const GpuTarget& own, const GpuTarget& target);

std::unique_ptr<Device> make_gpu_device(GpuInfo device, const GpuDeviceOptions& options);

}  // namespace qd::runtime
