#pragma once

#include "quadrants/runtime/gpu/memory_pool.h"
#include "quadrants/runtime/gpu/stream.h"

namespace qd::runtime {

// What executables use of a device, or of one of its streams.
struct GpuResources {
  std::shared_ptr<Context> context;
  std::shared_ptr<MemoryPool> pool;
  Stream stream;
  bool waits_for_each_launch;
  std::shared_ptr<void> condition_module;  // loaded by the first graph that needs it
};

// `device` must be a GPU, or a stream of one.
GpuResources& resources_of(Device& device);

// `loader` is the device, or the stream that needs the code first. Throws if the artifact needs more than it has.
std::unique_ptr<Executable> load_on_gpu(Device& device, GpuResources& loader, Artifact artifact);

}  // namespace qd::runtime
