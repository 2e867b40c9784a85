#pragma once

#include "quadrants/runtime/device.h"
#include "quadrants/runtime/gpu/gpu_info.h"

namespace qd::runtime {

struct GpuDeviceOptions {
  uint64_t random_seed = 0;
  bool traps = false;  // its kernels are compiled to
  bool waits_for_each_launch = false;
};

std::unique_ptr<Device> make_gpu_device(GpuInfo device, const GpuDeviceOptions& options);

}  // namespace qd::runtime
