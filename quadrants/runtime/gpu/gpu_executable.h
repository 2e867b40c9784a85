#pragma once

#include "quadrants/runtime/gpu/memory_pool.h"
#include "quadrants/runtime/gpu/stream.h"

namespace qd::runtime {

// What a device's executables use of it.
struct GpuResources {
  std::shared_ptr<Context> context;
  std::shared_ptr<MemoryPool> pool;
  Stream stream;
  bool waits_for_each_launch;
};

// Throws if the artifact needs more than the device has.
std::unique_ptr<Executable> load_on_gpu(Device& device, GpuResources& gpu, Artifact artifact);

}  // namespace qd::runtime
