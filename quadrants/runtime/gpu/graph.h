#pragma once

#include "quadrants/runtime/gpu/gpu_executable.h"

namespace qd::runtime {

// Part of a launch tree as a graph of the driver, for one stream. All calls are made inside that stream's `submit`.
class Graph {
 public:
  // Repeats and Whens need the driver's conditional nodes. `code` must outlive this.
  Graph(GpuResources& gpu, const LoadedCode& code, std::span<const LaunchNode> nodes, const Slots& slots);

  // Returns false, having done nothing, if the graph cannot take other arguments just now.
  bool launch(GpuResources& gpu, const Slots& slots);

 private:
  using Handles = std::vector<void*>;

  // It runs a task, or else sets the condition of a Repeat or a When.
  struct KernelNode {
    const LaunchNode* source;
    uint64_t condition = 0;
    bool always = false;
    void* handle = nullptr;
    KernelCall call;
  };

  struct Place {
    GpuResources& gpu;
    const Slots& slots;
    void* graph;
  };

  // Each puts its nodes after `last`, and makes that the nodes which nothing follows yet.
  void add(const Place& place, const LaunchNode& node, Handles& last);
  void add_conditional(const Place& place, const LaunchNode& node, Handles& last);
  void add_kernel(const Place& place, KernelNode node, Handles& last);
  void describe(const KernelNode& node, const Slots& slots, KernelCall& call) const;
  void remember(const Slots& slots);

  const LoadedCode& code_;
  std::shared_ptr<void> condition_module_;
  void* set_condition_ = nullptr;
  std::shared_ptr<void> graph_;  // its nodes name those of the executable
  std::shared_ptr<void> executable_;
  std::vector<KernelNode> kernels_;
  std::vector<uint64_t> arguments_;  // that all the nodes have, or none
  decltype(Slots::extras) extras_{};
  std::optional<uint64_t> launched_after_;  // this many of the stream's waits
};

}  // namespace qd::runtime
