#pragma once

#include <map>

#include "quadrants/runtime/gpu/graph.h"

namespace qd::runtime {

// Whether a flag decides what runs anywhere in the tree.
bool has_conditions(const LaunchNode& node);

// A kernel on one stream. Launches there run one after another, so they can all use the same memory and graphs. All
// calls are made inside that stream's `submit`.
class TreeLauncher : public LoadedKernel {
 public:
  TreeLauncher(GpuResources& gpu, std::shared_ptr<const LoadedCode> code);

  // If the driver has no conditional nodes, this waits at each flag, and then throws if a check has failed or `stop`
  // is set.
  void enqueue(GpuResources& gpu, std::span<const uint64_t> arguments, const std::byte* print_buffer, Host& host,
               const std::atomic<uint32_t>& stop);
  const std::byte* frame() const { return frame_.get(); }

 private:
  struct Launch {
    GpuResources& gpu;
    Slots slots;
    Host& host;
    const std::atomic<uint32_t>& stop;
  };

  void steer_from_host(const Launch& launch, const LaunchNode& node);
  static bool holds(const Launch& launch, LaunchFlag flag);
  void replay(const Launch& launch, std::span<const LaunchNode> nodes);
  void run_tasks(const Launch& launch, std::span<const LaunchNode> nodes);

  Buffer frame_;
  Buffer arguments_;
  std::vector<uint64_t> uploaded_;
  KernelCall call_;                            // kept for its memory
  std::map<const LaunchNode*, Graph> graphs_;  // by first node
};

}  // namespace qd::runtime
