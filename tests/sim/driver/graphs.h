// A driver's graphs, their executables and their conditions.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "driver/device.h"

namespace qd::sim {

// Handles are serial numbers. Every call throws an Error for what the vendors' headers forbid.
class Graphs {
 public:
  using Handle = uintptr_t;

  struct KernelWork {
    void* function;
    Device::Work run;
  };
  struct Conditional {
    Handle condition;
    bool repeats;
  };

  Handle create(int device);
  void destroy(Handle graph);
  Handle add_kernel(Handle graph, std::span<void* const> dependencies, KernelWork work);
  Handle create_condition(Handle graph, std::optional<uint32_t> initial);
  // Gives the node, and an array of one body that lasts as long as it does.
  std::pair<Handle, Handle*> add_conditional(Handle graph, std::span<void* const> dependencies, Conditional how);

  Handle instantiate(Handle graph);
  void destroy_executable(Handle executable);
  // Only CUDA promises that this spares the launches that are queued.
  void update(Handle executable, Handle node, KernelWork work, bool spares_queued);
  std::vector<void*> functions_of(Handle executable);
  Device::Work launch(int device, Handle executable, double watchdog_seconds);
  // For a kernel of the graph that is running.
  void set_condition(Handle condition, uint32_t value);

  size_t count() const { return graphs_.size() + executables_.size(); }

 private:
  struct Graph;
  struct Node {
    Handle handle;
    std::vector<Handle> dependencies;
    Conditional how{};
    std::shared_ptr<Graph> body;  // of a conditional node
  };
  struct Graph {
    Handle handle;
    Handle root;
    std::vector<Node> nodes;
  };
  struct Condition {
    Handle graph;
    std::optional<uint32_t> initial;
    bool is_used = false;
  };
  // An outermost graph.
  struct Root {
    int device;
    std::shared_ptr<Graph> graph;
    std::map<Handle, KernelWork> kernels;
    std::map<Handle, Condition> conditions;
  };
  using Deadline = std::chrono::steady_clock::time_point;

  Graph& graph(Handle handle);
  std::shared_ptr<Root>& executable(Handle handle);
  Node& add_node(Handle graph, std::span<void* const> dependencies);
  static std::shared_ptr<Graph> in_running_order(const Graph& graph);
  std::optional<Error> run(const Root& root, const Graph& graph, Deadline deadline);

  Handle next_ = 0x40000000;
  std::map<Handle, Root> graphs_;
  std::map<Handle, std::weak_ptr<Graph>> parts_;  // the outermost graphs and all bodies
  std::map<Handle, std::shared_ptr<Root>> executables_;
  std::map<Handle, std::optional<uint32_t>> values_;  // of the running graph's conditions
};

}  // namespace qd::sim
